"""Dicts over a stored list, keyed by one field of its records, from the index in the store.

Like a dict that was filled from the list, they go by the keys as they were, whatever is edited later.
"""

import array
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onecopy import _core
from onecopy._store.edits.editable_dict import KEYS_AT_ONCE
from onecopy._store.edits.held_lists import HeldLists
from onecopy._store.edits.rows import EditedRows

# A program that lists the keys this often probably does so for every sample.
_LISTINGS_BEFORE_CACHING = 3


class _ByField:
    """An entry's slot is the row where its key first appears."""

    def __init__(self, rows: EditedRows, field: str) -> None:
        self.rows, self._field = rows, field
        index = _core.field_index(rows.table, field)
        assert index is not None
        self.index = index
        # Not cached_property, whose lock a fork could copy while it is held.
        self._length: int | None = None
        self._listings = 0
        self._integer_keys: Sequence[int] | None = None

    def __len__(self) -> int:
        if self._length is None:
            self._length = self.index.key_count()
        return self._length

    def slot_of(self, key: object) -> int | None:
        return self.index.find_first(key)

    def slots(self) -> Sequence[int]:
        return range(len(self)) if len(self) == len(self.rows.table) else self.index.first_rows().data

    def keys_at(self, slots: Sequence[int]) -> Iterable[Any]:
        return self.rows.stored_fields(slots, self._field)

    def keys_in_parts(self) -> Iterator[Iterable[Any]]:
        if self._integer_keys is not None:
            yield self._integer_keys
            return
        slots = self.slots()
        should_cache = self._listings == _LISTINGS_BEFORE_CACHING - 1
        integers = array.array("q")
        for start in range(0, len(slots), KEYS_AT_ONCE):
            keys = self.rows.stored_fields(slots[start : start + KEYS_AT_ONCE], self._field)
            if should_cache and set(map(type, keys)) == {int}:
                with contextlib.suppress(OverflowError):
                    integers.fromlist(keys)
            yield keys
        self._listings += 1
        if len(integers) == len(slots):
            self._integer_keys = integers

    def rows_at(self, slot: int) -> list[int]:
        # NaN is a key that nothing finds.
        return self.index.find(*self.keys_at([slot])) or [slot]


class LastRows(_ByField):
    """Each key gives the number of the last row that has it."""

    def value_at(self, slot: int) -> Any:
        return slot if len(self) == len(self.rows.table) else self.rows_at(slot)[-1]

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.rows, self._field)


class LastRecords(LastRows):
    """Each key gives the last record that has it."""

    def value_at(self, slot: int) -> Any:
        return self.rows.get(super().value_at(slot))


class Groups(_ByField, HeldLists):
    """Each key gives a real list of the records that have it, or with `column` of that field of theirs."""

    def __init__(self, rows: EditedRows, field: str, column: str | None = None, unique: bool = False) -> None:
        _ByField.__init__(self, rows, field)
        HeldLists.__init__(self, of_records=not column)
        self._column, self._unique = column, unique

    def _make(self, slot: int) -> list[Any]:
        rows = self.rows_at(slot)
        if not self._column:
            return self.rows.get_many(rows)
        values = self.rows.stored_fields(rows, self._column)
        return list(dict.fromkeys(values)) if self._unique else values

    def value_at(self, slot: int) -> Any:
        return self.get(slot)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.rows, self._field, self._column, self._unique), self._pickled_state()
