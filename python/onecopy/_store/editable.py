"""Stand-ins for a big list or dict of records, over a store.

They are no subclasses of list and dict, whose own empty storage C code would read. They only answer
isinstance() as those, so whatever needs the real thing fails aloud and never sees them empty.
"""

import collections
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, Protocol

from onecopy import _core
from onecopy._store.edits import EditedRows


class Rows(Protocol):
    """A table, and the object that each of its rows stands for."""

    table: _core.Table

    def get(self, row: int, /) -> Any: ...


def _on_real_list(name: str) -> Any:
    def method(self: "EditableList", *arguments: Any, **options: Any) -> Any:
        return getattr(self._make_real(), name)(*arguments, **options)

    return method


def _on_copy(operation: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: operation(list(self), list(other) if type(other) is EditableList else other)


class EditableList(MutableSequence[Any]):
    """Changing the length or the order turns it into a real list inside, with that list's memory."""

    def __init__(self, rows: Rows) -> None:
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

    def __iter__(self) -> Iterator[Any]:
        row, count, get = 0, len(self._rows.table), self._rows.get
        while self._real is None and row < count:
            yield self._assigned[row] if row in self._assigned else get(row)
            row += 1
        if self._real is not None:  # perhaps only since the loop began
            yield from itertools.islice(self._real, row, None)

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
        return EditableList, (self._rows,), vars(self) if self._assigned or self._real is not None else None

    def __repr__(self) -> str:
        return repr(list(self))


def stored_rows(records: object) -> EditedRows | None:
    """None unless `records` is a stand-in that is still the table's rows, in their order."""
    if type(records) is EditableList and records._real is None and not records._assigned:
        return records._rows if type(records._rows) is EditedRows else None
    return None


class Entries(Protocol):
    """The stored entries of a dict. Each has a slot: a row number that stands for it."""

    def __len__(self) -> int: ...
    def slot_of(self, key: object) -> int | None: ...
    def slots(self) -> Sequence[int]: ...
    def keys_at(self, slots: Sequence[int]) -> Iterable[Any]: ...
    def value_at(self, slot: int) -> Any: ...


class TableEntries:
    """Those of a dict that was stored as such, with no key twice."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows.table)

    def slot_of(self, key: object) -> int | None:
        slot = next(iter(self._rows.table.find(key)), None)
        # A tensor equals its number, but a dict would not find it.
        is_sure = slot is None or type(key) in (int, str)
        return slot if is_sure or hash(self._rows.table.key(slot or 0)) == hash(key) else None

    def slots(self) -> Sequence[int]:
        return range(len(self))

    def keys_at(self, slots: Sequence[int]) -> Iterable[Any]:
        return map(self._rows.table.key, slots)

    def value_at(self, slot: int) -> Any:
        return self._rows.get(slot)


class EditableDict(MutableMapping[Any, Any]):
    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._assigned: dict[int, Any] = {}
        self._deleted: set[int] = set()
        self._added: dict[Any, Any] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return dict

    def stored_entries(self) -> Entries | None:
        """None once any of them was replaced or deleted."""
        return None if self._assigned or self._deleted else self._entries

    def has_additions(self) -> bool:
        return bool(self._added)

    def _slot(self, key: object) -> int | None:
        slot = self._entries.slot_of(key)
        return None if slot in self._deleted else slot

    def _keys(self, slots: Sequence[int]) -> Iterator[Any]:
        for start in range(0, len(slots), 1024):
            yield from self._entries.keys_at(
                [s for s in slots[start : start + 1024] if s not in self._deleted]
            )

    def __len__(self) -> int:
        return len(self._entries) - len(self._deleted) + len(self._added)

    def __contains__(self, key: object) -> bool:
        return self._slot(key) is not None or key in self._added

    def __getitem__(self, key: Any) -> Any:
        if (slot := self._slot(key)) is None:
            return self._added[key]
        return self._assigned[slot] if slot in self._assigned else self._entries.value_at(slot)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (slot := self._slot(key)) is None:
            self._added[key] = value
        else:
            self._assigned[slot] = value

    def __delitem__(self, key: Any) -> None:
        if (slot := self._slot(key)) is None:
            del self._added[key]
        else:
            self._deleted.add(slot)
            self._assigned.pop(slot, None)

    def __iter__(self) -> Iterator[Any]:
        yield from self._keys(self._entries.slots())
        yield from self._added

    def __reversed__(self) -> Iterator[Any]:
        yield from reversed(self._added)
        yield from self._keys(self._entries.slots()[::-1])

    def popitem(self) -> tuple[Any, Any]:
        for key in reversed(self):
            return key, self.pop(key)
        raise KeyError("popitem(): dictionary is empty")

    def clear(self) -> None:
        self._assigned, self._deleted = {}, set(self._entries.slots())
        self._added.clear()

    def __or__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**other, **self}

    def __ior__(self, other: Mapping[Any, Any]) -> "EditableDict":
        self.update(other)
        return self

    def copy(self) -> "EditableDict":
        twin = type(self)(self._entries)
        twin._assigned, twin._deleted, twin._added = (
            self._assigned.copy(),
            self._deleted.copy(),
            self._added.copy(),
        )
        return twin

    __copy__ = copy

    def __reduce__(self) -> tuple[object, ...]:
        is_edited = self._assigned or self._deleted or self._added
        return type(self), (self._entries,), vars(self) if is_edited else None

    def __repr__(self) -> str:
        return repr(dict(self))


class EditableListDict(EditableDict):
    """A defaultdict(list): only indexing inserts a missing key."""

    default_factory = list

    def __init__(self, entries: Entries) -> None:
        super().__init__(entries)
        self._added = collections.defaultdict(list)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return collections.defaultdict

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, *default: Any) -> Any:
        return super().pop(key) if key in self else self._added.pop(key, *default)
