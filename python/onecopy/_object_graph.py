"""Walks the objects inside a dataset, with the attribute path of each."""

import collections
import contextlib
import functools
import itertools
import types
from collections.abc import Iterator
from typing import Any

SCALARS = (str, bytes, int, float, type(None))


def filled_slots(value: Any) -> Iterator[tuple[types.MemberDescriptorType, Any]]:
    for base in type(value).__mro__ if hasattr(type(value), "__slots__") else ():
        for slot in vars(base).values():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    yield slot, slot.__get__(value)


def children_of(value: Any, breadth: int | None) -> Iterator[tuple[str, Any]]:
    kind = type(value)  # not isinstance, which asks the object, and stand-ins answer for what they replace
    if issubclass(kind, dict):
        yield from ((f"[{key!r:.60}]", item) for key, item in itertools.islice(dict.items(value), breadth))
    elif issubclass(kind, list | tuple | set | frozenset | collections.deque):
        yield from ((f"[{index}]", item) for index, item in enumerate(itertools.islice(value, breadth)))
    elif kind is types.MethodType:
        yield ".__self__", value.__self__
    elif kind is functools.partial:
        yield from ((".func", value.func), (".args", value.args), (".keywords", value.keywords))
    elif kind is types.FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                yield f".<closure>.{name}", cell.cell_contents
    if issubclass(kind, type | types.ModuleType | types.FunctionType):
        return
    with contextlib.suppress(AttributeError, TypeError):
        yield from (
            (f".{name}", item) for name, item in list(object.__getattribute__(value, "__dict__").items())
        )
    yield from ((f".{slot.__name__}", item) for slot, item in filled_slots(value))


class Walk:
    """Breadth first, so each object comes with its shortest path. Scalars come by every path."""

    def __init__(self, roots: dict[str, Any], *, breadth: int | None, limit: int) -> None:
        self._queue = collections.deque(roots.items())
        self._breadth, self._limit = breadth, limit
        self._descends = True

    def skip_contents(self) -> None:
        """Do not look inside the object just yielded."""
        self._descends = False

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        seen: dict[int, Any] = {}
        room = self._limit
        while self._queue:
            path, value = self._queue.popleft()
            is_scalar = issubclass(type(value), SCALARS)
            if id(value) in seen:
                continue
            self._descends = not is_scalar
            if not is_scalar:
                seen[id(value)] = value
            yield path, value
            for step, child in itertools.islice(
                children_of(value, self._breadth), room if self._descends else 0
            ):
                self._queue.append((path + step, child))
                room -= 1
