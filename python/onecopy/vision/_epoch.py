"""One rank's order in one epoch, cut into batches."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from onecopy import _core

Keys = NDArray[np.uint64]  # a sample's row in the low half, and what tells its repeats apart in the high half


@dataclass
class Positions:
    """A batch's samples, and those around them from which partners are drawn."""

    start: int  # the position of the first key in the epoch
    keys: Keys
    batch_start: int  # among the keys
    batch_size: int

    @classmethod
    def around(cls, first: int, end: int, keys: Keys, keys_start: int = 0) -> "Positions":
        """`keys` start at the position `keys_start`, and reach as far as is needed or the epoch does."""
        start = max(first + 1 - _core.WINDOW_LENGTH, 0)
        window = keys[start - keys_start : max(end, _core.WINDOW_LENGTH) - keys_start]
        return cls(start, window, first - start, end - first)


class Epoch(Protocol):
    number: int

    def positions(self, step: int) -> Positions | None:
        """None past the end. Steps are asked for in order."""

    def fingerprint(self, step: int) -> list[int] | None:
        """Returns what `Position` keeps of a step that has been asked for."""

    def ends_with(self, step: int) -> bool:
        """Returns whether that step is the last. The one after it must have been asked for."""

    @property
    def steps(self) -> int:
        """Once `positions` has given None."""

    @property
    def sample_count(self) -> int:
        """Likewise."""

    def substitutes(self, step: int, positions: Positions) -> Keys:
        """What may stand in for a batch that lost all its samples, the first choice first."""


@dataclass
class ListedEpoch:
    """All its keys are known from the start."""

    number: int
    keys: Keys
    batch_size: int

    @property
    def steps(self) -> int:
        return -(-len(self.keys) // self.batch_size)

    @property
    def sample_count(self) -> int:
        return len(self.keys)

    def positions(self, step: int) -> Positions | None:
        first = step * self.batch_size
        end = min(first + self.batch_size, len(self.keys))
        return Positions.around(first, end, self.keys) if first < end else None

    def fingerprint(self, step: int) -> None:
        """The layout says all about this order."""

    def ends_with(self, step: int) -> bool:
        return step + 1 == self.steps

    def substitutes(self, step: int, positions: Positions) -> Keys:
        return np.roll(self.keys, -(step + 1) * self.batch_size)
