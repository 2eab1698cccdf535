"""This process's file of records. A job may hang or be killed at any time, so each is written at once."""

import contextlib
import json
import os

from onecopy._os.processes import call_in_forked_child
from onecopy._profile.records import FOLDER_VARIABLE, RECORDS_SUFFIX, Record

_folder = os.environ.get(FOLDER_VARIABLE, "")
_descriptor: int | None = None
_is_muted = False


def path_of(name: str) -> str:
    """Returns the path of a file in the folder that the job shares with the command."""
    return os.path.join(_folder, name)


def descriptor() -> int:
    """Returns the descriptor of this process's file, which the first call opens."""
    global _descriptor
    if _descriptor is None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        _descriptor = os.open(path_of(f"{os.getpid()}{RECORDS_SUFFIX}"), flags, 0o600)
    return _descriptor


def mute() -> None:
    """Keeps this process and its forks out of the records."""
    global _is_muted
    _is_muted = True


def write(record: Record) -> None:
    if _is_muted:
        return
    with contextlib.suppress(OSError):
        os.write(descriptor(), (json.dumps([type(record).__name__, *record]) + "\n").encode())


def _forget_parents_file() -> None:
    global _descriptor
    _descriptor = None


call_in_forked_child(_forget_parents_file)
