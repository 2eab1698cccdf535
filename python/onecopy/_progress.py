"""A progress bar on standard error, where that is a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from onecopy._terminal import printable

if TYPE_CHECKING:
    from rich.progress import Progress


def _make_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.percentage:>3.0f}%"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )


@contextlib.contextmanager
def progress_bar(title: str, total: int, *, delay: float = 0.0) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes how much is done. Work shorter than `delay` seconds shows nothing."""
    is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    due = time.monotonic() + delay if is_terminal else float("inf")
    bar = None

    def show(done: int) -> None:
        nonlocal bar, due
        if time.monotonic() < due:
            return
        due = time.monotonic() + 0.1
        if bar is None:
            bar = _make_bar()
            bar.add_task(printable(title), total=total, completed=done)
            bar.start()
        bar.update(bar.task_ids[0], completed=done, refresh=True)

    try:
        yield show
    finally:
        if bar is not None:
            bar.stop()
