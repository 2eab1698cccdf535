"""Tells the user what the hooks did: once for all the processes of a run on this machine, and again in
the summary."""

import contextlib
import functools
import os
import sys

from onecopy._progress import printable
from onecopy._run import at_exit, ledger, settings, summary, terminal
from onecopy._store.folder import cache_folder
from onecopy._store.sources import key_of

_said: set[str] = set()


def _is_worker() -> bool:
    torch_data = sys.modules.get("torch.utils.data")
    return getattr(torch_data, "get_worker_info", lambda: None)() is not None


def _sum_up() -> None:
    if _is_worker():
        return
    with contextlib.suppress(OSError), ledger.leaving() as events:
        text = "\n".join(map(printable, summary.lines_of(events)))
        # A script may run one program after another, and no program knows that it is the last.
        if text and [summary.SHOWN, text] not in events:
            ledger.record(summary.SHOWN, text)
            terminal.write(text)


@functools.cache
def _join(pid: int) -> None:
    ledger.hold()
    at_exit.call_last(_sum_up)


def join_run() -> None:
    """The summary waits for this process, which prints it if it is the last to exit."""
    if settings.run_name():
        _join(os.getpid())


def say_once(subject: str, message: str) -> None:
    if subject in _said or not (run := settings.run_name()):
        return
    _said.add(subject)
    try:
        if folder := cache_folder():
            folder.said(run, key_of(subject)).touch(exist_ok=False)
    except FileExistsError:
        return
    except OSError:
        pass
    terminal.write(f"onecopy: {printable(message)}")


def replaced(what: str, message: str, *, subject: str = "") -> None:
    """`what` is a few words for the summary. `message` is said now, once for each `subject`."""
    if (subject := subject or what) not in _said:
        ledger.record(summary.REPLACED, what)
        say_once(subject, message)


def left_alone(what: str, why: str, *, at_once: bool = True) -> None:
    """`why` follows "because". Without `at_once` it is said in the summary only."""
    if (subject := f"left {what} {why}") not in _said:
        ledger.record(summary.LEFT_ALONE, what, why)
        if at_once:
            say_once(subject, f"left {what} alone, because {why}.")
        _said.add(subject)


def restarted(*, to_free_memory: bool = False) -> None:
    ledger.record(summary.RECYCLE if to_free_memory else summary.RESTART)


def not_reproducible(why: str) -> None:
    """`why` follows "because"."""
    ledger.record(summary.NOT_REPRODUCIBLE, why)


def not_checked(why: str) -> None:
    """For a recovery that may or may not have been exact. `why` follows "because"."""
    ledger.record(summary.NOT_CHECKED, why)
