"""One pass over a pipeline, which deals with the images that fail."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from onecopy._errors import Error, ImageError, MissingFileError, warn
from onecopy.vision._batch import Batch
from onecopy.vision._engine import Delivery, Stats
from onecopy.vision._epoch import Epoch, ListedEpoch
from onecopy.vision._feed import FedBatch, Feed, OneAhead, Schedule
from onecopy.vision._position import Position


class _Pipeline(Protocol):
    """What an iterator needs of the pipeline that made it."""

    _stats: Stats
    _delivery: Delivery
    _then: Callable[[Batch[Any]], Any] | None
    _endless: bool
    _skips: bool

    @property
    def _keeps_in_step(self) -> bool: ...
    def _schedule_from(self, position: Position) -> Schedule: ...
    def _feed(
        self, schedule: Schedule, step: int, is_endless: bool, delivery: Delivery | None = None
    ) -> Feed: ...
    def _begin(self, position: Position) -> Position: ...


class BatchIterator(Iterator[Any]):
    """Gives a pipeline's batches and moves `position`. After a bad image has raised, it goes on."""

    def __init__(self, pipeline: _Pipeline, position: Position) -> None:
        self._pipeline, self._stats = pipeline, pipeline._stats
        self._delivery = pipeline._delivery.bound()
        self._skipped = 0
        self._left_at: float | None = None
        self._has_begun = False
        self._start_at(position)

    def _start_at(self, position: Position) -> None:
        pipeline, delivery = self._pipeline, self._delivery
        self._position, self._schedule = position, pipeline._schedule_from(position)
        feed = pipeline._feed(self._schedule, position.step, pipeline._endless, delivery)
        self._feed: Feed | OneAhead | None = OneAhead(feed) if delivery.copies else feed

    def _stage_seconds(self) -> dict[str, float]:
        return self._stats.seconds

    def __next__(self) -> Any:
        seconds, started = self._stats.seconds, time.perf_counter()
        fed = self._next_batch()
        assert fed.delivered
        self._delivery.receive(fed.delivered.shipment)
        self._stats.count(fed.rendered)
        batch: Batch[Any] = Batch(**fed.delivered.fields)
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

    def _next_batch(self) -> FedBatch:
        if not self._has_begun:
            self._has_begun = True
            # Trainers make the iterator first, and only then say where a resumed run goes on.
            if (position := self._pipeline._begin(self._position)) is not self._position:
                self._feed = None  # which must give nothing if the resume is refused
                self._start_at(position)
        while self._feed and (fed := self._feed.take()):
            finished, self._schedule = self._schedule, fed.schedule
            epoch, step = fed.schedule.epoch, fed.step
            self._position.move_to(epoch.number, step + 1, epoch.fingerprint(step), epoch.ends_with(step))
            if finished is not fed.schedule:
                self._sum_up(finished.epoch)
            for error in fed.rendered.failures:
                self._skip_or_raise(error)
            if fed.delivered:
                return fed
            if self._pipeline._keeps_in_step:
                return self._substitute(fed)
        if self._feed:
            self._feed = None  # which gives its driver back
            self._position.move_to(self._schedule.epoch.number + 1)
            self._sum_up(self._schedule.epoch)
        raise StopIteration

    def _skip_or_raise(self, error: Error) -> None:
        if not isinstance(error, ImageError | MissingFileError):
            raise error from self._schedule.recipe.cause_of(error)
        if not self._pipeline._skips:
            is_missing = isinstance(error, MissingFileError)
            fix = "Restore the file, correct the folder of images" if is_missing else "Mend the file"
            raise type(error)(f"{error} {fix}, or pass on_error='skip' to go on without it.")
        self._stats.count_skipped(error)
        self._skipped += 1
        self._last_error = error

    def _sum_up(self, epoch: Epoch) -> None:
        skipped, self._skipped = self._skipped, 0
        if skipped and skipped == epoch.sample_count:
            raise self._nothing_loads(skipped)
        if skipped:
            warn(f"epoch {epoch.number} skipped {skipped} of {epoch.sample_count} images.")

    def _substitute(self, lost: FedBatch) -> FedBatch:
        """Returns the next good sample for a batch that lost all its own, lest the other ranks hang."""
        epoch = lost.schedule.epoch
        keys = epoch.substitutes(lost.step, lost.positions)
        feed = self._pipeline._feed(
            Schedule(ListedEpoch(epoch.number, keys, 1), lost.schedule.recipe), 0, False, self._delivery
        )
        while fed := feed.take():
            if fed.delivered:
                return fed
        raise self._nothing_loads(len(keys))

    def _nothing_loads(self, count: int) -> Error:
        return ImageError(f"none of the {count} images loads. The last error: {self._last_error}")
