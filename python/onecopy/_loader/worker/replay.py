"""Brings a replacement worker to where its predecessor was, and checks that it got there."""

import collections
from collections.abc import Iterator
from typing import TypeVar, cast

from onecopy._loader.protocol import ItemKind, QueueItem, Recovery, ReplayResult, Segment, chain_checksum
from onecopy._loader.rng import GeneratorTracker

_Seed = TypeVar("_Seed")


class Replay:
    """Every worker has one. A first worker's is empty, unless it resumes a stream."""

    def __init__(self, recovery: Recovery, generators: GeneratorTracker) -> None:
        self._recovery, self._generators = recovery, generators
        self._checksum = 0
        # A stream may ask for some as it is opened, which is before the first item.
        self._old_seeds = collections.deque(recovery.segments[0].seeds if recovery.segments else ())
        self._new_seeds: list[object] = []
        self.epochs_seeds: list[object] = []  # old and new, for a checkpoint
        self.has_position = False  # a hook saves the stream's position along with the generators
        self.result = ReplayResult.SAME

    def seed(self, fresh: _Seed) -> _Seed:
        if self._old_seeds:
            seed = cast(_Seed, self._old_seeds.popleft())
        else:
            self._new_seeds.append(seed := fresh)
        self.epochs_seeds.append(seed)
        return seed

    def take_new_seeds(self) -> list[object]:
        seeds, self._new_seeds = self._new_seeds, []
        return seeds

    def count(self, fingerprint: int) -> None:
        self._checksum = chain_checksum(self._checksum, fingerprint)

    def _epoch_start(self, segment: Segment) -> Iterator[QueueItem]:
        if segment.epoch_start:
            yield QueueItem(0, ItemKind.EPOCH_START, 0, segment.epoch_start)

    def _batches(self, segment: Segment) -> Iterator[QueueItem]:
        self._checksum = segment.first_checksum
        for content, count in segment.requests:
            for _ in range(count):
                yield QueueItem(0, ItemKind.BATCH, 0, content)

    def _last_batch(self, segment: Segment) -> Iterator[QueueItem]:
        yield from self._epoch_start(segment)
        if not self._generators.restore(segment.states) and not self.has_position:
            yield from self._batches(segment)  # which makes the generators that are made on first use
            self._generators.restore(segment.states)
        yield from self._batches(segment)
        if segment.checksum != self._checksum:
            self.result = ReplayResult.OTHER_BATCH

    def _stream(self, segment: Segment) -> Iterator[QueueItem]:
        self._generators.restore(segment.states)
        yield from self._epoch_start(segment)
        yield from self._batches(segment)
        if not self._recovery.is_checked:
            return
        # The latest epoch with batches decides, since `set_epoch` may have changed the earlier ones.
        if segment.checksum is None:
            self.result = ReplayResult.UNCHECKED
        elif segment.checksum != self._checksum:
            self.result = ReplayResult.OTHER_STREAM
        elif segment.requests:
            self.result = ReplayResult.SAME

    def items(self) -> Iterator[QueueItem]:
        """Yields what the worker must do. The fingerprint of each batch goes to `count`."""
        segments, final_states, _ = self._recovery
        for segment in segments:
            if segment is not segments[0]:
                self._old_seeds = collections.deque(segment.seeds)
            yield from self._stream(segment) if final_states is None else self._last_batch(segment)
        if final_states is not None:
            self._generators.restore(final_states)
