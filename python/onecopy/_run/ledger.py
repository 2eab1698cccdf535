"""What happened in a run on this machine: a file that all its processes append to."""

import atexit
import contextlib
import fcntl
import json
import multiprocessing.util
import os
from collections.abc import Callable

from onecopy._run import settings
from onecopy._store.folder import cache_folder

Event = list[str]  # a kind, and its texts

_descriptor: int | None = None
_member = 0  # the id of this process, once it has joined
_unwritten: list[Event] = []


def _open() -> int | None:
    """Once, because closing any descriptor of a file drops the process's POSIX locks on it."""
    global _descriptor
    if _descriptor is None and (name := settings.run_name()) and (folder := cache_folder()):
        with contextlib.suppress(OSError):
            _descriptor = os.open(folder.said(name, "ledger"), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    return _descriptor


def record(*event: str) -> None:
    """Does nothing outside a run."""
    if not settings.run_name():
        return
    with contextlib.suppress(OSError):
        if (descriptor := _open()) is not None:
            os.write(descriptor, json.dumps(event).encode() + b"\n")
            return
    _unwritten.append(list(event))


def _take_if_last() -> list[Event]:
    events, _unwritten[:] = list(_unwritten), []
    if _descriptor is None:
        return events
    with contextlib.suppress(OSError):
        fcntl.lockf(_descriptor, fcntl.LOCK_UN)
        fcntl.lockf(_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        lines = os.pread(_descriptor, os.fstat(_descriptor).st_size, 0).splitlines()
        os.ftruncate(_descriptor, 0)
        for line in lines:
            with contextlib.suppress(ValueError):  # cut short by a full disk
                events.append(json.loads(line))
    return events


def join(on_last_exit: Callable[[list[Event]], None]) -> None:
    """Of the processes that have joined, the last to exit gets all the events."""
    global _member
    if _member == os.getpid() or not settings.run_name():
        return
    _member = pid = os.getpid()
    if (descriptor := _open()) is not None:
        # Unlike flock's, these locks do not pass to forked workers.
        with contextlib.suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def leave() -> None:
        if os.getpid() == pid and (events := _take_if_last()):
            on_last_exit(events)

    atexit.register(leave)
    multiprocessing.util.Finalize(None, leave, exitpriority=-100)  # a forked rank skips atexit
