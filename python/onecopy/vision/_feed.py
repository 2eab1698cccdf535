"""Keeps the native threads supplied with batches to make, and takes those that are done."""

import collections
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._errors import InputError
from onecopy._os.resources import cores_of_rank
from onecopy.vision._datasets import Datasets
from onecopy.vision._delivery import Delivery, Fields, fields_of
from onecopy.vision._epoch import Epoch, Positions
from onecopy.vision._recipe import Recipe

# Files that may be read at once, for each thread that decodes. That hides a latency of about as many
# images' work.
_READERS_PER_THREAD = 16
_MAX_READERS = 128
_MORE_FOR_REMOTE = 3
_MAX_DEFAULT_THREADS = 16


def default_threads() -> int:
    return min(cores_of_rank(), _MAX_DEFAULT_THREADS)


@dataclass
class Plan:
    """An epoch's order, and what is done to its samples."""

    epoch: Epoch
    recipe: Recipe


@dataclass
class Made:
    plan: Plan
    step: int
    positions: Positions
    native: dict[str, Any]
    fields: Fields | None  # None if every sample failed


class Capacity:
    """How much is under way at once, and the memory for it."""

    def __init__(self, threads: int, images_per_batch: int, is_remote: bool = False) -> None:
        self.threads = threads
        self.readers = min(_READERS_PER_THREAD * threads, _MAX_READERS)
        if is_remote:
            self.readers *= _MORE_FOR_REMOTE
        # Two batches ahead, or more if it takes more to give every thread two images.
        self.depth = max(2, -(-2 * threads // images_per_batch))
        self.window = self.depth + 1 + -(-self.readers // images_per_batch)
        self._pools: dict[int | None, _core.SlabPool] = {}

    def pool(self, gpu: int | None) -> _core.SlabPool:
        """Pinned for that GPU, if there is one."""
        if gpu not in self._pools:
            self._pools[gpu] = _core.SlabPool(self.depth + 2, gpu)
        return self._pools[gpu]


class Feed:
    keeps_draws = False  # tests set it

    def __init__(
        self,
        plan: Plan,
        step: int,
        plan_after: Callable[[Epoch], Plan] | None,
        capacity: Capacity,
        datasets: Datasets,
        delivery: Delivery,
    ) -> None:
        self._plan, self._step, self._plan_after = plan, step, plan_after
        self._window, self._datasets, self._delivery = capacity.window, datasets, delivery
        self._engine = _core.Engine(
            capacity.threads, capacity.readers, capacity.depth, capacity.pool(delivery.gpu)
        )
        self._submitted: collections.deque[tuple[Plan, int, Positions]] = collections.deque()
        self._submit()

    def _submit(self) -> None:
        while len(self._submitted) < self._window:
            epoch = self._plan.epoch
            if not (positions := epoch.positions(self._step)):
                if not self._plan_after:
                    return
                self._plan, self._step = self._plan_after(epoch), self._step - epoch.steps
                continue
            self._engine.submit(
                self._plan.recipe.native, epoch.number, **vars(positions), keeps_draws=self.keeps_draws
            )
            self._submitted.append((self._plan, self._step, positions))
            self._step += 1

    def take(self) -> Made | None:
        self._submit()
        if not self._submitted:
            return None
        native = self._engine.next()
        plan, step, positions = self._submitted.popleft()
        fields = fields_of(native, plan.recipe, self._datasets) if native["rows"] else None
        if fields:
            self._delivery.send(fields, plan.recipe)
        return Made(plan, step, positions, native, fields)


class OneAhead:
    """Takes each batch on a thread, so that its copy to a device overlaps the step before it."""

    def __init__(self, feed: Feed, prepare_thread: Callable[[], None]) -> None:
        self._feed, self._pid = feed, os.getpid()
        self._thread = ThreadPoolExecutor(1, "onecopy-copy", prepare_thread)
        self._coming: Future[Made | None] = self._thread.submit(feed.take)

    def take(self) -> Made | None:
        if self._pid != os.getpid():
            raise InputError(
                "this iterator's threads stayed behind in the parent process. After a fork, call "
                "iter() on the pipeline again."
            )
        self._coming.exception()  # waits, and Ctrl-C loses nothing here
        come, self._coming = self._coming, self._thread.submit(self._feed.take)
        return come.result()
