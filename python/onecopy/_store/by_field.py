"""Dicts over a stored list, keyed by one field of its records, from the index in the store.

Like a dict that was filled from the list, they go by the keys as they were, whatever is edited later.
"""

import functools
import operator
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from onecopy import _core
from onecopy._store.edits import EditedRows
from onecopy._store.plain import same_exactly

_MIN_HELD_ITEMS = 256


class _ByField:
    """An entry's slot is the row where its key first appears."""

    def __init__(self, rows: EditedRows, field: str) -> None:
        index = _core.field_index(rows.table, field)
        assert index is not None
        self.rows, self.index, self._field = rows, index, field

    @functools.cached_property
    def _length(self) -> int:
        return self.index.key_count()

    def __len__(self) -> int:
        return self._length

    def slot_of(self, key: object) -> int | None:
        return self.index.find_first(key)

    def slots(self) -> Sequence[int]:
        return range(len(self)) if len(self) == len(self.rows.table) else self.index.first_rows().data

    def keys_at(self, slots: Sequence[int]) -> Iterable[Any]:
        return self.rows.stored_fields(slots, self._field)

    def _rows_at(self, slot: int) -> list[int]:
        # NaN is a key that nothing finds.
        return self.index.find(*self.keys_at([slot])) or [slot]


class LastRecords(_ByField):
    """Each key gives the last record that has it."""

    def value_at(self, slot: int) -> Any:
        return self.rows.get(slot if len(self) == len(self.rows.table) else self._rows_at(slot)[-1])

    def __reduce__(self) -> tuple[object, ...]:
        return LastRecords, (self.rows, self._field)


class Groups(_ByField):
    """Each key gives a real list of the records that have it, or with `column` of that field of theirs.

    The lists are held as records are, until nobody has them; those that were edited stay.
    """

    def __init__(self, rows: EditedRows, field: str, column: str | None = None) -> None:
        super().__init__(rows, field)
        self._column = column
        self._lists: dict[int, list[Any]] = {}
        self._items = 0
        self._sweep_at = _MIN_HELD_ITEMS
        self._lock = threading.RLock()

    def _make(self, slot: int) -> list[Any]:
        rows = self._rows_at(slot)
        return self.rows.stored_fields(rows, self._column) if self._column else self.rows.get_many(rows)

    def _is_unchanged(self, slot: int) -> bool:
        held, fresh = self._lists[slot], self._make(slot)
        if self._column:
            return same_exactly(held, fresh)
        return len(held) == len(fresh) and all(map(operator.is_, held, fresh))

    def _sweep(self) -> None:
        for slot in _core.sole_keys(self._lists):
            if self._is_unchanged(slot):
                del self._lists[slot]
        self._items = sum(len(held) + 1 for held in self._lists.values())
        self._sweep_at = max(_MIN_HELD_ITEMS, 2 * self._items)

    def value_at(self, slot: int) -> Any:
        with self._lock:
            if (held := self._lists.get(slot)) is None:
                if self._items >= self._sweep_at:
                    self._sweep()
                held = self._lists[slot] = self._make(slot)
                self._items += len(held)
            return held

    def is_held(self, slot: int) -> bool:
        return slot in self._lists

    def __reduce__(self) -> tuple[object, ...]:
        with self._lock:
            self._sweep()
            return Groups, (self.rows, self._field, self._column), {"_lists": dict(self._lists)}
