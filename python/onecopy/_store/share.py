"""onecopy.share.

A container of records moves into a store, and whatever else lists those same records (an index by id, a
subset) becomes a store of row numbers. A record that anything else refers to stays the very same object.
"""

import functools
import gc
import logging
import pickle
import sys
from typing import Any, NamedTuple, TypeVar

import numpy as np

from onecopy import _core
from onecopy._errors import ArgumentTypeError
from onecopy._os.memory import private_memory
from onecopy._progress import printable
from onecopy._sizes import format_size
from onecopy._store import stand_ins
from onecopy._store.edits import EditedRows
from onecopy._store.findings import Finding, find
from onecopy._store.held_lists import HeldLists
from onecopy._store.picked import PickedLists, PickedRecords
from onecopy._store.plain import take_census
from onecopy._store.stand_ins import values_of

_Dataset = TypeVar("_Dataset")
_MIN_SIZE = 1 << 20
_REFERRED_TO = "something else refers to it"


class _Move:
    def __init__(self, tables: list[EditedRows | HeldLists], by_hook: bool) -> None:
        self._stand_in = functools.partial(stand_ins.stand_in_like, by_hook=by_hook)
        self._lists = [table for table in tables if isinstance(table, HeldLists)]
        self._sources: list[tuple[EditedRows, dict[int, int]]] = []  # with each held record's row, by id
        for table in tables:
            if isinstance(table, EditedRows):
                self._add_source(table)
        self.notes: list[str] = []
        self.moved = 0

    def _add_source(self, rows: EditedRows) -> None:
        self._sources.append((rows, rows.held_rows_by_id()))

    def _source_of(self, container: Any) -> tuple[EditedRows, dict[int, int], bool] | None:
        """The table that has this container's first record, and whether the records come in lists."""
        first = next((value for value in values_of(container) if type(value) is not list or value), None)
        for in_lists, record in [(False, first), *([(True, first[0])] if type(first) is list else [])]:
            for rows, numbers in self._sources:
                if id(record) in numbers:
                    return rows, numbers, in_lists
        return None

    def _picked(self, container: Any, source: EditedRows, numbers: dict[int, int], in_lists: bool) -> Any:
        values = values_of(container)
        if in_lists and any(type(value) is not list for value in values):
            return None
        if type(container) is not list and take_census(list(container)) is None:  # its keys
            return None
        rows = ([numbers[id(r)] for r in value] if in_lists else numbers[id(value)] for value in values)
        try:
            store = stand_ins.store_like(container, rows)
        except KeyError:  # it has records of its own too
            return None
        if store is None or not in_lists:
            return store and self._stand_in(container, PickedRecords(store, source))
        self._lists.append(lists := PickedLists(store, source))
        lists.hold(dict(enumerate(values)))
        return self._stand_in(container, lists)

    def _stored(self, container: Any, has_shared_parts: bool) -> Any:
        store = stand_ins.store_like(container, values_of(container))
        if store is None:
            return None
        rows = EditedRows(store)
        if has_shared_parts:
            rows.hold(dict(enumerate(values_of(container))))
            self._add_source(rows)
        return self._stand_in(container, rows)

    def _container(self, finding: Finding) -> Any:
        """A stand-in; or why there is none; or None if it is not worth a word."""
        if len(finding.value) < stand_ins.MIN_RECORDS:
            return None
        source = self._source_of(finding.value)
        if source is None:
            census = take_census(finding.value)
            if census is None:
                return "it has objects that are not plain data, or has one twice"
            if census.size < _MIN_SIZE:
                return None
            if census.objects > stand_ins.MAX_OBJECTS_IN_A_RECORD * len(finding.value):
                return "its records are too large to make at each read"
        if finding.is_referred_to_elsewhere():
            return _REFERRED_TO
        if source is None:
            return self._stored(finding.value, bool(census and census.shared)) or "its keys cannot be stored"
        return (
            self._picked(finding.value, *source) or "it is more than a listing of another container's records"
        )

    def _array(self, finding: Finding) -> Any:
        if finding.value.nbytes < _MIN_SIZE:
            return None
        if finding.value.nbytes > stand_ins.MAX_ARRAY_BYTES:
            return "it is larger than the limit of 2 GiB"
        return _REFERRED_TO if finding.is_referred_to_elsewhere() else stand_ins.mapped_like(finding.value)

    def take(self, finding: Finding) -> None:
        is_array = type(finding.value) is np.ndarray
        result = self._array(finding) if is_array else self._container(finding)
        if type(result) is str:
            self.notes.append(f"left {finding.path} alone: {result}")
        elif result is not None:
            amount = format_size(result.nbytes) if is_array else f"{len(result):,} items"
            self.notes.append(f"moved {finding.path} ({amount})")
            self.moved += 1
            finding.replace(result)

    def release(self) -> None:
        for lists in self._lists:
            lists.release()
        while self._sources:
            self._sources.pop()[0].release()


def _order(finding: Finding) -> tuple[bool, int]:
    """The longest list of a family of records is the one most likely to have them all."""
    kind = type(finding.value)
    return kind is not list, 0 if kind is np.ndarray else -len(finding.value)


def make_afresh(findings: list[Finding]) -> None:
    """Python returns memory in whole arenas, and one number that was parsed with the records would
    keep its arena. So what stays is let go of too, and made again side by side."""
    emptied = []
    try:
        for finding in findings:
            census = take_census(finding.value) if finding.value is not None else None
            if census and not census.shared and not finding.is_referred_to_elsewhere():
                emptied.append((finding.value, pickle.dumps(finding.value, 4)))
                finding.value.clear()
        gc.collect()
    finally:
        for container, content in emptied:
            (container.extend if type(container) is list else container.update)(pickle.loads(content))


class Report(NamedTuple):
    moved: int  # containers and arrays
    saved: int  # bytes of this process's own
    notes: list[str]  # one on each big thing


def move_into_stores(dataset: Any, *, by_hook: bool = True) -> Report:
    before = private_memory()
    findings, tables = find(dataset)
    move = _Move(tables, by_hook)
    for finding in sorted(findings, key=_order):
        move.take(finding)
    move.release()
    if move.moved:
        make_afresh(findings)
        _core.return_freed_memory()
    return Report(move.moved, max(0, before - private_memory()), move.notes)


def share(dataset: _Dataset) -> _Dataset:
    """Move the big lists, dicts and arrays inside `dataset` into stores, and return it.

    It behaves as before, edits included. Ranks that share equal data end up with one copy between them.
    """
    if type(dataset) in (list, dict, tuple):
        raise ArgumentTypeError(
            f"share changes a dataset in place, which a {type(dataset).__name__} cannot be. Pass the object "
            "that holds it, or use SharedList or SharedDict."
        )
    moved, saved, notes = move_into_stores(dataset, by_hook=False)
    notes.append(
        f"this process has {format_size(saved)} less of its own" if moved else "found nothing to move"
    )
    logger = logging.getLogger("onecopy")
    for note in map(printable, notes):
        if logger.hasHandlers():
            logger.info("%s", note)
        else:
            print(f"onecopy: {note}", file=sys.stderr)
    return dataset
