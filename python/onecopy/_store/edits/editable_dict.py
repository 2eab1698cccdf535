"""Proxies for a big dict of records, over a store. Like those for lists, they are no real subclasses."""

import collections
import itertools
from collections.abc import (
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    MutableMapping,
    Sequence,
    ValuesView,
)
from typing import Any, Protocol

from onecopy._store.edits.editable_list import Rows
from onecopy._store.edits.held_lists import HeldLists
from onecopy._store.proxy import Proxy, Reduced

KEYS_AT_ONCE = 1024


class Entries(Protocol):
    """The stored entries of a dict. Each has a slot: a row number that identifies it."""

    @property
    def rows(self) -> Rows: ...
    def __len__(self) -> int: ...
    def slot_of(self, key: object) -> int | None: ...
    def slots(self) -> Sequence[int]: ...
    def keys_at(self, slots: Sequence[int]) -> Iterable[Any]: ...
    def keys_in_parts(self) -> Iterator[Iterable[Any]]: ...
    def value_at(self, slot: int) -> Any: ...


class TableEntries:
    """Those of a dict that was stored as such, with no key twice."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    @property
    def rows(self) -> Rows:
        return self._rows

    def __len__(self) -> int:
        return len(self._rows.table)

    def slot_of(self, key: object) -> int | None:
        slots = self._rows.table.find(key)
        if not slots:
            return None
        # A tensor equals its number, but a dict would not find it.
        if type(key) in (int, str) or hash(self._rows.table.key(slots[0])) == hash(key):
            return slots[0]
        return None

    def slots(self) -> Sequence[int]:
        return range(len(self))

    def keys_at(self, slots: Sequence[int]) -> Iterable[Any]:
        return map(self._rows.table.key, slots)

    def keys_in_parts(self) -> Iterator[Iterable[Any]]:
        yield self.keys_at(self.slots())

    def value_at(self, slot: int) -> Any:
        return self._rows.get(slot)


class _Keys(KeysView[Any]):
    _mapping: "EditableDict"

    def __iter__(self) -> Iterator[Any]:
        return iter(self._mapping)

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self._mapping)


class _Values(ValuesView[Any]):
    _mapping: "EditableDict"

    def __iter__(self) -> Iterator[Any]:
        return self._mapping._values()

    def __reversed__(self) -> Iterator[Any]:
        return map(self._mapping.__getitem__, reversed(self._mapping))


class _Items(ItemsView[Any, Any]):
    _mapping: "EditableDict"

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._mapping, self._mapping._values(), strict=False)

    def __reversed__(self) -> Iterator[tuple[Any, Any]]:
        return ((key, self._mapping[key]) for key in reversed(self._mapping))

    def __contains__(self, item: Any) -> bool:
        return (
            type(item) is tuple and len(item) == 2 and item[0] in self._mapping and super().__contains__(item)
        )


class EditableDict(Proxy, MutableMapping[Any, Any]):
    _real_type: type = dict

    def __new__(cls, /, *arguments: Any, **members: Any) -> Any:
        """`type(x)(items)`, the usual way to rebuild a container, gives a real one."""
        is_ours = len(arguments) == 1 and hasattr(type(arguments[0]), "slot_of")
        return super().__new__(cls) if is_ours else cls._real_type(*arguments, **members)

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._assigned: dict[int, Any] = {}
        self._deleted: set[int] = set()
        self._added: dict[Any, Any] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._real_type

    @classmethod
    def fromkeys(cls, keys: Iterable[object], value: object = None, /) -> Any:
        return cls._real_type.fromkeys(keys, value)  # type: ignore[attr-defined]

    def backing_rows(self) -> Rows:
        return self._entries.rows

    @property
    def is_hook_made(self) -> bool:
        return self._entries.rows.is_hook_made

    def stored_entries(self) -> Entries | None:
        """None once any of them was replaced or deleted."""
        return None if self._assigned or self._deleted else self._entries

    def has_additions(self) -> bool:
        return bool(self._added)

    def has_edits(self) -> bool:
        """Whether an entry was replaced, deleted or added, or a list among the values was changed.

        The empty lists that reading a defaultdict adds do not count.
        """
        if self._assigned or self._deleted or any(value != [] for value in self._added.values()):
            return True
        return isinstance(self._entries, HeldLists) and self._entries.has_edits()

    def _slot(self, key: object) -> int | None:
        slot = self._entries.slot_of(key)
        return None if slot in self._deleted else slot

    def _keys(self, slots: Sequence[int]) -> Iterator[Any]:
        for start in range(0, len(slots), KEYS_AT_ONCE):
            part = slots[start : start + KEYS_AT_ONCE]
            yield from self._entries.keys_at([slot for slot in part if slot not in self._deleted])

    def __len__(self) -> int:
        return len(self._entries) - len(self._deleted) + len(self._added)

    def __contains__(self, key: object) -> bool:
        return self._slot(key) is not None or key in self._added

    def __getitem__(self, key: object) -> Any:
        if (slot := self._entries.slot_of(key)) is None or slot in self._deleted:
            return self._added[key]
        return self._assigned[slot] if slot in self._assigned else self._entries.value_at(slot)

    def __setitem__(self, key: object, value: object) -> None:
        if (slot := self._slot(key)) is None:
            self._added[key] = value
        else:
            self._assigned[slot] = value

    def __delitem__(self, key: object) -> None:
        if (slot := self._slot(key)) is None:
            del self._added[key]
        else:
            self._deleted.add(slot)
            self._assigned.pop(slot, None)

    def __iter__(self) -> Iterator[Any]:
        parts = [self._keys(self._entries.slots())] if self._deleted else self._entries.keys_in_parts()
        return itertools.chain.from_iterable(itertools.chain(parts, [self._added]))

    def _values(self) -> Iterator[Any]:
        for slot in self._entries.slots():
            if slot not in self._deleted:
                yield self._assigned[slot] if slot in self._assigned else self._entries.value_at(slot)
        yield from self._added.values()

    def keys(self) -> KeysView[Any]:
        return _Keys(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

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
        duplicate = type(self)(self._entries)
        duplicate._assigned = self._assigned.copy()
        duplicate._deleted = self._deleted.copy()
        duplicate._added = self._added.copy()
        return duplicate

    __copy__ = copy

    def reduce_to_data(self) -> Reduced:
        return dict, (), None, None, iter(self.items())

    def reduce_to_handle(self) -> Reduced:
        is_edited = self._assigned or self._deleted or self._added
        state = vars(self) if is_edited else None
        return type(self), (self._entries,), state

    def __repr__(self) -> str:
        return repr(dict(self))


class EditableListDict(EditableDict):
    """A defaultdict(list): only indexing inserts a missing key."""

    _real_type = collections.defaultdict
    default_factory = list

    def __init__(self, entries: Entries) -> None:
        super().__init__(entries)
        self._added = collections.defaultdict(list)

    def reduce_to_data(self) -> Reduced:
        return collections.defaultdict, (self.default_factory,), None, None, iter(self.items())

    def get(self, key: object, default: object = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: object, default: object = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: object, *default: object) -> Any:
        return super().pop(key) if key in self else self._added.pop(key, *default)
