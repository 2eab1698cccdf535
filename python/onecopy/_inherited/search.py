"""Finds the containers that a forked worker would copy by reading them. It runs none of the user's code."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._inherited.identity_checks import identity_check_of
from onecopy._object_graph import Walk, belongs_to_a_store

# What reading a container must dirty, for it to be worth protecting or naming.
MIN_BYTES = 4 << 20
_MIN_MEASURED = 16
# A shorter container may hold datasets or transforms, and is looked into.
_MIN_RECORDS = 256
# Each list that is protected dirties a page of the fork server.
_MAX_LISTS_IN_A_DICT = 1024
_MAX_OBJECTS_WALKED = 2000

_ALIASED = "something else refers to them too, so workers must read the real ones"
_FOREIGN = "they are of a type that workers cannot read without copying their pages"


@dataclass
class Protectable:
    path: str
    lists: list[list[Any]]
    size: int


@dataclass
class Left:
    what: str
    why: str


def _length(value: Any) -> int:
    bases: tuple[Any, ...] = (list, tuple, dict)
    return next((base.__len__(value) for base in bases if issubclass(type(value), base)), 0)


def _lists_of(container: Any) -> list[list[Any]]:
    """The lists through which all of a container's records are read, if there are such."""
    if type(container) is list:
        return [container]
    if issubclass(type(container), dict) and dict.__len__(container) <= _MAX_LISTS_IN_A_DICT:
        groups = list(dict.values(container))
        if all(type(group) is list for group in groups):
            return groups
    return []


def search(roots: dict[str, Any]) -> Iterator[Protectable | Left]:
    walk = Walk(roots, breadth=_MIN_RECORDS, limit=_MAX_OBJECTS_WALKED, scalars=False)
    walked: dict[str, Any] = {}
    for path, value in walk:
        walked[path] = value
        if belongs_to_a_store(value):
            walk.skip_contents()
            continue
        if (length := _length(value)) < _MIN_MEASURED:
            continue
        holds_records = length >= _MIN_RECORDS
        if holds_records:
            walk.skip_contents()
        avoidable, aliased, foreign = _core.measure_exposure(value)
        if avoidable + aliased + foreign < MIN_BYTES:
            continue
        why = _ALIASED if aliased > foreign else _FOREIGN
        lists = _lists_of(value)
        if lists and avoidable > aliased + foreign:
            walk.skip_contents()
            owners = [
                walked[path[:end]] for end in range(len(path)) if path[end] in ".[" and path[:end] in walked
            ]
            if check := identity_check_of(owners):
                yield Left(path, f"{check}, and so could tell if workers shared it")
                continue
            yield Protectable(path, lists, int(avoidable))
            if aliased + foreign >= MIN_BYTES:
                yield Left(f"parts of the records in {path}", why)
        elif holds_records and lists:
            yield Left(f"the records in {path}", why)
        elif holds_records:
            yield Left(path, "it is not a plain list, so each worker copies the records that it reads")
