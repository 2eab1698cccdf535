"""Answers queries from the store where the containers are untouched, and from the containers if not."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from onecopy._store.edits import EditableDict, EditableListDict, EditedRows, Groups, LastRecords, stored_rows


class Selection:
    """Some records, to be filtered and read by field: row numbers of `rows`, or else the records."""

    def __init__(self, items: Sequence[Any], rows: EditedRows | None = None) -> None:
        self._items, self._rows = items, rows

    def field(self, name: str) -> list[Any]:
        if self._rows:
            return self._rows.fields(self._items, name)
        return [record[name] for record in self._items]

    def where(self, name: str, test: Callable[[Any], Any]) -> "Selection":
        return Selection(list(itertools.compress(self._items, map(test, self.field(name)))), self._rows)


def select_all(records: Any) -> Selection:
    rows = stored_rows(records)
    return Selection(range(len(records)), rows) if rows else Selection(records)


def select_groups(groups: Any, keys: Iterable[Any], *, inserts: bool) -> Selection:
    """The records of each key in turn. With `inserts`, a missing key is indexed as in a defaultdict."""
    keys = list(keys)
    entries = groups.stored_entries() if type(groups) is EditableListDict else None
    if type(entries) is Groups:
        found: list[int] = []
        for key in keys:
            rows = entries.index.find(key)
            if rows and entries.is_held(rows[0]):
                break  # that list was handed out, and may have been edited
            if not rows and (inserts or key in groups) and groups[key]:
                break  # the program has added that list
            found += rows
        else:
            return Selection(found, entries.rows)
    return Selection([record for key in keys if inserts or key in groups for record in groups[key]])


def load(by_id: Any, keys: Iterable[Any]) -> list[Any]:
    entries = by_id.stored_entries() if type(by_id) is EditableDict else None
    if type(entries) is LastRecords and not by_id.has_additions():
        return entries.rows.get_many(entries.index.find_last(keys))
    return [by_id[key] for key in keys]
