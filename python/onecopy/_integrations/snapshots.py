"""Copies a dataset for the tables of `--fast`, so that the program's later edits do not reach the copy."""

import copy
from pathlib import PosixPath, WindowsPath
from typing import Any, TypeVar

import numpy as np

from onecopy._store.edits import stored_rows

_Value = TypeVar("_Value")
_FEW_RECORDS = 5000
_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None), PosixPath, WindowsPath})


def copied_records(value: Any) -> Any:
    """Returns a deep copy, in a fraction of the time that `copy.deepcopy` takes for plain data.

    A proxy shares its store with the copy. What two records have in common is copied for each.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return {key: copied_records(each) for key, each in value.items()}
    if kind is list or kind is tuple:
        return kind(value if _IMMUTABLE.issuperset(map(type, value)) else map(copied_records, value))
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    return copy.deepcopy(value)


def is_quick_to_copy(coco: Any) -> bool:
    """Tells whether `copy.deepcopy` of a COCO object takes no time to speak of. A store is never copied."""
    members = [coco.dataset.get(name, []) for name in ("images", "annotations")]
    return all(stored_rows(each) or len(each) <= _FEW_RECORDS for each in members)


def with_attributes(owner: _Value, **changes: object) -> _Value:
    """Returns a shallow copy with those changes. No method of a user's subclass is called for it."""
    duplicate = object.__new__(type(owner))
    vars(duplicate).update(vars(owner), **changes)
    return duplicate
