"""Brings a replacement worker to where its predecessor was, and checks that it got there."""

import collections
import pickle
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

from onecopy._loader.protocol import Recovery, ReplayResult, Segment, chain_checksum
from onecopy._loader.rng import GeneratorTracker

_Seed = TypeVar("_Seed")
_Position = TypeVar("_Position")


class Replay:
    """There is one in each worker, a first one too, for which it has nothing to go through."""

    def __init__(self, recovery: Recovery, generators: GeneratorTracker, *, can_register: bool) -> None:
        global _current
        _current = self
        self._recovery, self._generators, self._can_register = recovery, generators, can_register
        self._checksum = 0
        # A stream may ask for some as it is opened, which is before the first message.
        self._old_seeds = collections.deque(recovery.segments[0].seeds if recovery.segments else ())
        self._new_seeds: list[object] = []
        self.has_position = False
        self.result = ReplayResult.SAME

    def seed(self, fresh: _Seed) -> _Seed:
        if self._old_seeds:
            return cast(_Seed, self._old_seeds.popleft())
        self._new_seeds.append(fresh)
        return fresh

    def take_new_seeds(self) -> list[object]:
        seeds, self._new_seeds = self._new_seeds, []
        return seeds

    def register_position(self, get: Callable[[], _Position], put: Callable[[_Position], None]) -> None:
        if self._can_register:
            self._generators.add("position", get, put)
            self.has_position = True

    def count(self, fingerprint: int) -> None:
        self._checksum = chain_checksum(self._checksum, fingerprint)

    def _through(self, segment: Segment) -> Iterator[object]:
        if segment.epoch_start:
            yield pickle.loads(segment.epoch_start)
        self._checksum = 0
        for content, count in segment.requests:
            for _ in range(count):
                yield 0, pickle.loads(content)

    def messages(self) -> Iterator[object]:
        """For torch's loop. What it answers goes to `count`, and not to the trainer."""
        segments, final_states = self._recovery
        for segment in segments:
            is_whole = self._generators.restore(segment.states)
            if final_states is not None and not is_whole and not self.has_position:
                yield from self._through(segment)  # which makes the generators that are made on first use
                self._generators.restore(segment.states)
            if segment is not segments[0]:
                self._old_seeds = collections.deque(segment.seeds)
            yield from self._through(segment)
            if segment.checksum is None:
                self.result = ReplayResult.UNCHECKED
            elif segment.checksum != self._checksum:
                self.result = ReplayResult.OTHER_STREAM if final_states is None else ReplayResult.OTHER_BATCH
            elif segment.requests and self.result == ReplayResult.UNCHECKED:
                self.result = ReplayResult.SAME
        if final_states is not None:
            self._generators.restore(final_states)


_current: Replay | None = None


def recorded_seed(seed: _Seed) -> _Seed:
    """For a hook, where a stream seeds itself from the clock: that seed, or in a replay the first one's."""
    return _current.seed(seed) if _current else seed


def register_stream_position(get: Callable[[], _Position], put: Callable[[_Position], None]) -> None:
    """For a hook, as a worker's stream is opened: `put` moves it on to a position that `get` gave, and with
    the generators that is all of its state. Such a stream needs no replay."""
    if _current:
        _current.register_position(get, put)
