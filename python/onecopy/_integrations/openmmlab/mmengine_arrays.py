"""Defers mmengine's `data_bytes`, which has every record's pickle in a row, and `data_address`, their ends.

A dataset whose records are in a store has neither array, until something asks for one.
"""

import pickle
from collections.abc import Iterable
from typing import Any

import numpy as np

from onecopy._integrations.fallback import on_failure_leave
from onecopy._integrations.stored_records import StoredRecords
from onecopy._store import Proxy, Reduced
from onecopy._store.edits import MAX_ARRAY_BYTES, mapped_like

NAMES = ("data_bytes", "data_address")
_MIN_MAPPED_BYTES = 1 << 20


def _pickles(records: StoredRecords) -> Iterable[bytes]:
    return (pickle.dumps(record, 4) for record in records)


def _array(records: StoredRecords, name: str) -> Any:
    if name == "data_address":
        return np.cumsum(np.fromiter(map(len, _pickles(records)), np.int64))
    return np.frombuffer(b"".join(_pickles(records)), np.uint8).copy()


def shared_array(array: Any, what: str) -> Any:
    """Returns an equal array that ranks with the same bytes share, or else `array` itself."""
    if _MIN_MAPPED_BYTES <= array.nbytes <= MAX_ARRAY_BYTES:
        with on_failure_leave(what):
            return mapped_like(array)
    return array


class Deferred(Proxy):
    """A dataset's `__dict__` holds this in the place of one of the arrays."""

    name = ""  # older pickles have none, since one object stood for both arrays

    def __init__(self, records: StoredRecords, name: str) -> None:
        self.records, self.name = records, name

    @classmethod
    def pair(cls, records: StoredRecords) -> tuple["Deferred", "Deferred"]:
        return cls(records, NAMES[0]), cls(records, NAMES[1])

    # A process without the hooks may be sent one, and mmengine's own code must then be able to read it.
    # There record i is "bytes" i to i + 1.
    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return pickle.dumps(self.records[index.stop - 1], 4)
        return np.int64(range(len(self))[index] + 1)

    def copy(self) -> "Deferred":
        return self

    def __deepcopy__(self, memo: object) -> "Deferred":
        return self

    @property
    def is_hook_made(self) -> bool:
        return bool(self.name)

    def reduce_to_handle(self) -> Reduced:
        return Deferred, (self.records, self.name)

    def reduce_to_data(self) -> Reduced:
        return tuple(_array(self.records, self.name).__reduce__())


def deferred_records(dataset: Any) -> StoredRecords | None:
    """Returns the dataset's stored records, or None unless both arrays are still deferred."""
    content, addresses = map(vars(dataset).get, NAMES)
    is_deferred = type(content) is type(addresses) is Deferred and content.records is addresses.records
    return content.records if is_deferred else None


class ArrayAttribute:
    """Makes both arrays when either is read. From then on the dataset works as it does without onecopy."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, dataset: Any, kind: type) -> Any:
        if dataset is None or self._name not in vars(dataset):
            subject = f"type object {kind.__name__!r}" if dataset is None else f"{kind.__name__!r} object"
            raise AttributeError(f"{subject} has no attribute {self._name!r}")
        attributes = vars(dataset)
        for name in NAMES:
            if type(attributes.get(name)) is Deferred:
                array = _array(attributes[name].records, name)
                attributes[name] = shared_array(array, f"{kind.__name__}.{name}")
        return attributes[self._name]

    def __set__(self, dataset: Any, value: Any) -> None:
        vars(dataset)[self._name] = value

    def __delete__(self, dataset: Any) -> None:
        if self._name not in vars(dataset):
            raise AttributeError(self._name)
        del vars(dataset)[self._name]
