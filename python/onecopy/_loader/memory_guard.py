"""Watches a worker's private memory, from inside it."""

import resource
import time
from typing import Any

from onecopy import _core
from onecopy._loader.status import MEMORY
from onecopy._os.memory import private_memory, tightest_budget
from onecopy._os.resources import local_ranks
from onecopy._sizes import format_size

_MAX_REPLAY_SECONDS = 5.0


def default_limit(num_workers: int) -> int:
    """A worker's share of what is left, less a fifth for the batches and for the trainers' growth."""
    return max(32 << 20, int(0.8 * tightest_budget().left / (num_workers * local_ranks())))


def _growth_bound() -> int:
    """Rises at least as fast as private memory, and costs a microsecond where measuring costs ten
    thousand. Each new or copied page is a fault; huge pages show in the peak."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt * resource.getpagesize() + usage.ru_maxrss * 1024


class MemoryGuard:
    def __init__(self, limit: int, cells: Any) -> None:
        self._limit, self._cells = limit, cells
        self._batches = self._measured = self._bound = 0
        self._due = 0.0
        self.warning: str | None = None

    def _measure(self) -> int:
        started, used = time.monotonic(), time.thread_time()
        self._measured, self._bound = private_memory(), _growth_bound()
        self._cells[MEMORY] = self._measured
        self._due = started + max(1.0, 200 * (time.thread_time() - used))
        return self._measured

    def should_recycle(self, replay_seconds: float) -> bool:
        """Call after each batch. Where recycling is not the answer, this sets `warning` instead."""
        self._batches += 1
        if time.monotonic() < self._due and self._measured + _growth_bound() - self._bound <= self._limit:
            return False
        if self._measure() <= self._limit:
            return False
        _core.return_freed_memory()
        if self._measure() <= self._limit:
            return False
        if self._batches > 1 and replay_seconds <= _MAX_REPLAY_SECONDS:
            return True
        reason = (
            "it needed that for its first batch, so a fresh one would too. Use fewer workers, or raise the "
            "limit"
            if self._batches == 1
            else f"a fresh one would have to replay {replay_seconds:.0f} s of its stream. Give the dataset "
            "state_dict and load_state_dict"
        )
        self.warning = (
            f"a worker has {format_size(self._measured)} of private memory, past max_worker_memory of "
            f"{format_size(self._limit)}. It is not recycled: {reason}."
        )
        self._limit = 2 * self._measured
        return False
