"""Keeps the native threads supplied with batches to make, and takes those that are done."""

import collections
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._errors import InputError
from onecopy.vision._delivery import Delivery, Fields, fields_of
from onecopy.vision._recipe import Recipe
from onecopy.vision._source import Source

# Files that may be read at once, for each thread that decodes. That hides a latency of about as many
# images' work.
_READERS_PER_THREAD = 16
_MAX_READERS = 128


@dataclass
class Epoch:
    number: int
    recipe: Recipe
    keys: NDArray[np.uint64]
    batch_size: int

    @property
    def steps(self) -> int:
        return -(-len(self.keys) // self.batch_size)


@dataclass
class Made:
    epoch: Epoch
    step: int
    native: dict[str, Any]
    fields: Fields | None  # None if every sample failed


class Capacity:
    """How much is under way at once, and the memory for it."""

    def __init__(self, threads: int, images_per_batch: int) -> None:
        self.threads = threads
        self.readers = min(_READERS_PER_THREAD * threads, _MAX_READERS)
        # Two batches ahead, or more if it takes more to give every thread two images.
        self.depth = max(2, -(-2 * threads // images_per_batch))
        self.window = self.depth + 1 + -(-self.readers // images_per_batch)
        self.pool = _core.SlabPool(self.depth + 2)


class Feed:
    with_params = False  # tests set it

    def __init__(
        self,
        epoch: Epoch,
        step: int,
        epoch_after: Callable[[int], Epoch] | None,
        capacity: Capacity,
        source: Source,
        delivery: Delivery,
    ) -> None:
        self._epoch, self._step, self._epoch_after = epoch, step, epoch_after
        self._window, self._source, self._delivery = capacity.window, source, delivery
        self._engine = _core.Engine(capacity.threads, capacity.readers, capacity.depth, capacity.pool)
        self._submitted: collections.deque[tuple[Epoch, int]] = collections.deque()
        self._submit()

    def _submit(self) -> None:
        while len(self._submitted) < self._window:
            if self._step >= self._epoch.steps:
                if not self._epoch_after:
                    return
                self._epoch, self._step = self._epoch_after(self._epoch.number), 0
            epoch, first = self._epoch, self._step * self._epoch.batch_size
            self._engine.submit(
                epoch.recipe.native, epoch.number, epoch.keys[first : first + epoch.batch_size]
            )
            self._submitted.append((epoch, self._step))
            self._step += 1

    def take(self) -> Made | None:
        self._submit()
        if not self._submitted:
            return None
        native = self._engine.next(self.with_params)
        epoch, step = self._submitted.popleft()
        fields = fields_of(native, epoch.recipe, self._source) if native["rows"] else None
        if fields:
            self._delivery.send(fields)
        return Made(epoch, step, native, fields)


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
