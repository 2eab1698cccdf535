"""Keeps the native threads supplied with batches to make, and takes those that are done."""

import collections
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._errors import InputError
from onecopy.vision._datasets import Datasets
from onecopy.vision._delivery import Delivery, Fields, fields_of
from onecopy.vision._engine import Capacity, Positions, Recipe
from onecopy.vision._epoch import Epoch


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
