"""flock, whose locks belong to the open file and end with it."""

import fcntl
import os
import sys
from collections.abc import Callable
from pathlib import Path

assert sys.platform != "win32"

SHARED, EXCLUSIVE, UNLOCKED = fcntl.LOCK_SH, fcntl.LOCK_EX, fcntl.LOCK_UN


def lock_without_waiting(descriptor: int, operation: int) -> None:
    """Raises BlockingIOError if somebody else holds the file."""
    fcntl.flock(descriptor, operation | fcntl.LOCK_NB)


def unlock_before_closing(descriptor: int) -> None:
    """Closing does that at once."""


def open_lock_file(path: Path) -> int:
    """Made if need be, for this user alone. A link there is refused, since the holder writes to the file."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def hold_across_forks(acquire: Callable[[], object], release: Callable[[], object]) -> None:
    """For a lock between threads, which a child would otherwise inherit from a thread that it lacks."""
    os.register_at_fork(before=acquire, after_in_parent=release, after_in_child=release)
