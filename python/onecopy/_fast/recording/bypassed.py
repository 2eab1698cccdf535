"""A shortcut does not call what the library would have. So it is not taken if the program would notice."""

import itertools
import types
from collections.abc import Callable
from typing import Any

import torch

from onecopy._fast.functions import module_of

_STOCK_MODULES = ("PIL.", "torchvision.", "torch.nn.modules.module", "onecopy._fast.recording.")
_NONES = itertools.repeat(None)
_ALL: "list[Bypassed]" = []


def _is_stock(function: object, name: str) -> bool:
    """The name is compared too, since a program may put one of a library's functions in another's place."""
    if isinstance(function, property):
        function = function.fget
    return (
        isinstance(function, types.FunctionType)
        and module_of(function).startswith(_STOCK_MODULES)
        and name in (function.__name__, "__call__")
    )


class Bypassed:
    """It watches functions that a program may patch at any time, even for one call."""

    def __init__(self, *places: tuple[object, str]) -> None:
        """Each place is a module or a class, and names with spaces between. A release may lack some."""
        present = [(owner, name) for owner, names in places for name in names.split() if hasattr(owner, name)]
        self._owners, self._names = [owner for owner, _ in present], [name for _, name in present]
        self._found: list[object] = []
        self._patched: list[str] = []
        _ALL.append(self)

    def patched(self) -> list[str]:
        """Returns the names of those that are not their library's own just now."""
        found: list[object] = list(map(getattr, self._owners, self._names, _NONES))
        if found != self._found:
            self._patched = [
                name for name, each in zip(self._names, found, strict=True) if not _is_stock(each, name)
            ]
            self._found = found
        return self._patched


def _if_there(owner: object, name: str) -> Callable[[], Any]:
    return getattr(owner, name, bool)


is_compiling = _if_there(getattr(torch, "compiler", None), "is_compiling")
_is_tracing = torch._C._get_tracing_state
_function_modes = _if_there(torch._C, "_len_torch_function_stack")
_dispatch_modes = _if_there(torch._C, "_len_torch_dispatch_stack")
_is_mapping = _if_there(torch._C, "_are_functorch_transforms_active")


def is_torch_watched() -> bool:
    """Tells whether anything would see or change torch's operations, as a default device does."""
    is_dual = torch.autograd.forward_ad._current_level >= 0
    return bool(is_dual or _function_modes() or _dispatch_modes() or _is_tracing() or _is_mapping())


def hindrances() -> list[object]:
    """Returns what bars shortcuts just now. A self-check that could not take them says nothing about them."""
    patched = sorted({name for each in _ALL for name in each.patched()})
    return [patched, is_torch_watched(), str(torch.get_default_dtype())]
