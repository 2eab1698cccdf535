"""One rank's order in one epoch, cut into batches."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from onecopy.vision._engine import Keys, Positions


class Epoch(Protocol):
    number: int

    def positions(self, step: int) -> Positions | None:
        """Returns a step's batch, or None past the end. Steps are asked for in order."""

    def fingerprint(self, step: int) -> list[int] | None:
        """Returns what `Position` keeps of a step that has been asked for."""

    def ends_with(self, step: int) -> bool:
        """Returns whether that step is the last. The one after it must have been asked for."""

    @property
    def steps(self) -> int:
        """The number of batches, which is known once `positions` has returned None."""

    @property
    def sample_count(self) -> int:
        """The number of samples, which is known once `positions` has returned None."""

    def substitutes(self, step: int, positions: Positions) -> Keys:
        """Returns the samples that may stand in for a batch that lost all its own, the best first."""


@dataclass
class ListedEpoch:
    """An epoch whose keys are all known from the start."""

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
        """Returns None, since the layout says all about this order."""

    def ends_with(self, step: int) -> bool:
        return step + 1 == self.steps

    def substitutes(self, step: int, positions: Positions) -> Keys:
        return np.roll(self.keys, -(step + 1) * self.batch_size)
