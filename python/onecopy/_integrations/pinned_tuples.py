"""What becomes of the tuples in a batch when torch pins it."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch.utils.data._utils.pin_memory import pin_memory

MakeSequence = Callable[[Iterable[Any]], Sequence[Any]]


@functools.cache
def tuple_type(pins: bool) -> MakeSequence:
    """Returns `tuple`, or `list` where the batch is pinned by a release of torch that makes lists of them."""
    return type(pin_memory(())) if pins else tuple
