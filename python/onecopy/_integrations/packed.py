"""A framework's records in a store, each read as a fresh copy, as from the framework's own pickles."""

import io
import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onecopy._store.containers import store_of
from onecopy._store.plain import take_census
from onecopy._store.store_file import StoreFile
from onecopy._store.travel import Reduced, StandIn


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch's own pickles hold memory addresses, so equal records would not make equal stores."""
        torch = sys.modules.get("torch")
        if torch and type(value) is torch.Tensor and not vars(value):
            try:
                return torch.from_numpy, (value.numpy(),)
            except (TypeError, RuntimeError):  # one that NumPy cannot hold
                pass
        return NotImplemented


def pack(record: Any) -> Any:
    """A record with objects in it, or with one part in two places, is pickled whole."""
    if type(record) is dict and take_census(record) is not None:
        return record
    content = io.BytesIO()
    _Pickler(content, 4).dump(record)
    return content.getvalue()


class PackedRecords(StandIn, Sequence[Any]):
    """It is saved as a list of its records."""

    def __init__(self, store: StoreFile, rows: Sequence[int] | None = None) -> None:
        self.store, self._rows = store, range(len(store.root)) if rows is None else rows

    @classmethod
    def of(cls, records: Iterable[Any]) -> "PackedRecords":
        return cls(store_of(map(pack, records)))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        record = self.store.root.value(self._rows[index])
        return pickle.loads(record) if type(record) is bytes else record

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def reduce_to_handle(self) -> Reduced:
        return PackedRecords, (self.store, self._rows)

    def reduce_to_data(self) -> Reduced:
        return list, (), None, iter(self)

    def picked(self, indices: slice | Iterable[int]) -> "PackedRecords":
        rows = self._rows[indices] if isinstance(indices, slice) else [self._rows[i] for i in indices]
        return PackedRecords(self.store, rows)
