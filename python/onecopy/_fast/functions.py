"""Recognises functions by where they were written. What a library's function does is left to the trial."""

import types
from typing import Any


def module_of(function: types.FunctionType) -> str:
    """Returns its module's name. Unlike `__module__`, that is not copied onto a wrapper."""
    return str(function.__globals__.get("__name__"))


def is_function(function: object, name: str) -> bool:
    """Tells whether it is the library's function of that full name."""
    return (
        isinstance(function, types.FunctionType) and f"{module_of(function)}.{function.__qualname__}" == name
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
