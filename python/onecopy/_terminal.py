"""Writes to the program's standard error, in a way that cannot change how the program ends."""

import contextlib
import os
import sys

from onecopy._environment import is_quiet
from onecopy._os import files


def printable(text: str) -> str:
    """Users' text, with nothing left in it that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def write(text: str) -> None:
    stream = sys.stderr
    if is_quiet() or stream is None:
        return
    with contextlib.suppress(Exception):  # it may be closed, or any object of the program's
        if id(stream) != id(sys.__stderr__):  # `is` would make mypy think that the stream may be None
            print(text, file=stream, flush=True)
        elif not files.is_broken_pipe(stream.fileno()):
            # What a failed write leaves in Python's buffer would make the exit status 120.
            # Unlike os.write, a file object knows how to write to a Windows console.
            with open(stream.fileno(), "wb", buffering=0, closefd=False) as file:
                file.write(f"{text}{os.linesep}".encode(stream.encoding, "backslashreplace"))
