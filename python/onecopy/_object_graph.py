"""Walks the objects inside a dataset, with the attribute path of each. It calls none of their methods."""

import collections
import contextlib
import functools
import itertools
import types
from collections.abc import Iterator, Mapping
from typing import Any

SCALARS = (str, bytes, int, float, type(None))
_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset, collections.deque)
# These read a class without asking its metaclass.
_bases_of, _members_of, _name_of, _module_of = (
    vars(type)[name].__get__ for name in ("__mro__", "__dict__", "__name__", "__module__")
)


def module_of(kind: type) -> str:
    with contextlib.suppress(AttributeError):
        if type(module := _module_of(kind)) is str:
            return module
    return ""


def belongs_to_a_store(value: object) -> bool:
    """Whether it is a proxy, an open store or a part of one. Goes by names, so as to import neither."""
    return module_of(type(value)).startswith(("onecopy._store.", "onecopy._cache."))


def class_members(kind: type) -> Iterator[Mapping[str, Any]]:
    """Of the class, and of each of its bases."""
    return map(_members_of, _bases_of(kind))


def filled_slots(value: object) -> Iterator[tuple[types.MemberDescriptorType, Any]]:
    for members in class_members(type(value)):
        if "__slots__" not in members:
            continue
        for slot in members.values():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError, TypeError):
                    yield slot, slot.__get__(value)


def _attributes_of(value: object) -> list[tuple[object, object]]:
    for members in class_members(type(value)):
        reader = members.get("__dict__")
        if type(reader) is types.GetSetDescriptorType or type(reader) is types.MemberDescriptorType:
            with contextlib.suppress(AttributeError, TypeError):
                return list(dict.items(reader.__get__(value)))
    return []


def _label(key: Any) -> str:
    kind = type(key)
    if kind is tuple:
        items = ", ".join(map(_label, key[:4]))
        return f"({items},)" if len(key) == 1 else f"({items})"
    bases: tuple[Any, ...] = (bool, *SCALARS)
    for base in bases:
        if issubclass(kind, base):
            with contextlib.suppress(ValueError):  # an integer with too many digits
                return str(base.__repr__(key))
    return f"<{_name_of(kind)}>"


def children_of(value: Any, breadth: int | None) -> Iterator[tuple[str, Any]]:
    kind = type(value)  # not isinstance, which asks the object, and proxies answer for what they replace
    if issubclass(kind, dict):
        entries = itertools.islice(dict.items(value), breadth)
        yield from ((f"[{_label(key):.60}]", item) for key, item in entries)
    elif issubclass(kind, _COLLECTIONS):
        items = next(base for base in _COLLECTIONS if issubclass(kind, base)).__iter__(value)
        yield from ((f"[{index}]", item) for index, item in enumerate(itertools.islice(items, breadth)))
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
    for name, item in _attributes_of(value):
        yield f".{name if type(name) is str else _label(name)}", item
    yield from ((f".{slot.__name__}", item) for slot, item in filled_slots(value))


class Walk:
    """Breadth first, so each object comes with its shortest path. Scalars come by every path, or without
    `scalars` not at all."""

    def __init__(
        self, roots: dict[str, Any], *, breadth: int | None, limit: int, scalars: bool = True
    ) -> None:
        self._queue = collections.deque(roots.items())
        self._breadth, self._limit = breadth, limit
        self._scalars = scalars
        self._descends = True

    def skip_contents(self) -> None:
        """Do not look inside the object just yielded."""
        self._descends = False

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        seen: dict[int, object] = {}  # holding them keeps their ids from being used again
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
            if not self._descends:
                continue
            children = children_of(value, self._breadth)
            if not self._scalars:
                children = (each for each in children if not issubclass(type(each[1]), SCALARS))
            for step, child in itertools.islice(children, room):
                self._queue.append((path + step, child))
                room -= 1


def near_the_top(roots: dict[str, Any], *, scalars: bool = False) -> Walk:
    """The loaders search this much of a dataset: enough for its settings, and too little for its records."""
    return Walk(roots, breadth=32, limit=2000, scalars=scalars)
