"""SharedList and SharedDict."""

import itertools
import operator
import os
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from pathlib import Path
from typing import Any, ClassVar, NoReturn, SupportsIndex, TypeVar, overload

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._errors import ArgumentTypeError, InputError
from onecopy._store import saved
from onecopy._store.writing import store_of, writer_of

_Self = TypeVar("_Self", bound="_Shared")
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def read_as_a_list_would(
    read: Callable[[int], _Value], length: int, index: SupportsIndex | slice
) -> _Value | list[_Value]:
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
        """Map a file that `save` wrote. Nothing is loaded until it is read.

        Args:
            path: The file. To replace it while it is open, use `save` or `mv`, not `cp`.
            allow_pickle: Whether the file may hold pickled objects. Loading those can run any code.

        Raises:
            FileError: The file cannot be opened.
            DamagedStoreError: It is truncated or corrupt, or is not a store.
            InputError: It holds the other kind of container, or pickles that were not allowed.
        """
        store = saved.open_saved(os.fsdecode(path), allow_pickle)
        is_of_this_kind = store.root.is_dict if cls._is_dict else store.root.is_list
        if not is_of_this_kind:
            other = "SharedList" if cls._is_dict else "SharedDict"
            raise InputError(f"{os.fsdecode(path)} does not hold a {cls.__name__}. Try {other}.open().")
        return cls._over(store, store.root)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `open` reads on any machine, with this or any later release.

        Args:
            path: The file. An existing one is replaced in one step, so its readers are unharmed.

        Raises:
            FileError: It cannot be written. An existing file is then as it was.
        """
        if self._table.number == self._store.root.number:
            write = saved.copy_of(self._store)
        else:
            write = writer_of(self._rows(), is_dict=self._is_dict)
        saved.save(Path(os.fsdecode(path)), write)

    def _rows(self) -> Iterator[object]:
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

    The records are in a memory-mapped file, so a forked worker copies nothing by reading them. Each read
    makes a fresh object, and editing that changes nothing here. A worker is sent a small handle. Any
    other pickle holds the records, and loads as one copy again.

    Key order, int against float, -0.0, NaN and integers of any size are kept. So are tuples, bytes, sets,
    frozensets, and NumPy's arrays and scalars of numbers, dates or strings. Arrays come back writable. A
    subclass of any of these is pickled, and a tensor is stored without the rest of the memory that it is a
    view of. An object that appears twice in a record comes back as two. Processes that store equal content
    get the same file.

    Args:
        records: Any iterable. A generator's are written as they come. Python's own containers and scalars,
            and NumPy's, are stored natively, and anything else as a pickle.

    Raises:
        InputError: A record cannot be pickled, contains itself, or is larger than 2 GiB.
        FileError: The cache's disk is full.

    Examples:
        >>> rows = onecopy.SharedList({"id": i, "bbox": [i, 2.5]} for i in range(1000))
        >>> rows[7]
        {'id': 7, 'bbox': [7, 2.5]}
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
    def __getitem__(self, index: SupportsIndex | slice) -> _Value | list[_Value]:
        try:
            return self._table.value(index)  # type: ignore[arg-type,no-any-return]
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
    """A read-only dict of which the machine holds one copy, however many processes read it.

    The keys, the values and the hash index are in a memory-mapped file, so a forked worker copies nothing
    by reading them. Each read makes a fresh object, and editing that changes nothing here. A worker is sent a
    small handle. Any other pickle holds the records, and loads as one copy again.

    Args:
        records: A mapping, or pairs of key and value. Keys are strings, numbers, bytes, None or tuples of
            them, and keep their order and type. Values are whatever a `SharedList` takes.

    Raises:
        InputError: A key is of another type, or a value cannot be stored.
        FileError: The cache's disk is full.

    Examples:
        >>> names = onecopy.SharedDict({17: "cat", "x9": "dog"})
        >>> names[17]
        'cat'
    """

    __module__ = "onecopy"
    _is_dict = True

    def __init__(self, records: Mapping[_Key, _Value] | Iterable[tuple[_Key, _Value]] = ()) -> None:
        self._build(records.items() if isinstance(records, Mapping) else dict(records).items())

    @property
    def _order(self) -> Sequence[int]:
        # Not cached_property, whose lock a fork could copy while it is held.
        order: Sequence[int] | None = vars(self).get("_order")
        if order is None:
            order = vars(self)["_order"] = self._find_order()
        return order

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
        """A view of the values, in the order of their keys. Each is made as it is read."""
        return _Values(self)

    def items(self) -> ItemsView[_Key, _Value]:
        """A view of the pairs of key and value. Each is made as it is read."""
        return _Items(self)

    def _rows(self) -> Iterator[tuple[_Key, _Value]]:
        return iter(self.items())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return len(self) == len(other) and all(key in other and other[key] == v for key, v in self.items())


def container_over(store: StoreFile, table: _core.Table) -> SharedList[Any] | SharedDict[Any, Any]:
    return SharedDict._over(store, table) if table.is_dict else SharedList._over(store, table)
