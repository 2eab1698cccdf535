"""What the tables that hold handed-out objects share: one lock, and releasing them when nobody reads.

A table looks for dropped objects as it is read. A program that takes them all at once, as an evaluation
does, may never read again. So a table that holds many is also checked when Python collects, and before
a fork.
"""

import gc
import threading
import time
import weakref
from typing import Any

from onecopy import _core
from onecopy._os import locks

# Fewer objects than this are not worth checking.
MANY_OBJECTS = 256
# Giving memory back to the system walks the whole heap.
_WORTH_RETURNING = 8192
# Between full collections, checking takes at most this part of the time.
_TIME_SHARE = 0.005

# One for all, so that a fork can wait for it: a child must find no table locked or half swept.
lock: Any = threading.RLock()
_large_holders: "weakref.WeakSet[Holder]" = weakref.WeakSet()
_next_check = 0.0


class Holder:
    # Lists hold records, so they are released first.
    holds_lists = False
    # Those that nobody had at the last check, and that stayed because they cannot be kept any other way.
    _unreleasable = 0

    def _objects(self) -> dict[int, Any]:
        raise NotImplementedError

    def _holds_many(self) -> bool:
        return len(self._objects()) >= MANY_OBJECTS

    def release(self) -> None:
        """Release now every object that nobody else has."""
        raise NotImplementedError

    def _release_at_collections(self) -> None:
        """Call with the lock, when it holds many objects."""
        _large_holders.add(self)
        if _after_collection not in gc.callbacks:
            gc.callbacks.append(_after_collection)

    def _release_if_dropped(self) -> None:
        if _core.unused_count(self._objects()) > max(2 * self._unreleasable, len(self._objects()) // 8):
            self.release()
            self._unreleasable = _core.unused_count(self._objects())


def return_memory_after(freed_objects: int) -> None:
    if freed_objects >= _WORTH_RETURNING:
        _core.return_freed_memory()


def _release_unused() -> None:
    global _next_check
    started = time.monotonic()
    for holder in sorted(_large_holders, key=lambda holder: not holder.holds_lists):
        holder._release_if_dropped()
        if not holder._holds_many():
            _large_holders.discard(holder)
    # Removing any but the last would make a collection under way skip the next.
    if not _large_holders and gc.callbacks[-1:] == [_after_collection]:
        gc.callbacks.pop()
    _next_check = started + (time.monotonic() - started) / _TIME_SHARE


def _after_collection(phase: str, details: dict[str, int]) -> None:
    if phase != "stop" or (details["generation"] < 2 and time.monotonic() < _next_check):
        return
    # A collection can begin in the middle of a table's own work.
    if not lock._is_owned() and lock.acquire(blocking=False):
        try:
            _release_unused()
        finally:
            lock.release()


def _before_fork() -> None:
    is_interrupting = lock._is_owned()
    lock.acquire()
    if not is_interrupting:
        _release_unused()


locks.hold_across_forks(_before_fork, lock.release)
