"""Makes a proxy of a list that a hook knows, whose records may hold NumPy arrays."""

import itertools
import sys
from typing import Any, NamedTuple

import numpy as np

from onecopy._cache import StoreFile
from onecopy._store import hook_made, measure_plain, store_of
from onecopy._store.edits import EditableList, EditedRows


class SharedRecords(NamedTuple):
    proxy: EditableList
    store: StoreFile
    left: int  # records that stay this process's own objects


def references_to(holder: Any, key: Any) -> int:
    """Returns how many references there are to `holder[key]`, the holder's own included."""
    # How many the call itself adds depends on the release of Python.
    alone = [object()]
    return sys.getrefcount(holder[key]) - sys.getrefcount(alone[0]) + 1


def _is_view(value: Any) -> bool:
    return type(value) is np.ndarray and not isinstance(value.base, bytes | None)


def _detach_views(record: dict[Any, Any]) -> None:
    """Columns of one parsed table are views of it. Where nothing could tell, they become arrays of their
    own, because only those are plain data."""
    holders: list[Any] = [record, *(value for value in record.values() if type(value) is list)]
    places_by_base: dict[int, list[tuple[Any, Any]]] = {}
    for holder in holders:
        keys = list(record) if holder is record else range(len(holder))
        for key in keys:
            if _is_view(holder[key]):
                places_by_base.setdefault(id(holder[key].base), []).append((holder, key))
    for places in places_by_base.values():
        if any(references_to(*place) > 1 for place in places):
            continue
        views = [holder[key] for holder, key in places]
        is_base_private = references_to([views[0].base], 0) == len(views) + 1
        overlap = any(itertools.starmap(np.shares_memory, itertools.combinations(views, 2)))
        if is_base_private and not overlap and views[0].flags.writeable:
            for holder, key in places:
                holder[key] = holder[key].copy(order="K")


def _can_be_stored(records: list[Any], row: int) -> bool:
    """Returns False if an edit could reach the record, or a part of it, by another route than the list."""
    if type(records[row]) is not dict:
        measure = measure_plain([records[row]])
        return measure is not None and len(measure.shared) == 0
    if references_to(records, row) > 1:
        return False
    if (measure := measure_plain(records[row])) is None:
        _detach_views(records[row])
        measure = measure_plain(records[row])
    return measure is not None and not measure.shared


def share_records(records: list[Any]) -> SharedRecords | None:
    """Records that cannot be stored stay the very same objects. None if most are such."""
    left = {row for row in range(len(records)) if not _can_be_stored(records, row)}
    if 2 * len(left) > len(records):
        return None
    store = store_of(None if row in left else record for row, record in enumerate(records))
    proxy = hook_made(EditableList(EditedRows(store)))
    for row in left:
        proxy[row] = records[row]
    return SharedRecords(proxy, store, len(left))
