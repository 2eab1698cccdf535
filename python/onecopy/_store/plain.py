"""Plain data: what a store gives back equal, and whose every edit a comparison can see."""

import enum
import pathlib
import sys
from typing import Any, NamedTuple

from onecopy import _core
from onecopy._store.values import PLAIN_KINDS, encode_value

# Each read would copy a larger array, where mapping it costs nothing.
_MAX_ARRAY_BYTES = 1 << 16
_PATHS = (type(pathlib.Path()), type(pathlib.PurePath()))


def _is_mutable(value: Any) -> bool | None:
    """For types beyond Python's own lists, dicts and scalars. None if the value is not plain."""
    kind = type(value)
    numpy = sys.modules.get("numpy")
    if numpy and kind is numpy.ndarray:
        owns_its_data = value.base is None or type(value.base) is bytes
        is_plain = owns_its_data and value.flags.writeable and value.nbytes < _MAX_ARRAY_BYTES
        return True if is_plain and value.dtype.kind in PLAIN_KINDS else None
    if isinstance(value, enum.Enum):
        is_plain = kind.__module__ != "__main__" and "<locals>" not in kind.__qualname__
    elif numpy and isinstance(value, (numpy.number, numpy.bool_, numpy.str_)):
        is_plain = True
    else:
        is_plain = kind in _PATHS
    return False if is_plain else None


class PlainMeasure(NamedTuple):
    objects: int
    size: int  # roughly, in memory
    shared: list[int]  # ids of the mutable parts that something else also refers to


def measure_plain(container: object) -> PlainMeasure | None:
    """None unless this is a list or dict of plain data, with no mutable part in it twice."""
    found = _core.measure_plain(container, _is_mutable)
    return PlainMeasure(*found) if found else None


def unreferenced_keys(held: dict[int, Any]) -> list[int]:
    """The keys whose values are plain, and of which no part can be reached but through `held`."""
    return _core.unreferenced_keys(held, _is_mutable)


def same_exactly(a: object, b: object) -> bool:
    """Equality of plain data in which 1 is not 1.0, NaN is NaN, and key order counts."""
    return _core.same_exactly(a, b, lambda a, b: encode_value(a) == encode_value(b))
