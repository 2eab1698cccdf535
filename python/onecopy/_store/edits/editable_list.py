"""Proxies for a big list of records, over a store.

They are no subclasses of list, whose own empty storage C code would read. They only answer
isinstance() as that, so whatever needs the real thing raises an error and never sees them empty.
"""

import itertools
import operator
from collections.abc import Callable, Iterator, MutableSequence
from typing import Any, Protocol, SupportsIndex, runtime_checkable

from onecopy import _core
from onecopy._store.edits.rows import EditedRows
from onecopy._store.proxy import Proxy, Reduced


@runtime_checkable
class Rows(Protocol):
    """A table, and the object for each of its rows."""

    table: _core.Table
    is_hook_made: bool

    def get(self, row: int, /) -> Any: ...


def _on_real_list(name: str) -> Any:
    def method(self: "EditableList", *arguments: object, **options: object) -> Any:
        return getattr(self._make_real(), name)(*arguments, **options)

    return method


def _on_copy(operation: Callable[[Any, Any], Any]) -> Any:
    def method(self: "EditableList", other: object) -> Any:
        return operation(list(self), list(other) if isinstance(other, EditableList) else other)

    return method


class EditableList(Proxy, MutableSequence[Any]):
    """Changing the length or the order turns it into a real list inside, with that list's memory."""

    def __new__(cls, *arguments: Any) -> Any:
        """`type(x)(items)`, the usual way to rebuild a container, gives a real list."""
        is_ours = len(arguments) == 1 and isinstance(arguments[0], Rows)
        return super().__new__(cls) if is_ours else list(*arguments)

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._assigned: dict[int, Any] = {}
        self._real: list[Any] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def backing_rows(self) -> Rows:
        return self._rows

    @property
    def is_hook_made(self) -> bool:
        return self._rows.is_hook_made

    def _make_real(self) -> list[Any]:
        if self._real is None:
            self._real, self._assigned = list(self), {}
        return self._real

    def _row(self, index: SupportsIndex) -> int:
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
        duplicate = EditableList(self._rows)
        duplicate._assigned = dict(self._assigned)
        if self._real is not None:
            duplicate._real = list(self._real)
        return duplicate

    __copy__ = copy

    def reduce_to_data(self) -> Reduced:
        return list, (), None, iter(self)

    def reduce_to_handle(self) -> Reduced:
        is_edited = self._assigned or self._real is not None
        state = vars(self) if is_edited else None
        return EditableList, (self._rows,), state

    def __repr__(self) -> str:
        return repr(list(self))


def stored_rows(records: object) -> EditedRows | None:
    """None unless `records` is a proxy that is still the table's rows, in their order."""
    if type(records) is EditableList and records._real is None and not records._assigned:
        return records._rows if type(records._rows) is EditedRows else None
    return None
