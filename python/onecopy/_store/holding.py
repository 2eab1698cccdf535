"""What the tables that hold handed-out objects share: one lock, and letting go when nobody reads.

A table looks for dropped objects as it is read. A program that takes them all at once, as an evaluation
does, may never read again, so a crowded table is also looked at when Python collects, and before a fork.
"""

import gc
import os
import threading
import time
import weakref
from typing import Any

from onecopy import _core

# Fewer objects than this are not worth looking after.
CROWD = 256
# Giving memory back to the system walks the whole heap.
_WORTH_RETURNING = 8192
# Between full collections, looking takes at most this part of the time.
_TIME_SHARE = 0.005

# One for all, so that a fork can wait for it: a child must find no table locked or half swept.
lock: Any = threading.RLock()
_crowded: "weakref.WeakSet[Holder]" = weakref.WeakSet()
_next_look = 0.0


class Holder:
    # Lists hold records, so they let go first.
    holds_lists = False
    # Those that nobody had at the last look, and that stayed because they cannot be kept any other way.
    _stuck = 0

    def _objects(self) -> dict[int, Any]:
        raise NotImplementedError

    def _is_crowded(self) -> bool:
        return len(self._objects()) >= CROWD

    def release(self) -> None:
        """Let go now of every object that nobody else has."""
        raise NotImplementedError

    def _watch(self) -> None:
        """Call with the lock, when there is a crowd."""
        _crowded.add(self)
        if _after_collection not in gc.callbacks:
            gc.callbacks.append(_after_collection)

    def _release_if_dropped(self) -> None:
        if _core.sole_count(self._objects()) > max(2 * self._stuck, len(self._objects()) // 8):
            self.release()
            self._stuck = _core.sole_count(self._objects())


def note_freed(count: int) -> None:
    if count >= _WORTH_RETURNING:
        _core.return_freed_memory()


def _look() -> None:
    global _next_look
    started = time.monotonic()
    for holder in sorted(_crowded, key=lambda holder: not holder.holds_lists):
        holder._release_if_dropped()
        if not holder._is_crowded():
            _crowded.discard(holder)
    # Removing any but the last would make a collection under way skip the next.
    if not _crowded and gc.callbacks[-1:] == [_after_collection]:
        gc.callbacks.pop()
    _next_look = started + (time.monotonic() - started) / _TIME_SHARE


def _after_collection(phase: str, about: dict[str, int]) -> None:
    if phase != "stop" or (about["generation"] < 2 and time.monotonic() < _next_look):
        return
    # A collection can begin in the middle of a table's own work.
    if not lock._is_owned() and lock.acquire(blocking=False):
        try:
            _look()
        finally:
            lock.release()


def _before_fork() -> None:
    is_interrupting = lock._is_owned()
    lock.acquire()
    if not is_interrupting:
        _look()


os.register_at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=lock.release)
