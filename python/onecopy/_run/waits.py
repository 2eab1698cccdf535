"""The share of its time that a trainer waits for batches. It leaves that in the cache, for `onecopy top`."""

import collections
import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from onecopy._cache import cache_folder
from onecopy._environment import run_name

NOTABLE_WAIT = 0.1  # with a smaller share, the loader is not worth anyone's attention

_KEY = "waits"
_PUBLISH_SECONDS = 1.0
_REMEMBERED = 60  # publications


class _Meter(threading.local):
    """Only the main thread's is used."""

    def __init__(self) -> None:
        self.is_waiting, self.waited = False, 0.0
        self.history: collections.deque[tuple[float, float]] = collections.deque(maxlen=_REMEMBERED)

    def add(self, start: float, end: float) -> None:
        self.waited += end - start
        if not self.history:  # the first batch takes as long as the workers' start
            self.history.append((end, self.waited))
        elif end - self.history[-1][0] >= _PUBLISH_SECONDS:
            then, waited_then = self.history[0]
            self.history.append((end, self.waited))
            _publish((self.waited - waited_then) / (end - then))


_meter = _Meter()


def _publish(share: float) -> None:
    if (run := run_name()) and (folder := cache_folder()):
        with contextlib.suppress(OSError):
            folder.run_marker(run, f"{_KEY}-{os.getpid()}").write_bytes(b"%.3f" % share)


def counted(stock: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For the method by which an iterator gets its next batch."""

    @functools.wraps(stock)
    def next_data(iterator: Any) -> Any:
        if _meter.is_waiting:  # a loader within a loader
            return stock(iterator)
        start, _meter.is_waiting = time.monotonic(), True
        try:
            return stock(iterator)
        finally:
            _meter.is_waiting = False
            if threading.current_thread() is threading.main_thread():
                _meter.add(start, time.monotonic())

    return next_data


def published() -> dict[int, float]:
    """By process id."""
    found = {}
    if folder := cache_folder():
        pattern = folder.run_marker("*", f"{_KEY}-*")
        for path in pattern.parent.glob(pattern.name):
            with contextlib.suppress(OSError, ValueError):  # it is being written
                found[int(path.stem.rpartition("-")[2])] = float(path.read_bytes())
    return found
