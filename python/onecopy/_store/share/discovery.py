"""Finds a dataset's big containers and arrays, and every place where it keeps them."""

import collections
import contextlib
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onecopy._object_graph import SCALARS, Walk, belongs_to_a_store, filled_slots
from onecopy._store import edits
from onecopy._store.edits import MAX_OBJECTS_IN_A_RECORD, EditedRows, HeldLists, values_of
from onecopy._store.plain import measure_plain
from onecopy._store.values import PLAIN_KINDS

_SAMPLE_SIZE = 16


@dataclass
class Candidate:
    """A container or array that might move, and a setter for each place where the dataset keeps it."""

    path: str
    value: Any
    setters: list[Callable[[object], None]] = field(default_factory=list)

    def reference_count(self) -> int:
        """Without this object's own, and those that asking makes, which differ between Python versions."""
        alone = Candidate("", [])
        return sys.getrefcount(self.value) - sys.getrefcount(alone.value)

    def is_referred_to_elsewhere(self) -> bool:
        return self.reference_count() > len(self.setters)

    def replace(self, proxy: object) -> None:
        for put in self.setters:
            put(proxy)
        self.value = None


def _looks_like_records(value: Any) -> bool:
    is_groups = type(value) is collections.defaultdict and value.default_factory is list
    if not (is_groups or type(value) in (list, dict)) or len(value) < edits.MIN_RECORDS:
        return False
    sample = list(itertools.islice(values_of(value), _SAMPLE_SIZE))
    if all(type(item) is list and all(type(first) is dict for first in item[:1]) for item in sample):
        return True  # perhaps another container's records, in groups
    measure = measure_plain(sample)
    return measure is not None and measure.objects <= _SAMPLE_SIZE * MAX_OBJECTS_IN_A_RECORD


def _is_short_list_of_scalars(value: object) -> bool:
    return (
        type(value) is list
        and len(value) < edits.MIN_RECORDS
        and all(type(item) in SCALARS for item in value)
    )


def _is_own_array(value: object) -> bool:
    if type(value) is not np.ndarray or value.dtype.kind not in PLAIN_KINDS or not value.flags.forc:
        return False
    if type(value.base) is not np.ndarray:
        return isinstance(value.base, bytes | None)
    base = Candidate("", value.base)
    return base.value.base is None and base.reference_count() <= 1  # the view's own


def _is_candidate(value: object) -> bool:
    return _is_own_array(value) or _looks_like_records(value) or _is_short_list_of_scalars(value)


def _places(owner: Any, seen: set[int]) -> Iterator[tuple[Any, Callable[[object], None]]]:
    """Each object that `owner` keeps where another could be put, and a function that does that."""
    attributes: Any = None
    with contextlib.suppress(AttributeError, TypeError):
        attributes = object.__getattribute__(owner, "__dict__")
    for holder in (owner, attributes):
        if (
            type(holder) in (list, dict, collections.defaultdict, collections.OrderedDict)
            and id(holder) not in seen
        ):
            seen.add(id(holder))
            items = enumerate(holder) if type(holder) is list else holder.items()
            for key, value in items:
                if not issubclass(type(value), SCALARS):
                    yield value, functools.partial(operator.setitem, holder, key)
    yield from ((value, functools.partial(slot.__set__, owner)) for slot, value in filled_slots(owner))


def _tables_in(value: Any) -> Iterator[tuple[int, EditedRows | HeldLists]]:
    """Of a proxy or a part of one, each with its id."""
    if issubclass(type(value), EditedRows | HeldLists):
        yield id(value), value
    for part in getattr(value, "__dict__", {}).values():
        if belongs_to_a_store(part):
            yield from _tables_in(part)


def discover(dataset: object) -> tuple[list[Candidate], list[EditedRows | HeldLists]]:
    """What might move, and the tables of records that the dataset has in stores already."""
    candidates: dict[int, Candidate] = {}
    tables: dict[int, EditedRows | HeldLists] = {}
    owners = []
    walk = Walk({"dataset": dataset}, breadth=4096, limit=200_000)
    for path, value in walk:
        if belongs_to_a_store(value):
            walk.skip_contents()
            tables.update(_tables_in(value))
        elif value is not dataset and _is_candidate(value):
            walk.skip_contents()
            candidates[id(value)] = Candidate(path, value)
        elif not issubclass(type(value), (*SCALARS, type, types.ModuleType)):
            owners.append(value)
    seen: set[int] = set()
    for owner in owners:
        for value, setter in _places(owner, seen):
            if candidate := candidates.get(id(value)):
                candidate.setters.append(setter)
    return list(candidates.values()), list(tables.values())
