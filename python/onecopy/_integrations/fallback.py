"""Keeps a failure of ours, such as a full cache disk, from stopping the user's program."""

import contextlib
from collections.abc import Iterator

from onecopy._errors import failure_text
from onecopy._run import notices


def report_failure(what: str, error: Exception) -> None:
    notices.left_alone(what, f"onecopy failed ({failure_text(error)})")


@contextlib.contextmanager
def on_failure_leave(what: str) -> Iterator[None]:
    """Guards a block that runs none of the library's code, and leaves its objects whole wherever it stops."""
    try:
        yield
    except Exception as error:
        report_failure(what, error)
