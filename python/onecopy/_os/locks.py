"""File locks that never block, for file systems where flock fails or hangs.

Locks only save work here. Every caller must be right even if they are granted to everyone.
"""

import _thread
import fcntl
import os
from collections.abc import Callable
from pathlib import Path

from onecopy._os import files

_TIMEOUT_SECONDS = 2.0
_HOLDER_BYTES = 31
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
    if not answered.acquire(timeout=_TIMEOUT_SECONDS):
        _hanging_devices.add(device)
    return not refused


def open_lock_file(path: Path) -> int:
    """Made if need be, for this user alone. A link there is refused, since the holder writes to the file."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def write_holder(lock: int) -> None:
    """Record this process's id in a lock file that it holds."""
    os.pwrite(lock, str(os.getpid()).ljust(_HOLDER_BYTES).encode(), 0)


def read_holder(lock: int) -> int | None:
    pid = os.pread(lock, _HOLDER_BYTES, 0).strip()
    return int(pid) if pid.isdigit() else None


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
        descriptor = files.open_without_blocking(path)
    except OSError:
        return False
    try:
        return not try_exclusive(descriptor)
    finally:
        os.close(descriptor)


def hold_across_forks(acquire: Callable[[], object], release: Callable[[], object]) -> None:
    """For a lock between threads, which a child would otherwise inherit from a thread that it lacks."""
    os.register_at_fork(before=acquire, after_in_parent=release, after_in_child=release)
