"""One field of the records of each of a few keys, as in `catToImgs`. Samplers draw from it for every
sample, so a read takes constant time."""

import copy
import itertools
from collections.abc import Iterator
from typing import Any

from onecopy import _core
from onecopy._store.edits import proxies
from onecopy._store.edits.by_field import Groups
from onecopy._store.edits.editable_list import EditableList
from onecopy._store.edits.rows import EditedRows
from onecopy._store.plain import same_exactly
from onecopy._store.proxy import Reduced

_VALUES_AT_ONCE = 512
_MAX_KNOWN_KEYS = 4096
# Enough for the short lists of LVIS' 1,203 classes to stay.
_MIN_HELD_ITEMS = 65_536


class _ColumnRows:
    """A column, in the form of the rows that a list proxy reads."""

    is_hook_made = True

    def __init__(self, column: _core.FieldColumn) -> None:
        self.table, self.get = column, column.value


class StoredColumn(EditableList):
    """It has no handle: its values are small, and a pickle or a deep copy of it is a real list."""

    def __init__(self, rows: Any) -> None:
        super().__init__(rows)
        self._column, self._count = rows.table, len(rows.table)

    def is_as_stored(self) -> bool:
        return self._real is None

    def __len__(self) -> int:
        return self._count if self._real is None else len(self._real)

    def __getitem__(self, index: Any) -> Any:
        if self._real is None and type(index) is int and -self._count <= index < self._count:
            return self._column.value(index)
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._make_real()[index] = value

    def __iter__(self) -> Iterator[Any]:
        position = 0
        while self._real is None and position < self._count:
            for value in self._column.values(position, _VALUES_AT_ONCE):
                yield value
                position += 1
                if self._real is not None:  # the loop has changed it
                    break
        if self._real is not None:
            yield from itertools.islice(self._real, position, None)

    def copy(self) -> Any:
        return list(self)

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(list(self), memo)

    def reduce_to_handle(self) -> Reduced:
        return self.reduce_to_data()


class Columns(Groups):
    """A long list is a proxy, and a short one is real."""

    def __init__(self, rows: EditedRows, field: str, column: str, unique: bool = False) -> None:
        super().__init__(rows, field, column, unique)
        self._name = column
        self._slots: dict[object, int] = {}

    def slot_of(self, key: object) -> int | None:
        """Remembered, because the index checks all the rows of a key each time that it finds it."""
        slot = self._slots.get(key)
        if slot is None:
            slot = super().slot_of(key)
            if slot is not None and len(self._slots) < _MAX_KNOWN_KEYS:
                self._slots[key] = slot
        return slot

    def _make(self, slot: int) -> Any:
        column = _core.FieldColumn(self.index, slot, self._name)
        is_long = len(column) >= proxies.MIN_RECORDS
        return StoredColumn(_ColumnRows(column)) if is_long else column.values(0, len(column))

    def _max_unused_items(self) -> int:
        return _MIN_HELD_ITEMS

    def _weight(self, held: Any) -> int:
        return super()._weight([] if type(held) is StoredColumn else held)

    def _is_unchanged(self, slot: int) -> bool:
        held: Any = self._lists[slot]
        if type(held) is StoredColumn:
            return held.is_as_stored()
        return same_exactly(held, list(self._make(slot)))
