"""Keeps the native threads supplied with a pipeline's batches, and takes those that are done."""

import collections
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from onecopy._errors import InputError
from onecopy.vision._engine import Delivery, Driver, Positions, Recipe, RenderedBatch
from onecopy.vision._epoch import Epoch
from onecopy.vision._fields import Delivered, deliver


@dataclass
class Schedule:
    """An epoch's order, and what is done to its samples."""

    epoch: Epoch
    recipe: Recipe


@dataclass
class FedBatch:
    schedule: Schedule
    step: int
    positions: Positions
    rendered: RenderedBatch
    delivered: Delivered | None  # None if every sample failed


class Drivers:
    """Lends each of a pipeline's feeds a driver, and keeps one between epochs so that its threads stay."""

    def __init__(self, threads: int, is_remote: bool, images_per_batch: int) -> None:
        self.threads, self._is_remote, self.images_per_batch = threads, is_remote, images_per_batch
        self._idle: collections.deque[Driver] = collections.deque(maxlen=1)

    def borrow(self) -> Driver:
        try:
            return self._idle.pop()
        except IndexError:
            return Driver(self.threads, self._is_remote)

    def give_back(self, driver: Driver) -> None:
        driver.cancel()
        self._idle.append(driver)


class Feed:
    """The batches from one step of a schedule on. With `next_schedule`, they go on from epoch to epoch."""

    def __init__(
        self,
        schedule: Schedule,
        step: int,
        next_schedule: Callable[[Epoch], Schedule] | None,
        drivers: Drivers,
        delivery: Delivery,
    ) -> None:
        self._schedule, self._step, self._next_schedule = schedule, step, next_schedule
        self._delivery, self._drivers, self._driver = delivery, drivers, drivers.borrow()
        self._ahead = self._driver.batches_to_submit(drivers.images_per_batch)
        self._submitted: collections.deque[tuple[Schedule, int, Positions]] = collections.deque()
        self._submit()

    def __del__(self) -> None:
        self._drivers.give_back(self._driver)

    def _submit(self) -> None:
        while len(self._submitted) < self._ahead:
            epoch = self._schedule.epoch
            if not (positions := epoch.positions(self._step)):
                if not self._next_schedule:
                    return
                self._schedule, self._step = self._next_schedule(epoch), self._step - epoch.steps
                continue
            pinning, gpu = self._delivery.pinning, self._delivery.renderer
            self._driver.submit(self._schedule.recipe, epoch.number, positions, pinning, gpu=gpu)
            self._submitted.append((self._schedule, self._step, positions))
            self._step += 1

    def take(self) -> FedBatch | None:
        """Returns the next batch, or None after the last."""
        self._submit()
        if not self._submitted:
            return None
        rendered = self._driver.take()
        assert isinstance(rendered, RenderedBatch)
        schedule, step, positions = self._submitted.popleft()
        delivered = deliver(rendered, self._delivery) if len(rendered) else None
        return FedBatch(schedule, step, positions, rendered, delivered)


class OneAhead:
    """Takes each batch on a thread, so that its copy to a device overlaps the step before it."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self._pid = feed, os.getpid()
        self._thread = ThreadPoolExecutor(1, "onecopy-copy")
        self._coming: Future[FedBatch | None] = self._thread.submit(feed.take)

    def take(self) -> FedBatch | None:
        if self._pid != os.getpid():
            raise InputError(
                "this iterator's threads stayed behind in the parent process. After a fork, call iter() "
                "again."
            )
        self._coming.exception()  # waits, and Ctrl-C loses nothing here
        come, self._coming = self._coming, self._thread.submit(self._feed.take)
        return come.result()
