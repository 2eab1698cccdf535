"""Containers whose records are those of another table: their own store has only row numbers."""

from typing import Any

from onecopy._cache import StoreFile
from onecopy._store.edits.held_lists import HeldLists
from onecopy._store.edits.rows import EditedRows


class RowView:
    """Each of its rows is the record of `source` with that number."""

    is_hook_made = False

    def __init__(self, numbers: StoreFile, source: EditedRows) -> None:
        self._numbers, self._source = numbers, source
        self.table = numbers.root

    def get(self, row: int) -> Any:
        return self._source.get(self.table.value(row))

    def __reduce__(self) -> tuple[object, ...]:
        return RowView, (self._numbers, self._source), {"is_hook_made": self.is_hook_made}


class GroupedRowView(HeldLists):
    """Each of its rows is a real list of the records of `source` with those numbers."""

    is_hook_made = False

    def __init__(self, numbers: StoreFile, source: EditedRows) -> None:
        super().__init__(of_records=True)
        self._numbers, self._source = numbers, source
        self.table = numbers.root

    def _make(self, slot: int) -> list[Any]:
        return self._source.get_many(self.table.value(slot))

    def __reduce__(self) -> tuple[object, ...]:
        state = {**(self._pickled_state() or {}), "is_hook_made": self.is_hook_made}
        return GroupedRowView, (self._numbers, self._source), state
