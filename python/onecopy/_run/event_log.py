"""What happened in a run on this machine: a file that all its processes append to.

The outermost processes that use a hook hold a shared lock on it, so that the last to leave knows that it is.
"""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from onecopy._cache import cache_folder
from onecopy._environment import run_name
from onecopy._os import files, locks, processes
from onecopy._os.resources import host_name
from onecopy._run import settings

Event = list[str]  # a kind, and its texts

# The run and the machine in which an ancestor holds the lock. Through srun it reaches other machines too.
_HELD_ON = "ONECOPY_EVENT_LOG_HELD_ON"

_held: int | None = None
_unwritten: list[Event] = []


@functools.cache
def _path(run: str) -> Path | None:
    folder = cache_folder()
    return folder.run_marker(run, "events") if folder else None


def _open() -> int | None:
    if (run := run_name()) and (path := _path(run)):
        with contextlib.suppress(OSError):
            return files.open_descriptor(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    return None


def record(*event: str) -> None:
    """Does nothing outside a run."""
    if not run_name():
        return
    # The line break comes first, so that a line which a full disk cut short spoils no other.
    line = b"\n" + json.dumps(event).encode()
    if (descriptor := _open()) is not None:
        with contextlib.suppress(OSError), open(descriptor, "ab", buffering=0) as file:
            if file.write(line) == len(line):
                return
    _unwritten.append(list(event))


def hold() -> None:
    """Keep the log open until this process leaves, unless an ancestor does, as a worker's trainer does."""
    global _held
    place = f"{run_name()}@{host_name()}"
    if os.environ.get(_HELD_ON) != place and (_held := _open()) is not None:
        locks.hold_shared(_held)
        os.environ[_HELD_ON] = place


def _forget_in_child() -> None:
    """A fork has the lock too, and could keep it after its parent was killed."""
    global _held
    if _held is not None:
        with contextlib.suppress(OSError):
            os.close(_held)
    _held = None
    _unwritten.clear()


processes.call_in_forked_child(_forget_in_child)


def _events_in(content: bytes) -> list[Event]:
    events = []
    for line in content.splitlines():
        with contextlib.suppress(ValueError):
            events.append(json.loads(line))
    return events


def remove_run_markers() -> None:
    if (run := run_name()) and (path := _path(run)):
        for marker in path.parent.glob(f"{run}-*{path.suffix}"):
            files.remove(marker)


@contextlib.contextmanager
def leaving() -> Iterator[list[Event]]:
    """Yield all the events if this process is the last, and else only those that it could not write."""
    if _held is not None:
        locks.release(_held)
    if (descriptor := _open()) is None:
        yield _unwritten
        return
    with open(descriptor, "rb") as file:
        is_last = locks.try_exclusive(descriptor)
        written = _events_in(file.read()) if is_last else []
        yield written + _unwritten
        locks.release(descriptor)
    if is_last and settings.ends_with_last_process():
        remove_run_markers()
