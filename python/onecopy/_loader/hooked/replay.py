"""Brings a replacement worker to where its predecessor was, and checks that it got there."""

import collections
import enum
import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from onecopy._loader.generators import Tracker
from onecopy._loader.hooked.journal import Recovery, Stretch, chained

_Seed = TypeVar("_Seed")


class Verdict(enum.Enum):
    SAME = "same"
    OTHER_BATCH = "other batch"
    OTHER_STREAM = "other stream"
    UNCHECKED = "unchecked"


class Replay:
    """There is one in each worker, a first one too, for which it has nothing to go through."""

    def __init__(self, recovery: Recovery, generators: Tracker, *, can_vouch: bool) -> None:
        global _current
        _current = self
        self._recovery, self._generators, self._can_vouch = recovery, generators, can_vouch
        self._checksum = 0
        # A stream may ask for some as it is opened, which is before the first message.
        self._old_seeds = collections.deque(recovery.stretches[0].seeds if recovery.stretches else ())
        self._new_seeds: list[Any] = []
        self.is_vouched_for = False
        self.verdict = Verdict.SAME

    def seed(self, fresh: Any) -> Any:
        if self._old_seeds:
            return self._old_seeds.popleft()
        self._new_seeds.append(fresh)
        return fresh

    def take_new_seeds(self) -> list[Any]:
        seeds, self._new_seeds = self._new_seeds, []
        return seeds

    def vouch(self, get: Callable[[], Any], put: Callable[[Any], None]) -> None:
        if self._can_vouch:
            self._generators.add("position", get, put)
            self.is_vouched_for = True

    def count(self, fingerprint: int) -> None:
        self._checksum = chained(self._checksum, fingerprint)

    def _through(self, stretch: Stretch) -> Iterator[Any]:
        if stretch.opening:
            yield pickle.loads(stretch.opening)
        self._checksum = 0
        for content, count in stretch.orders:
            for _ in range(count):
                yield 0, pickle.loads(content)

    def messages(self) -> Iterator[Any]:
        """For torch's loop. What it answers goes to `count`, and not to the trainer."""
        stretches, final_states = self._recovery
        for stretch in stretches:
            is_whole = self._generators.restore(stretch.states)
            if final_states is not None and not is_whole and not self.is_vouched_for:
                yield from self._through(stretch)  # which makes the generators that are made on first use
                self._generators.restore(stretch.states)
            if stretch is not stretches[0]:
                self._old_seeds = collections.deque(stretch.seeds)
            yield from self._through(stretch)
            if stretch.checksum is None:
                self.verdict = Verdict.UNCHECKED
            elif stretch.checksum != self._checksum:
                self.verdict = Verdict.OTHER_STREAM if final_states is None else Verdict.OTHER_BATCH
            elif stretch.orders and self.verdict == Verdict.UNCHECKED:
                self.verdict = Verdict.SAME
        if final_states is not None:
            self._generators.restore(final_states)


_current: Replay | None = None


def recorded(seed: _Seed) -> _Seed:
    """For a hook, where a stream seeds itself from the clock: that seed, or in a replay the first one's."""
    return _current.seed(seed) if _current else seed


def vouch_for_position(get: Callable[[], Any], put: Callable[[Any], None]) -> None:
    """For a hook, as a worker's stream is opened: `put` moves it on to a position that `get` gave, and with
    the generators that is all of its state. Such a stream needs no replay."""
    if _current:
        _current.vouch(get, put)
