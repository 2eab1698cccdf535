"""Feeds a sampler's batches to the native threads, and makes the framework's own of what they give."""

import collections
import contextlib
import itertools
import operator
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from onecopy._fast.job import Job
from onecopy._fast.translation import Frame, NotNative, Order
from onecopy._run import notices
from onecopy.vision._engine import (
    WINDOW_LENGTH,
    Driver,
    Positions,
    Recipe,
    Stats,
    default_threads,
    rank_and_world_size,
)


class _Wanted(NamedTuple):
    part: int
    own_index: int  # in that part
    order: Order


@dataclass
class _Run:
    """Samples of a batch that follow each other and share a recipe. The threads make them together."""

    recipe: Recipe
    samples: list[_Wanted]
    first: int  # position
    end: int


@dataclass
class _Batch:
    indices: list[Any]
    runs: list[_Run] = field(default_factory=list)  # none, if its indices are not numbers


class Stream:
    def __init__(self, job: Job, seed: int) -> None:
        self._stats = Stats(job.name, warns=False)
        self.seconds = self._stats.seconds
        self._job, self._seed = job, seed
        self._rank, self._world_size = rank_and_world_size(None, None) or (0, 1)
        self._driver = Driver(default_threads())
        self._ahead = self._driver.batches_to_submit(job.batch_size)
        self._recipes: dict[tuple[int, Hashable], Recipe] = {}
        self._epoch = -1
        self.start(iter(()))

    def start(self, batches: Iterator[Any]) -> None:
        """Of another epoch."""
        self._batches, self._epoch = batches, self._epoch + 1
        self._driver.cancel()
        self._keys, self._keys_start = np.zeros(0, np.uint64), 0
        self._waiting: collections.deque[_Batch] = collections.deque()
        self._submitted: collections.deque[_Batch] = collections.deque()

    def _recipe(self, part: int, variant: Hashable) -> Recipe:
        if (part, variant) not in self._recipes:
            self._recipes[part, variant] = self._job.parts[part].recipe(variant, self._seed)
        return self._recipes[part, variant]

    def _wanted(self, index: Any) -> _Wanted:
        part, own = self._job.translated.locate(operator.index(index))
        return _Wanted(part, own, self._job.parts[part].translation.order(own))

    def _read_batch(self) -> bool:
        if (indices := next(self._batches, None)) is None:
            return False
        self._waiting.append(batch := _Batch(list(indices)))
        try:
            wanted = list(map(self._wanted, batch.indices))
        except (TypeError, IndexError):  # the dataset may know what to make of them
            return True
        for (part, variant), group in itertools.groupby(wanted, lambda each: (each.part, each.order.variant)):
            samples = list(group)
            rows = [row for each in samples for row in each.order.rows]
            first = self._keys_start + len(self._keys)
            # Each place has its own random numbers, on every rank.
            places = itertools.count(first * self._world_size + self._rank, self._world_size)
            keys = [place % 2**32 << 32 | row for place, row in zip(places, rows, strict=False)]
            self._keys = np.concatenate([self._keys, np.array(keys, np.uint64)])
            batch.runs.append(_Run(self._recipe(part, variant), samples, first, first + len(rows)))
        return True

    def submit(self) -> None:
        while len(self._submitted) < self._ahead and (self._waiting or self._read_batch()):
            self._submitted.append(batch := self._waiting.popleft())
            for run in batch.runs:
                # An epoch's first samples take their partners from those that follow them.
                while run.recipe.mixes and self._keys_start + len(self._keys) < WINDOW_LENGTH:
                    if not self._read_batch():
                        break
                positions = Positions.around(run.first, run.end, self._keys, self._keys_start)
                self._driver.submit(run.recipe, self._epoch, positions, continues=run is not batch.runs[0])
                self._keys, self._keys_start = (
                    self._keys[positions.start - self._keys_start :],
                    positions.start,
                )

    def _frames(self, run: _Run) -> tuple[list[list[Frame] | str], Any]:
        """For each sample its frames, or why it has none. And all the images, if they are one array."""
        made = self._driver.take()
        assert made is not None
        self._stats.count(made)
        problem = str(made.failures[0]).partition(" This is image id")[0] if made.failures else None
        problem = next(iter(made.damage.values()), problem)
        if not len(made) or made.damage:
            return [str(problem)] * len(run.samples), None
        left = collections.deque(enumerate(made.rows.tolist()))
        found: list[list[Frame] | str] = []
        for sample in run.samples:
            places = [left.popleft()[0] for row in sample.order.rows if left and left[0][1] == row]
            is_whole = len(places) == len(sample.order.rows)
            found.append([Frame(made, at) for at in places] if is_whole else str(problem))
        return found, None if problem or not made.is_stacked else made.images.numpy()

    def _sample(self, wanted: _Wanted, frames: list[Frame] | str, has_images: bool) -> Any:
        if isinstance(frames, str):
            raise NotNative(frames)
        return self._job.parts[wanted.part].translation.sample(
            wanted.own_index, wanted.order, frames, has_images
        )

    def _sample_or_own(self, index: Any, wanted: _Wanted, frames: list[Frame] | str) -> Any:
        """The framework's own code may get over what ours does not, and else raises what it always would."""
        try:
            return self._sample(wanted, frames, True)
        except NotNative as reason:
            notices.left_some(f"samples of {self._job.name}", str(reason))
        return self._job.dataset[index]

    def take(self, *, strictly: bool = False) -> Any:
        """The next batch. `strictly` gives the samples of one that is not stacked, and raises NotNative."""
        self.submit()
        if not self._submitted:
            self._driver.cancel()
            raise StopIteration
        batch, job = self._submitted.popleft(), self._job
        if not batch.runs:
            notices.left_some(f"batches of {job.name}", f"their sampler gives {batch.indices!r:.60}")
            return job.collate_fn([job.dataset[index] for index in batch.indices])
        made = [self._frames(run) for run in batch.runs]
        self.submit()
        wanted = [sample for run in batch.runs for sample in run.samples]
        frames = [each for of_run, _ in made for each in of_run]
        translation, images = job.parts[wanted[0].part].translation, made[0][1]
        if len(made) == 1 and images is not None and job.stacks[wanted[0].part]:
            with contextlib.suppress(NotNative):
                samples = [self._sample(*each, False) for each in zip(wanted, frames, strict=True)]
                return translation.with_images(job.collate_fn(samples), torch.from_numpy(images))
        if strictly:
            return [self._sample(*each, True) for each in zip(wanted, frames, strict=True)]
        return job.collate_fn(
            [self._sample_or_own(*each) for each in zip(batch.indices, wanted, frames, strict=True)]
        )
