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

from onecopy._object_graph import SCALARS, Walk, filled_slots
from onecopy._store import stand_ins
from onecopy._store.edits import EditedRows
from onecopy._store.held_lists import HeldLists
from onecopy._store.plain import take_census
from onecopy._store.stand_ins import MAX_OBJECTS_IN_A_RECORD, values_of
from onecopy._store.values import PLAIN_KINDS

_SAMPLE = 16


@dataclass
class Finding:
    path: str
    value: Any
    setters: list[Callable[[Any], None]] = field(default_factory=list)

    def is_referred_to_elsewhere(self) -> bool:
        alone = Finding("", [])
        return sys.getrefcount(self.value) - sys.getrefcount(alone.value) > len(self.setters)

    def replace(self, stand_in: Any) -> None:
        for put in self.setters:
            put(stand_in)
        self.value = None


def _looks_like_records(value: Any) -> bool:
    is_groups = type(value) is collections.defaultdict and value.default_factory is list
    if not (is_groups or type(value) in (list, dict)) or len(value) < stand_ins.MIN_RECORDS:
        return False
    sample = list(itertools.islice(values_of(value), _SAMPLE))
    if all(type(item) is list and all(type(first) is dict for first in item[:1]) for item in sample):
        return True  # perhaps another container's records, in groups
    census = take_census(sample)
    return census is not None and census.objects <= _SAMPLE * MAX_OBJECTS_IN_A_RECORD


def _is_short_list_of_scalars(value: Any) -> bool:
    return (
        type(value) is list
        and len(value) < stand_ins.MIN_RECORDS
        and all(type(item) in SCALARS for item in value)
    )


def _is_own_array(value: Any) -> bool:
    if type(value) is not np.ndarray or value.dtype.kind not in PLAIN_KINDS or not value.flags.forc:
        return False
    if type(value.base) is not np.ndarray:
        return isinstance(value.base, bytes | None)
    base = Finding("", value.base, [id])  # type: ignore[list-item]
    return base.value.base is None and not base.is_referred_to_elsewhere()


def _places(owner: Any, seen: set[int]) -> Iterator[tuple[Any, Callable[[Any], None]]]:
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
            for key, value in enumerate(holder) if type(holder) is list else holder.items():
                if not issubclass(type(value), SCALARS):
                    yield value, functools.partial(operator.setitem, holder, key)
    yield from ((value, functools.partial(slot.__set__, owner)) for slot, value in filled_slots(owner))


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("onecopy._store")


def _parts_of_stand_in(value: Any) -> Iterator[Any]:
    yield value
    for part in getattr(value, "__dict__", {}).values():
        if _is_ours(part):
            yield from _parts_of_stand_in(part)


def find(dataset: Any) -> tuple[list[Finding], list[EditedRows | HeldLists]]:
    """What might move, and the tables of records that the dataset has in stores already."""
    findings: dict[int, Finding] = {}
    tables: dict[int, EditedRows | HeldLists] = {}
    owners = []
    walk = Walk({"dataset": dataset}, breadth=4096, limit=200_000)
    for path, value in walk:
        if _is_ours(value):
            walk.skip_contents()
            tables.update(
                (id(p), p) for p in _parts_of_stand_in(value) if issubclass(type(p), EditedRows | HeldLists)
            )
        elif value is not dataset and any(
            test(value) for test in (_is_own_array, _looks_like_records, _is_short_list_of_scalars)
        ):
            walk.skip_contents()
            findings[id(value)] = Finding(path, value)
        elif not issubclass(type(value), (*SCALARS, type, types.ModuleType)):
            owners.append(value)
    seen: set[int] = set()
    for owner in owners:
        for value, setter in _places(owner, seen):
            if finding := findings.get(id(value)):
                finding.setters.append(setter)
    return list(findings.values()), list(tables.values())
