"""File locks that never block, for file systems where flock fails or hangs.

Locks only save work here. Every caller must be right even if they are granted to everyone.
"""

import _thread
import fcntl
import os
from pathlib import Path

_PATIENCE_SECONDS = 2.0
_hanging_devices: set[int] = set()


def _flock(descriptor: int, operation: int) -> bool:
    device = os.fstat(descriptor).st_dev
    if device in _hanging_devices:
        return True
    refused = False
    answered = _thread.allocate_lock()
    answered.acquire()

    def ask() -> None:
        nonlocal refused
        try:
            fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
        except OSError as error:
            refused = isinstance(error, BlockingIOError)
        answered.release()

    try:
        _thread.start_new_thread(ask, ())
    except RuntimeError:  # Python is shutting down
        ask()
    if not answered.acquire(timeout=_PATIENCE_SECONDS):
        _hanging_devices.add(device)
    return not refused


def try_exclusive(descriptor: int) -> bool:
    """False only if somebody else is known to hold the file."""
    return _flock(descriptor, fcntl.LOCK_EX)


def hold_shared(descriptor: int) -> None:
    """Mark the file as in use until every copy of the descriptor is closed."""
    _flock(descriptor, fcntl.LOCK_SH)


def release(descriptor: int) -> None:
    """Unlock now, even if a forked child still has a copy of the descriptor."""
    _flock(descriptor, fcntl.LOCK_UN)


def is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        return not try_exclusive(descriptor)
    finally:
        os.close(descriptor)
