"""Keeps a framework's records in a store. Each is read as a fresh copy, as from its own pickles."""

import pickle
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from onecopy._cache import StoreFile
from onecopy._run import notices
from onecopy._sizes import format_size
from onecopy._store import Proxy, Reduced, measure_plain, pickled, store_of


def storable(record: Any) -> Any:
    """A record with objects in it, or with one part in two places, is pickled whole."""
    if type(record) is dict and measure_plain(record) is not None:
        return record
    return pickled(record)


class StoredRecords(Proxy, Sequence[Any]):
    """It is saved as a list of its records."""

    def __init__(self, store: StoreFile, rows: Sequence[int] | None = None) -> None:
        self.store = store
        self._rows = range(len(store.root)) if rows is None else rows

    @classmethod
    def of(cls, records: Iterable[Any]) -> "StoredRecords":
        return cls(store_of(map(storable, records)))

    @property
    def identity(self) -> object:
        """This is equal for equal records."""
        return self.store.identity, self._rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        record = self.store.root.value(self._rows[index])
        return pickle.loads(record) if type(record) is bytes else record

    def without(self, index: int, key: str) -> dict[str, Any]:
        """Returns a record without one member. A record's instances are most of the cost of reading it."""
        record: dict[str, Any] | bytes = self.store.root.value_without(self._rows[index], key)
        if isinstance(record, bytes):
            return {name: value for name, value in pickle.loads(record).items() if name != key}
        return record

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def reduce_to_handle(self) -> Reduced:
        return StoredRecords, (self.store, self._rows)

    def reduce_to_data(self) -> Reduced:
        return list, (), None, iter(self)

    def subset(self, indices: slice | Iterable[int]) -> "StoredRecords":
        rows = self._rows[indices] if isinstance(indices, slice) else [self._rows[i] for i in indices]
        return StoredRecords(self.store, rows)


def record_fingerprint(records: Sequence[Any], index: int) -> Hashable:
    """Returns a value that stays equal for as long as that record is not edited."""
    if isinstance(records, StoredRecords):
        return records.store.identity, records._rows[index]
    return pickle.dumps(records[index])


def announce_sharing(name: str, store: StoreFile) -> None:
    notices.replaced(
        f"the records of {name}",
        f"shared the {len(store.root):,} records of {name}: ranks with equal records have one copy of "
        f"{format_size(store.size)}.",
        subject=store.identity,
    )
