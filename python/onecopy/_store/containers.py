"""SharedList and SharedDict."""

import functools
import itertools
import operator
import os
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from pathlib import Path
from typing import Any, ClassVar, NoReturn, SupportsIndex, TypeVar, overload

from onecopy import _core
from onecopy._errors import ArgumentTypeError, InputError
from onecopy._store import saved, upkeep
from onecopy._store.folder import cache_folder
from onecopy._store.publish import Write, publish
from onecopy._store.store_file import StoreFile

_Self = TypeVar("_Self", bound="_Shared")
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_remove_leftovers_once = functools.cache(upkeep.remove_leftovers_if_due)


def writer_of(rows: Iterable[object], *, is_dict: bool, indexed: Sequence[str] = ()) -> Write:
    return lambda descriptor, name: _core.write_store(descriptor, name, rows, is_dict, indexed)


def store_of(rows: Iterable[object], *, is_dict: bool = False, indexed: Sequence[str] = ()) -> StoreFile:
    """A store with no source: it is one with any equal store, and goes after its last user."""
    if folder := cache_folder():
        _remove_leftovers_once(folder)
    return publish(folder, writer_of(rows, is_dict=is_dict, indexed=indexed))


def store_in_memory(rows: Iterable[object], *, is_dict: bool) -> StoreFile:
    """In a memory file, which is gone when its processes are, however they end."""
    return publish(None, writer_of(rows, is_dict=is_dict))


def read_as_a_list_would(read: Callable[[int], Any], length: int, index: Any) -> Any:
    """For what a native reader refuses: a slice, an unusual integer, or no index at all."""
    rows = range(length)[index]
    return list(map(read, rows)) if isinstance(rows, range) else read(rows)


class _Shared:
    _is_dict: ClassVar[bool]
    _store: StoreFile
    _table: _core.Table

    def _build(self, rows: Iterable[object]) -> None:
        self._store = store_of(rows, is_dict=self._is_dict)
        self._table = self._store.root

    @classmethod
    def _over(cls: type[_Self], store: StoreFile, table: _core.Table) -> _Self:
        shared = cls.__new__(cls)
        shared._store, shared._table = store, table
        return shared

    @classmethod
    def open(cls: type[_Self], path: str | os.PathLike[str], *, allow_pickle: bool = False) -> _Self:
        """Map a file that `save` wrote. One that holds pickled objects needs `allow_pickle=True`."""
        store = saved.open_saved(os.fsdecode(path), allow_pickle)
        if not (store.root.is_dict if cls._is_dict else store.root.is_list):
            other = "SharedList" if cls._is_dict else "SharedDict"
            raise InputError(f"{os.fsdecode(path)} does not hold a {cls.__name__}. Try {other}.open().")
        return cls._over(store, store.root)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `open` reads on any machine, with this or any later release."""
        if self._table.number == self._store.root.number:
            write = saved.copy_of(self._store)
        else:
            write = writer_of(self._rows(), is_dict=self._is_dict)
        saved.save(Path(os.fsdecode(path)), write)

    def _rows(self) -> Iterator[Any]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "_table": self._table.number}
        state.pop("_order", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _table=state["_store"].root.sibling(state["_table"]))

    def __setitem__(self, key: object, value: object) -> NoReturn:
        self.__delitem__(key)

    def __delitem__(self, key: object) -> NoReturn:
        raise ArgumentTypeError(
            f"a {type(self).__name__} is read-only. Edit the records first, and then share them."
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self._table):,} records, store {self._store.identity[:12]}>"


class SharedList(_Shared, Sequence[_Value]):
    """A read-only list of which the machine holds one copy, however many processes read it.

    Each read makes a fresh object, so editing one changes nothing here. It pickles as a small handle.
    `records` may be a generator: they are written as they come.
    """

    __module__ = "onecopy"
    _is_dict = False

    def __init__(self, records: Iterable[_Value] = ()) -> None:
        self._build(iter(records))

    def __len__(self) -> int:
        return len(self._table)

    @overload
    def __getitem__(self, index: SupportsIndex) -> _Value: ...
    @overload
    def __getitem__(self, index: slice) -> list[_Value]: ...
    def __getitem__(self, index: Any) -> Any:
        try:
            return self._table.value(index)
        except TypeError:
            return read_as_a_list_would(self._table.value, len(self), index)

    def __iter__(self) -> Iterator[_Value]:
        return map(self._table.value, range(len(self)))

    _rows = __iter__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | SharedList):
            return NotImplemented
        return len(self) == len(other) and all(itertools.starmap(operator.eq, zip(self, other, strict=True)))


class _Values(ValuesView[_Value]):
    _mapping: "SharedDict[Any, _Value]"

    def __iter__(self) -> Iterator[_Value]:
        return map(self._mapping._table.value, self._mapping._order)


class _Items(ItemsView[_Key, _Value]):
    _mapping: "SharedDict[_Key, _Value]"

    def __iter__(self) -> Iterator[tuple[_Key, _Value]]:
        return zip(self._mapping, self._mapping.values(), strict=True)


class SharedDict(_Shared, Mapping[_Key, _Value]):
    """A read-only dict, shared as a SharedList is, with its index in the store too.

    Keys are strings, numbers, bytes, None or tuples of them. They keep their order and type.
    """

    __module__ = "onecopy"
    _is_dict = True

    def __init__(self, records: Mapping[_Key, _Value] | Iterable[tuple[_Key, _Value]] = ()) -> None:
        self._build(records.items() if isinstance(records, Mapping) else dict(records).items())

    @property
    def _order(self) -> Sequence[int]:
        # Not cached_property, whose lock a fork could copy while it is held.
        order: Sequence[int] | None = vars(self).get("_order")
        return vars(self).setdefault("_order", self._find_order()) if order is None else order

    def _find_order(self) -> Sequence[int]:
        """The row of each key's value. Where JSON repeats a key, the last value takes the first place."""
        rows = range(len(self._table))
        if not self._table.keys_may_repeat():
            return rows
        # NaN finds nothing, not even itself.
        repeats = ((row, self._table.find(self._table.key(row)) or [row]) for row in rows)
        return [same[-1] for row, same in repeats if same[0] == row]

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, key: _Key) -> _Value:
        if rows := self._table.find(key):
            return self._table.value(rows[-1])  # type: ignore[no-any-return]
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return bool(self._table.find(key))

    def __iter__(self) -> Iterator[_Key]:
        return map(self._table.key, self._order)

    def __reversed__(self) -> Iterator[_Key]:
        return map(self._table.key, reversed(self._order))

    def values(self) -> ValuesView[_Value]:
        return _Values(self)

    def items(self) -> ItemsView[_Key, _Value]:
        return _Items(self)

    def _rows(self) -> Iterator[tuple[_Key, _Value]]:
        return iter(self.items())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return len(self) == len(other) and all(key in other and other[key] == v for key, v in self.items())


def container_over(store: StoreFile, table: _core.Table) -> SharedList[Any] | SharedDict[Any, Any]:
    return SharedDict._over(store, table) if table.is_dict else SharedList._over(store, table)
