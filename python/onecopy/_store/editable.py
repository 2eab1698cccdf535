"""Stand-ins for a big list or dict of records, over a store.

They are no subclasses of list and dict, whose own empty storage C code would read. They only answer
isinstance() as those, so whatever needs the real thing fails aloud and never sees them empty.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any

from onecopy._store.edits import EditedRows


def _on_real_list(name: str) -> Any:
    def method(self: "EditableList", *arguments: Any, **options: Any) -> Any:
        return getattr(self._make_real(), name)(*arguments, **options)

    return method


def _on_copy(operation: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: operation(list(self), list(other) if type(other) is EditableList else other)


class EditableList(MutableSequence[Any]):
    """Changing the length or the order turns it into a real list inside, with that list's memory."""

    def __init__(self, rows: EditedRows) -> None:
        self._rows = rows
        self._assigned: dict[int, Any] = {}
        self._real: list[Any] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def _make_real(self) -> list[Any]:
        if self._real is None:
            self._real, self._assigned = list(self), {}
        return self._real

    def _row(self, index: Any) -> int:
        row, length = operator.index(index), len(self._rows.table)
        if not -length <= row < length:
            raise IndexError("list index out of range")
        return row % length

    def __len__(self) -> int:
        return len(self._rows.table if self._real is None else self._real)

    def __getitem__(self, index: Any) -> Any:
        if self._real is not None:
            return self._real[index]
        if type(index) is slice:
            return [self[row] for row in range(len(self))[index]]
        row = self._row(index)
        return self._assigned[row] if row in self._assigned else self._rows.get(row)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._real is not None or type(index) is slice:
            self._make_real()[index] = value
        else:
            self._assigned[self._row(index)] = value

    __delitem__ = _on_real_list("__delitem__")
    insert = _on_real_list("insert")
    sort = _on_real_list("sort")
    __add__ = _on_copy(operator.add)
    __radd__ = _on_copy(lambda own, other: other + own)
    __mul__ = __rmul__ = _on_copy(operator.mul)
    __eq__ = _on_copy(operator.eq)
    __lt__ = _on_copy(operator.lt)
    __le__ = _on_copy(operator.le)
    __gt__ = _on_copy(operator.gt)
    __ge__ = _on_copy(operator.ge)

    def __imul__(self, count: int) -> "EditableList":  # type: ignore[misc]
        self._make_real().__imul__(count)
        return self

    def copy(self) -> "EditableList":
        twin = EditableList(self._rows)
        twin._assigned, twin._real = dict(self._assigned), None if self._real is None else list(self._real)
        return twin

    __copy__ = copy

    def __reduce__(self) -> tuple[object, ...]:
        return EditableList, (self._rows,), vars(self)

    def __repr__(self) -> str:
        return repr(list(self))


class EditableDict(MutableMapping[Any, Any]):
    def __init__(self, rows: EditedRows) -> None:
        self._rows = rows
        self._assigned: dict[int, Any] = {}
        self._deleted: set[int] = set()
        self._added: dict[Any, Any] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return dict

    def _row(self, key: object) -> int | None:
        rows = self._rows.table.find(key)
        return rows[0] if rows and rows[0] not in self._deleted else None

    def _keys(self, rows: Iterable[int]) -> Iterator[Any]:
        return (self._rows.table.key(row) for row in rows if row not in self._deleted)

    def __len__(self) -> int:
        return len(self._rows.table) - len(self._deleted) + len(self._added)

    def __contains__(self, key: object) -> bool:
        return self._row(key) is not None or key in self._added

    def __getitem__(self, key: Any) -> Any:
        if (row := self._row(key)) is None:
            return self._added[key]
        return self._assigned[row] if row in self._assigned else self._rows.get(row)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (row := self._row(key)) is None:
            self._added[key] = value
        else:
            self._assigned[row] = value

    def __delitem__(self, key: Any) -> None:
        if (row := self._row(key)) is None:
            del self._added[key]
        else:
            self._deleted.add(row)
            self._assigned.pop(row, None)

    def __iter__(self) -> Iterator[Any]:
        yield from self._keys(range(len(self._rows.table)))
        yield from self._added

    def __reversed__(self) -> Iterator[Any]:
        yield from reversed(self._added)
        yield from self._keys(reversed(range(len(self._rows.table))))

    def popitem(self) -> tuple[Any, Any]:
        for key in reversed(self):
            return key, self.pop(key)
        raise KeyError("popitem(): dictionary is empty")

    def clear(self) -> None:
        self._assigned, self._deleted, self._added = {}, set(range(len(self._rows.table))), {}

    def __or__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**other, **self}

    def __ior__(self, other: Mapping[Any, Any]) -> "EditableDict":
        self.update(other)
        return self

    def copy(self) -> "EditableDict":
        twin = EditableDict(self._rows)
        twin._assigned, twin._deleted, twin._added = (
            dict(self._assigned),
            set(self._deleted),
            dict(self._added),
        )
        return twin

    __copy__ = copy

    def __reduce__(self) -> tuple[object, ...]:
        return EditableDict, (self._rows,), vars(self)

    def __repr__(self) -> str:
        return repr(dict(self))
