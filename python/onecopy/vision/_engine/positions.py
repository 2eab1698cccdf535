"""Which samples a batch has, and where they lie in an epoch's order."""

from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from onecopy import _core

# A key has a sample's row in its low half. The high half tells the sample's repeats apart.
Keys = NDArray[np.uint64]

# A sample draws its partners from this many positions that end with it, or from an epoch's first so many.
WINDOW_LENGTH = _core.WINDOW_LENGTH


@dataclass
class Positions:
    """A batch's samples, and those around them from which partners are drawn."""

    start: int  # the position of the first key in the epoch
    keys: "Keys | array[int]"
    batch_start: int  # among the keys
    batch_size: int

    @classmethod
    def around(cls, first: int, end: int, keys: "Keys | array[int]", keys_start: int = 0) -> "Positions":
        """Returns the batch from the position `first` up to `end`.

        `keys` start at the position `keys_start`, and reach as far as is needed or the epoch does.
        """
        start = max(first + 1 - WINDOW_LENGTH, 0)
        window = keys[start - keys_start : max(end, WINDOW_LENGTH) - keys_start]
        return cls(start, window, first - start, end - first)
