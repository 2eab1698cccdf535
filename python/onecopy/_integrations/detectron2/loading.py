"""Gives detectron2's datasets a store for their records, and its endless stream a state."""

import collections
import copy
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from torch.utils.data import get_worker_info

from onecopy._integrations.fallback import on_failure_leave
from onecopy._integrations.stored_records import StoredRecords, announce_sharing
from onecopy._integrations.watcher import require
from onecopy._store.edits import stored_rows


class _Indices:
    def __getitem__(self, index: Any) -> Any:
        return index


class _Stream(Iterator[Any]):
    """Lets a replacement worker skip what its predecessor loaded, by reading the indices alone."""

    def __init__(self, dataset: Any, indices: Iterator[Any]) -> None:
        self._dataset, self._indices, self._position = dataset, indices, 0

    def __next__(self) -> Any:
        index = next(self._indices)
        self._position += 1
        try:
            return self._dataset[index]
        except BaseException:
            self._indices = iter(())  # detectron2's generator would end here too
            raise

    def state_dict(self) -> dict[str, int]:
        return {"drawn": self._position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        collections.deque(itertools.islice(self._indices, state["drawn"] - self._position), maxlen=0)
        self._position = state["drawn"]


def _stored(records: Any) -> StoredRecords:
    rows = stored_rows(records)
    # A first record of bytes would be taken for a pickle.
    if (
        rows
        and type(rows.table.value(0)) is dict
        and rows.table.number == rows.store.root.number
        and not rows.derive
        and rows.is_pristine()
    ):
        return StoredRecords(rows.store)
    stored = StoredRecords.of(records)
    announce_sharing("a detectron2 dataset", stored.store)
    return stored


def hook_common(library: Any) -> None:
    require(library, "DatasetFromList", "ToIterableDataset")
    stock_init, stock_iter = library.DatasetFromList.__init__, library.ToIterableDataset.__iter__

    @functools.wraps(stock_init)
    def construct(self: Any, lst: Any, copy: bool = True, serialize: Any = True) -> None:
        stored = None
        if serialize is True and len(lst):
            with on_failure_leave("the records of a detectron2 dataset"):
                stored = _stored(lst)
        if stored is None:
            stock_init(self, lst, copy, serialize)
        else:
            stock_init(self, stored, copy=False, serialize=False)

    @functools.wraps(stock_iter)
    def iterate(self: Any) -> Any:
        # Another sampler may draw from the generators that loading draws from, and then needs a replay.
        if not type(self.sampler).__iter__.__module__.startswith("detectron2."):
            return stock_iter(self)
        twin = copy.copy(self)
        twin.dataset = _Indices()
        stream = _Stream(self.dataset, stock_iter(twin))
        worker = get_worker_info()
        # Another dataset around it, or a subclass's __iter__, may hold samples back.
        is_outermost = worker is not None and worker.dataset is self
        if is_outermost and type(self).__iter__ is iterate:
            from onecopy._loader.worker import register_stream_position

            register_stream_position(stream.state_dict, stream.load_state_dict)
        return stream

    library.DatasetFromList.__init__, library.ToIterableDataset.__iter__ = construct, iterate
