"""Windows locks ranges, and bars reading and writing there. So ours is one byte far past any file's end."""

import contextlib
import errno
import os
import sys
from collections.abc import Callable
from pathlib import Path

assert sys.platform == "win32"

from onecopy._os.windows import api
from onecopy._os.windows.files import open_descriptor

SHARED, EXCLUSIVE, UNLOCKED = 0, 2, -1
_NO_WAIT = 1
_LOCK_VIOLATION = 33
_OFFSET = 2**62


def lock_without_waiting(descriptor: int, operation: int) -> None:
    if operation == UNLOCKED:
        api.UnlockFile(api.handle_of(descriptor), 0, 1, 0, api.position(_OFFSET))
        return
    try:
        api.LockFile(api.handle_of(descriptor), operation | _NO_WAIT, 0, 1, 0, api.position(_OFFSET))
    except OSError as error:
        if error.winerror == _LOCK_VIOLATION:
            raise BlockingIOError(errno.EAGAIN, error.strerror) from None
        raise


def unlock_before_closing(descriptor: int) -> None:
    """Windows may take its time over the locks of a closed file."""
    with contextlib.suppress(OSError):
        lock_without_waiting(descriptor, UNLOCKED)


def open_lock_file(path: Path) -> int:
    return open_descriptor(path, os.O_RDWR | os.O_CREAT)


def hold_across_forks(acquire: Callable[[], object], release: Callable[[], object]) -> None:
    """There are none."""
