"""File locks that never block, for file systems where flock fails or hangs.

Locks only save work here. Every caller must be right even if they are granted to everyone.
"""

import _thread
import errno
import os
import sys
from pathlib import Path

from onecopy._os import files
from onecopy._os.descriptors import read_at

if sys.platform == "win32":
    from onecopy._os.windows.locks import *
else:
    from onecopy._os.posix.locks import *

_TIMEOUT_SECONDS = 2.0
_HOLDER_BYTES = 31
_hanging_devices: set[int] = set()


def _lock(descriptor: int, operation: int) -> OSError | None:
    """Returns the system's refusal, if it gave one in time."""
    device = os.fstat(descriptor).st_dev
    if device in _hanging_devices:
        return None
    refusal = None
    answered = _thread.allocate_lock()
    answered.acquire()

    def ask() -> None:
        nonlocal refusal
        try:
            lock_without_waiting(descriptor, operation)
        except OSError as error:
            refusal = error.with_traceback(None)  # which would keep the callers' frames alive
        answered.release()

    try:
        _thread.start_new_thread(ask, ())
    except RuntimeError:  # Python is shutting down
        ask()
    if not answered.acquire(timeout=_TIMEOUT_SECONDS):
        _hanging_devices.add(device)
    return refusal


def write_holder(lock: int) -> None:
    """Record this process's id in a lock file that it holds."""
    os.lseek(lock, 0, os.SEEK_SET)
    os.write(lock, str(os.getpid()).ljust(_HOLDER_BYTES).encode())


def read_holder(lock: int) -> int | None:
    pid = read_at(lock, 0, _HOLDER_BYTES).strip()
    return int(pid) if pid.isdigit() else None


def try_exclusive(descriptor: int) -> bool:
    """False only if somebody else is known to hold the file."""
    return not isinstance(_lock(descriptor, EXCLUSIVE), BlockingIOError)


def hold_shared(descriptor: int) -> None:
    """Mark the file as in use until every copy of the descriptor is closed."""
    _lock(descriptor, SHARED)


def release(descriptor: int) -> None:
    """Unlock now, even if a forked child still has a copy of the descriptor."""
    _lock(descriptor, UNLOCKED)


def _probe(descriptor: int) -> OSError | None:
    try:
        return _lock(descriptor, EXCLUSIVE)
    finally:
        unlock_before_closing(descriptor)
        os.close(descriptor)


def is_held(path: Path) -> bool:
    try:
        refusal = _probe(files.open_without_blocking(path))
        if refusal and refusal.errno == errno.EBADF:
            # NFS gives an exclusive lock only on a file that is open for writing, and stores are read-only.
            path.chmod(0o600)
            refusal = _probe(files.open_descriptor(path, os.O_RDWR))
    except OSError:
        return False
    return isinstance(refusal, BlockingIOError)
