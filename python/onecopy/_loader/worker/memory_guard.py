"""Decides, inside a worker, when it must make way for a fresh one.

A fresh worker lacks whatever the dataset and its transforms had gathered. So unless the user has set a
limit, this is the last step before the kernel's kill, and goes by the memory that is left now.
"""

import time

from onecopy import _core
from onecopy._loader.protocol import MemoryPolicy
from onecopy._loader.transport import MEMORY, StatusCells
from onecopy._os.memory import Budget, faulted_bytes, peak_resident_bytes, private_memory, tightest_budget
from onecopy._os.resources import local_ranks
from onecopy._sizes import format_size

_MIN_GROWTH = 16 << 20


def _reserve(budget: Budget) -> int:
    """Returns the margin. It is wider where the kernel would kill the whole container, and not just a worker
    that can be replaced."""
    share, most = (10, 4 << 30) if budget.kills_group else (20, 512 << 20)
    return min(max(budget.limit // share, 64 << 20), most)


def _growth_bound() -> int:
    """Rises at least as fast as private memory, and costs a microsecond where measuring costs ten
    thousand. Each new or copied page is a fault; huge pages show in the peak."""
    return faulted_bytes() + peak_resident_bytes()


def memory_policy(limit: int | None, num_workers: int) -> MemoryPolicy:
    """Returns the workers' policy. Only the trainer knows the machine's ranks."""
    return MemoryPolicy(limit, num_workers * local_ranks())


class MemoryGuard:
    """It watches a worker's memory. Make it before the worker has loaded anything."""

    def __init__(self, policy: MemoryPolicy, cells: StatusCells, *, measures_at_once: bool) -> None:
        self._limit, self._workers = policy
        self._cells = cells
        # gVisor reports inherited pages as private too.
        self._inherited = private_memory() if self._limit else 0
        self._batches = self._measured = self._bound_at_measuring = self._faulted_at_first = 0
        self._first: int | None = None
        self._measuring_due = 0.0 if measures_at_once or self._limit else time.monotonic() + 1
        self._looking_due = 0.0
        self._bound_to_look_at = 0
        self._left_when_measured: int | None = None
        self._is_stopped = False
        self.warning: str | None = None

    def _measure(self) -> int:
        started, used = time.monotonic(), time.thread_time()
        self._measured = max(0, private_memory() - self._inherited)
        self._bound_at_measuring = _growth_bound()
        self._cells[MEMORY] = self._measured
        self._measuring_due = started + max(1.0, 200 * (time.thread_time() - used))
        if self._first is None:
            self._first = min(self._measured, self._faulted_at_first or self._measured)
        return self._measured

    def _short_budget(self) -> Budget | None:
        """Returns the budget, if little of it is left, and less than when this worker last measured
        itself."""
        if time.monotonic() < self._looking_due and _growth_bound() < self._bound_to_look_at:
            return None
        budget = tightest_budget()
        spare = budget.left - _reserve(budget)
        self._looking_due = time.monotonic() + 1
        self._bound_to_look_at = _growth_bound() + max(spare // (2 * self._workers), 1 << 20)
        if spare > 0:
            self._left_when_measured = None
        elif self._left_when_measured is None or budget.left < self._left_when_measured - (4 << 20):
            self._left_when_measured = budget.left
            return budget
        return None

    def _under_pressure(self, objection: str | None) -> str | None:
        if time.monotonic() >= self._measuring_due:
            self._measure()
        if objection or (budget := self._short_budget()) is None:
            return None
        _core.return_freed_memory()
        growth = self._measure() - (self._first or 0)
        left = tightest_budget().left
        if left >= _reserve(budget) or growth < max(_MIN_GROWTH, left // self._workers):
            return None
        return f"had grown by {format_size(growth)} when only {format_size(left)} were left ({budget})"

    def _past_limit(self, limit: int, objection: str | None) -> str | None:
        at_most = self._measured + _growth_bound() - self._bound_at_measuring
        if (time.monotonic() < self._measuring_due and at_most <= limit) or self._measure() <= limit:
            return None
        _core.return_freed_memory()
        if self._measure() <= limit:
            return None
        excess = f"{format_size(self._measured)} of private memory, past the limit of {format_size(limit)}"
        if self._batches == 1:
            objection = (
                "it needed that for its first batch, so a fresh one would too. Use fewer workers, or raise "
                "the limit"
            )
        if not objection:
            return f"grew to {excess}"
        self.warning = f"a worker has {excess}. It is not recycled: {objection}."
        self._limit = 2 * self._measured
        return None

    def stop_recycling(self) -> None:
        self._is_stopped = True

    def reason_to_exit(self, objection: str | None) -> str | None:
        """Completes "a worker ...", if this one should be recycled. Call it after each batch.

        `objection` says why it must not be. Past the user's limit, that sets `warning` instead.
        """
        self._batches += 1
        if self._batches == 1:
            self._faulted_at_first = faulted_bytes()
        if self._is_stopped:
            return None
        return self._past_limit(self._limit, objection) if self._limit else self._under_pressure(objection)
