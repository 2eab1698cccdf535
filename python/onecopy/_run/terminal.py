"""Writes to the program's standard error, in a way that cannot change how the program ends."""

import contextlib
import os
import select
import sys
from typing import Any

from onecopy._run import settings


def _is_broken(descriptor: int) -> bool:
    """Writing to a pipe that nobody reads raises SIGPIPE, which a program may have left fatal."""
    poll = select.poll()
    poll.register(descriptor, 0)
    return bool(poll.poll(0))


def write(text: str) -> None:
    stream: Any = sys.stderr
    if settings.is_quiet() or stream is None:
        return
    with contextlib.suppress(Exception):  # it may be closed, or any object of the program's
        if sys.stderr is not sys.__stderr__:
            print(text, file=stream, flush=True)
        elif not _is_broken(stream.fileno()):
            # What a failed write leaves in Python's buffer would make the exit status 120.
            os.write(stream.fileno(), f"{text}\n".encode(stream.encoding, "backslashreplace"))
