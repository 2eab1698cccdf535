"""Plain data: what a store gives back equal, and whose every edit a comparison can see."""

import enum
import pathlib
from typing import Any, NamedTuple

import numpy as np

from onecopy import _core
from onecopy._store.values import PLAIN_KINDS, take_apart

# Each read would copy a larger array, where mapping it costs nothing.
_MAX_ARRAY_BYTES = 1 << 16
_PATHS = (pathlib.PosixPath, pathlib.PurePosixPath)


def _is_mutable(value: Any) -> bool | None:
    """For types beyond Python's own lists, dicts and scalars. None if the value is not plain."""
    kind = type(value)
    if kind is np.ndarray:
        owns_its_data = value.base is None or type(value.base) is bytes
        is_plain = owns_its_data and value.flags.writeable and value.nbytes < _MAX_ARRAY_BYTES
        return True if is_plain and value.dtype.kind in PLAIN_KINDS else None
    if isinstance(value, enum.Enum):
        return False if kind.__module__ != "__main__" and "<locals>" not in kind.__qualname__ else None
    return False if kind in _PATHS or isinstance(value, np.number | np.bool_ | np.str_) else None


class Census(NamedTuple):
    objects: int
    size: int  # roughly, in memory
    shared: list[int]  # ids of the mutable parts that something else also refers to


def take_census(container: object) -> Census | None:
    """None unless this is a list or dict of plain data, with no mutable part in it twice."""
    found = _core.take_census(container, _is_mutable)
    return Census(*found) if found else None


def unreferenced_keys(held: dict[int, Any]) -> list[int]:
    """The keys whose values are plain, and of which no part can be reached but through `held`."""
    return _core.unreferenced_keys(held, _is_mutable)


def same_exactly(a: object, b: object) -> bool:
    """Equality of plain data in which 1 is not 1.0, NaN is NaN, and key order counts."""
    return _core.same_exactly(a, b, lambda a, b: take_apart(a) == take_apart(b))
