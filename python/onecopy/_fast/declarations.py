"""What a table says of each step and dataset that it translates, so that none is misread by accident."""

import contextlib
import contextvars
import functools
import inspect
import numbers
import types
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from onecopy._fast.draws import Arrange, in_order
from onecopy._fast.unsupported import Unsupported

# Every torch module has these. Its hooks are code, which the trial sees when it runs.
_OF_MODULES = frozenset({"training", "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"})


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """It describes one object of the program's.

    Attributes:
        reads: The attributes that the translation follows.
        ignores: Those that do not change a sample, or that hold records or a step's state.
        supplying: The methods, or attributes that hold functions, which may be anybody's. They only give
            records, or the translation runs them as they are.
        arrange: For a step, this puts its draws into the order of ours.
        check: For what no probe dataset passes through, this tries it and raises Unsupported.
    """

    thing: Any
    reads: frozenset[str]
    ignores: frozenset[str]
    supplying: frozenset[str] = frozenset()
    arrange: Arrange | None = None
    check: Callable[[], None] | None = None


_collected = contextvars.ContextVar[list[Declaration] | None]("declarations", default=None)


@contextlib.contextmanager
def collecting() -> Iterator[list[Declaration]]:
    """Gives a list that receives what the tables declare within the block."""
    found: list[Declaration] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def declare(
    thing: object,
    *,
    reads: str = "",
    ignores: str = "",
    supplying: Collection[str] = (),
    draws: Arrange | None = None,
    check: Callable[[], None] | None = None,
) -> None:
    """Notes an object that a sample passes through. `reads` and `ignores` are names with spaces between."""
    if (found := _collected.get()) is not None:
        found.append(
            Declaration(
                thing=thing,
                reads=frozenset(reads.split()),
                ignores=frozenset(ignores.split()),
                supplying=frozenset(supplying),
                arrange=draws,
                check=check,
            )
        )


def arrangements(declarations: list[Declaration]) -> dict[int, Arrange]:
    """Returns, by each object's id, what arranges its draws. An object's last declaration counts."""
    return {id(each.thing): each.arrange or in_order for each in declarations}


@functools.cache
def _defaults(kind: type) -> dict[str, object]:
    """Returns the defaults of its constructor's arguments, and of its bases' constructors."""
    found: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        if isinstance(constructor := vars(base).get("__init__"), types.FunctionType):
            parameters = inspect.signature(constructor).parameters.values()
            found |= {each.name: each.default for each in parameters if each.default is not each.empty}
    return found


def _is_same(value: object, default: object) -> bool:
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return len(value) == len(default) and all(map(_is_same, value, default))
    if isinstance(value, str | numbers.Number | dict) and isinstance(default, str | numbers.Number | dict):
        return bool(value == default)
    return value is default


def _is_unset(value: object) -> bool:
    return value is None or value is False or (isinstance(value, list | tuple | dict | set) and not value)


def _is_at_default(kind: type, name: str, value: object) -> bool:
    for spelling in (name, name.lstrip("_")):
        if spelling in _defaults(kind):
            default = _defaults(kind)[spelling]
            return _is_same(value, default) or (default is None and _is_unset(value))
    return _is_same(value, getattr(kind, name)) if hasattr(kind, name) else _is_unset(value)


def require_defaults(declarations: list[Declaration], mentioned: Collection[str]) -> None:
    """Raises for an attribute that the code mentions, the table does not list, and the program has set."""
    listed: dict[int, set[str]] = {}
    for each in declarations:
        listed.setdefault(id(each.thing), set(_OF_MODULES)).update(each.reads, each.ignores, each.supplying)
    for each in declarations:
        kind = type(each.thing)
        for name, value in getattr(each.thing, "__dict__", {}).items():
            if name in mentioned and name not in listed[id(each.thing)]:
                if _is_at_default(kind, name, value):
                    continue
                is_plain = isinstance(value, str | numbers.Number | tuple)
                shown = f"{name}={value!r:.60}" if is_plain else f"a value for {name}"
                raise Unsupported(f"its {kind.__name__} has {shown}, and onecopy knows only its default")
