"""One pass over a pipeline, which deals with the images that fail."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from onecopy._errors import Error, ImageError, MissingFileError, warn
from onecopy.vision._batch import Batch
from onecopy.vision._delivery import Delivery
from onecopy.vision._feed import Epoch, Feed, Made, OneAhead
from onecopy.vision._position import Position
from onecopy.vision._stats import Stats


class _Pipeline(Protocol):
    """What an iterator needs of the pipeline that made it."""

    _stats: Stats
    _delivery: Delivery
    _then: Callable[[Batch[Any]], Any] | None
    _endless: bool
    _skips: bool
    _keeps_in_step: bool

    def _epoch(self, number: int) -> Epoch: ...
    def _feed(self, epoch: Epoch, step: int, is_endless: bool, delivery: Delivery | None = None) -> Feed: ...


class BatchIterator(Iterator[Any]):
    """After a bad image has raised, it goes on with the next batch. It moves `position` as it goes."""

    def __init__(self, pipeline: _Pipeline, position: Position) -> None:
        self._pipeline, self._position, self._stats = pipeline, position, pipeline._stats
        self._epoch = pipeline._epoch(position.epoch)
        self._delivery = delivery = pipeline._delivery.bound()
        feed = pipeline._feed(self._epoch, position.step, pipeline._endless, delivery)
        self._feed: Feed | OneAhead | None = (
            OneAhead(feed, delivery.prepare_thread) if delivery.copies else feed
        )
        self._skipped = 0
        self._left_at: float | None = None

    def __next__(self) -> Any:
        seconds, started = self._stats.seconds, time.perf_counter()
        made = self._next_made()
        assert made.fields
        self._delivery.receive(made.fields)
        self._stats.count_batch(len(made.native["rows"]), made.native["totals"], made.native["examples"])
        batch: Batch[Any] = Batch(**made.fields)
        arrived = time.perf_counter()
        seconds["wait"] += arrived - started
        seconds["consumer"] += started - (self._left_at or started)
        try:
            return self._pipeline._then(batch) if self._pipeline._then else batch
        except StopIteration as error:  # which would pass for the end of the epoch
            raise RuntimeError("the function in then= raised StopIteration") from error
        finally:
            self._left_at = time.perf_counter()
            seconds["then"] += self._left_at - arrived

    def _next_made(self) -> Made:
        while self._feed and (made := self._feed.take()):
            finished, self._epoch = self._epoch, made.epoch
            self._position.epoch, self._position.step = made.epoch.number, made.step + 1
            if finished is not made.epoch:
                self._sum_up(finished)
            for error in made.native["failures"]:
                self._skip_or_raise(error)
            if made.fields:
                return made
            if self._pipeline._keeps_in_step:
                return self._substitute(made)
        if self._feed:
            self._feed = None
            self._position.epoch, self._position.step = self._epoch.number + 1, 0
            self._sum_up(self._epoch)
        raise StopIteration

    def _skip_or_raise(self, error: Error) -> None:
        if not isinstance(error, ImageError | MissingFileError):
            raise error
        if not self._pipeline._skips:
            raise type(error)(f"{error} Mend the file, or pass on_error='skip' to go on without it.")
        self._stats.count_skipped(error)
        self._skipped += 1
        self._last_error = error

    def _sum_up(self, epoch: Epoch) -> None:
        skipped, self._skipped = self._skipped, 0
        if skipped and skipped == len(epoch.keys):
            raise self._nothing_loads(epoch)
        if skipped:
            warn(f"epoch {epoch.number} skipped {skipped} of {len(epoch.keys)} images.")

    def _substitute(self, lost: Made) -> Made:
        """The next good sample, for a batch that lost all its own: a missed step hangs the other ranks."""
        epoch = lost.epoch
        following = np.roll(epoch.keys, -(lost.step + 1) * epoch.batch_size)
        feed = self._pipeline._feed(Epoch(epoch.number, epoch.recipe, following, 1), 0, False, self._delivery)
        while made := feed.take():
            if made.fields:
                return made
        raise self._nothing_loads(epoch)

    def _nothing_loads(self, epoch: Epoch) -> Error:
        return ImageError(f"none of the {len(epoch.keys)} images loads. The last error: {self._last_error}")
