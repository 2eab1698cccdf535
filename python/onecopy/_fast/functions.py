"""Recognises functions by where they were written. What a library's function does is left to the trial."""

import functools
import types
from collections.abc import Iterable
from typing import Any


def module_of(function: types.FunctionType) -> str:
    """Returns its module's name. Unlike `__module__`, that is not copied onto a wrapper."""
    return str(function.__globals__.get("__name__"))


def is_function(function: object, name: str) -> bool:
    """Tells whether it is the library's function of that full name."""
    return (
        isinstance(function, types.FunctionType) and f"{module_of(function)}.{function.__qualname__}" == name
    )


def without_arguments(function: object) -> object:
    """Returns the function within a `functools.partial`, and any other as it is."""
    return function.func if type(function) is functools.partial else function


def name_of_function(function: object) -> str:
    function = without_arguments(function)
    return getattr(function, "__qualname__", type(function).__name__)


def has_stock_methods(owner: object, names: Iterable[str], *packages: str) -> bool:
    """Tells whether each of these methods was written in one of those packages."""
    functions = [getattr(getattr(owner, name), "__func__", None) for name in names]
    return all(
        isinstance(each, types.FunctionType) and module_of(each).partition(".")[0] in packages
        for each in functions
    )


def _passing_on(self: Any, image: Any) -> Any:
    return self.step(image)


def passed_on_to(step: object) -> Any:
    """Returns the step within one that only does `return self.inner(image)`, as torchvision's presets do."""
    call = next((vars(base)["__call__"] for base in type(step).__mro__ if "__call__" in vars(base)), None)
    if not isinstance(call, types.FunctionType) or call.__code__.co_code != _passing_on.__code__.co_code:
        return None
    [name] = call.__code__.co_names
    is_plain = not hasattr(type(step), name) and type(step).__getattribute__ is object.__getattribute__
    return getattr(step, "__dict__", {}).get(name) if is_plain else None
