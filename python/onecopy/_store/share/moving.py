"""onecopy.share.

A container of records moves into a store, and whatever else lists those same records (an index by id, a
subset) becomes a store of row numbers. A record that anything else refers to stays the very same object.
"""

import functools
import gc
import logging
import pickle
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from onecopy import _core
from onecopy._errors import ArgumentTypeError
from onecopy._os.memory import private_memory
from onecopy._sizes import format_size
from onecopy._store import edits
from onecopy._store.edits import EditedRows, GroupedRowView, HeldLists, RowView, values_of
from onecopy._store.plain import measure_plain
from onecopy._store.share.discovery import Candidate, discover
from onecopy._terminal import printable

_Dataset = TypeVar("_Dataset")
_MIN_SIZE = 1 << 20
_REFERRED_TO = "something else refers to it"


class _LeftAlone(NamedTuple):
    why: str


class _SourceTable(NamedTuple):
    """A table whose records other containers may list."""

    rows: EditedRows
    row_by_id: dict[int, int]  # of each record that it holds

    def row_numbers(self, container: Any, in_lists: bool) -> Iterator[int | list[int]]:
        """Raises KeyError at a record that is not this table's."""
        for value in values_of(container):
            if in_lists:
                yield [self.row_by_id[id(record)] for record in value]
            else:
                yield self.row_by_id[id(value)]


class _Move:
    def __init__(self, tables: list[EditedRows | HeldLists], by_hook: bool) -> None:
        self._proxy = functools.partial(edits.proxy_like, by_hook=by_hook)
        self._lists = [table for table in tables if isinstance(table, HeldLists)]
        self._sources: list[_SourceTable] = []
        for table in tables:
            if isinstance(table, EditedRows):
                self._add_source(table)
        self.messages: list[str] = []
        self.moved = 0

    def _add_source(self, rows: EditedRows) -> None:
        self._sources.append(_SourceTable(rows, rows.held_rows_by_id()))

    def _table_with(self, record: object) -> _SourceTable | None:
        return next((source for source in self._sources if id(record) in source.row_by_id), None)

    def _source_of(self, container: Any) -> tuple[_SourceTable | None, bool]:
        """The table that has this container's first record, and whether the records come in lists."""
        first = next((value for value in values_of(container) if type(value) is not list or value), None)
        source = self._table_with(first)
        if source is None and type(first) is list:
            return self._table_with(first[0]), True
        return source, False

    def _row_view(self, container: Any, source: _SourceTable, in_lists: bool) -> object:
        left_alone = _LeftAlone("it is more than a listing of another container's records")
        if in_lists and any(type(value) is not list for value in values_of(container)):
            return left_alone
        if type(container) is not list and measure_plain(list(container)) is None:  # its keys
            return left_alone
        try:
            store = edits.store_like(container, source.row_numbers(container, in_lists))
        except KeyError:  # it has records of its own too
            return left_alone
        if store is None:
            return left_alone
        if not in_lists:
            return self._proxy(container, RowView(store, source.rows))
        lists = GroupedRowView(store, source.rows)
        lists.hold(dict(enumerate(values_of(container))))
        self._lists.append(lists)
        return self._proxy(container, lists)

    def _stored(self, container: Any, has_shared_parts: bool) -> object:
        store = edits.store_like(container, values_of(container))
        if store is None:
            return _LeftAlone("its keys cannot be stored")
        rows = EditedRows(store)
        if has_shared_parts:
            rows.hold(dict(enumerate(values_of(container))))
            self._add_source(rows)
        return self._proxy(container, rows)

    def _container(self, candidate: Candidate) -> object:
        if len(candidate.value) < edits.MIN_RECORDS:
            return None
        source, in_lists = self._source_of(candidate.value)
        if source is not None:
            if candidate.is_referred_to_elsewhere():
                return _LeftAlone(_REFERRED_TO)
            return self._row_view(candidate.value, source, in_lists)
        measure = measure_plain(candidate.value)
        if measure is None:
            return _LeftAlone("it has objects that are not plain data, or has one twice")
        if measure.size < _MIN_SIZE:
            return None
        if measure.objects > edits.MAX_OBJECTS_IN_A_RECORD * len(candidate.value):
            return _LeftAlone("its records are too large to make at each read")
        if candidate.is_referred_to_elsewhere():
            return _LeftAlone(_REFERRED_TO)
        return self._stored(candidate.value, has_shared_parts=bool(measure.shared))

    def _array(self, candidate: Candidate) -> object:
        if candidate.value.nbytes < _MIN_SIZE:
            return None
        if candidate.value.nbytes > edits.MAX_ARRAY_BYTES:
            return _LeftAlone("it is larger than the limit of 2 GiB")
        if candidate.is_referred_to_elsewhere():
            return _LeftAlone(_REFERRED_TO)
        return edits.mapped_like(candidate.value)

    def take(self, candidate: Candidate) -> None:
        is_array = type(candidate.value) is np.ndarray
        # What takes its place; or why nothing does; or None if it is too small to mention.
        result: Any = self._array(candidate) if is_array else self._container(candidate)
        if type(result) is _LeftAlone:
            self.messages.append(f"left {candidate.path} alone: {result.why}")
        elif result is not None:
            amount = format_size(result.nbytes) if is_array else f"{len(result):,} items"
            self.messages.append(f"moved {candidate.path} ({amount})")
            self.moved += 1
            candidate.replace(result)

    def release(self) -> None:
        for lists in self._lists:
            lists.release()
        while self._sources:
            self._sources.pop().rows.release()


def _order(candidate: Candidate) -> tuple[bool, int]:
    """The longest list of a family of records is the one most likely to have them all."""
    kind = type(candidate.value)
    length = 0 if kind is np.ndarray else len(candidate.value)
    return kind is not list, -length


def reallocate(candidates: list[Candidate]) -> None:
    """Python returns memory in whole arenas, and one number that was parsed with the records would
    keep its arena. So what stays is freed too, and made again side by side."""
    emptied = []
    try:
        for candidate in candidates:
            measure = measure_plain(candidate.value) if candidate.value is not None else None
            if measure and not measure.shared and not candidate.is_referred_to_elsewhere():
                emptied.append((candidate.value, pickle.dumps(candidate.value, 4)))
                candidate.value.clear()
        gc.collect()
    finally:
        for container, content in emptied:
            refill = container.extend if type(container) is list else container.update
            refill(pickle.loads(content))


class Report(NamedTuple):
    moved: int  # containers and arrays
    saved: int  # bytes of this process's own
    messages: list[str]  # one on each big thing


def move_into_stores(dataset: object, *, by_hook: bool = True) -> Report:
    before = private_memory()
    candidates, tables = discover(dataset)
    move = _Move(tables, by_hook)
    for candidate in sorted(candidates, key=_order):
        move.take(candidate)
    move.release()
    if move.moved:
        reallocate(candidates)
        _core.return_freed_memory()
    return Report(move.moved, max(0, before - private_memory()), move.messages)


def share(dataset: _Dataset) -> _Dataset:
    """Move the big lists, dicts and NumPy arrays inside a dataset into memory that processes share.

    Workers then copy nothing by reading them, and ranks that share equal data have one copy between them.
    A list or dict is replaced by a proxy, which can be read and edited as before and passes `isinstance`.
    C code that needs the real type refuses a proxy: give it `list(x)` or `dict(x)`.

    What moved, and why anything big did not, goes to the logger "onecopy" at level INFO, or to standard
    error where logging is not set up. Anything under 1 MiB stays, as does a container that something
    outside the dataset refers to.

    If two containers in the dataset hold the same records, as in a real `COCO` or `NuScenes` object, their
    proxies return the same objects. The memory that is freed goes back to the system.

    Args:
        dataset: Any object that keeps its records in attributes, at any depth. It is changed in place.

    Returns:
        The same object.

    Raises:
        ArgumentTypeError: `dataset` is itself a list, dict or tuple. Use `SharedList` or `SharedDict`.
        FileError: The cache's disk is full.

    Examples:
        >>> dataset = onecopy.share(MyDataset("train.json"))
    """
    if type(dataset) in (list, dict, tuple):
        raise ArgumentTypeError(
            f"share changes a dataset in place, which a {type(dataset).__name__} cannot be. Pass the object "
            "that holds it, or use SharedList or SharedDict."
        )
    moved, saved, messages = move_into_stores(dataset, by_hook=False)
    if moved:
        messages.append(f"this process has {format_size(saved)} less of its own")
    else:
        messages.append("found nothing to move")
    logger = logging.getLogger("onecopy")
    for message in map(printable, messages):
        if logger.hasHandlers():
            logger.info("%s", message)
        else:
            print(f"onecopy: {message}", file=sys.stderr)
    return dataset
