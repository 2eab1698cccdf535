"""Puts our functions in the place of a library's own, and takes them away again."""

import types
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeGuard

from onecopy._fast.functions import module_of

_ABSENT = object()


@dataclass(frozen=True)
class Patch:
    """`owner` is a module, a class or a dict. `stock` is what it has under `name`, or inherits."""

    owner: Any
    name: Any
    stock: object
    ours: object

    def _own(self) -> object:
        return (self.owner if isinstance(self.owner, dict) else vars(self.owner)).get(self.name, _ABSENT)

    def _set(self, value: object) -> None:
        if isinstance(self.owner, dict):
            self.owner[self.name] = value
        elif value is _ABSENT:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, value)

    def apply(self) -> object:
        """Returns what `undo` needs. A function that the program has replaced since is left to it."""
        own = self._own()
        if (getattr(self.owner, self.name, None) if own is _ABSENT else own) is self.stock:
            self._set(self.ours)
        return own

    def undo(self, before: object) -> None:
        if self._own() is self.ours:
            self._set(before)


class Applied:
    """These patches are in place until `undo`."""

    def __init__(self, patches: Iterable[Patch]) -> None:
        self._before = [(patch, patch.apply()) for patch in patches]

    def undo(self) -> None:
        for patch, before in self._before:
            patch.undo(before)


def is_of(function: object, package: str) -> TypeGuard[types.FunctionType]:
    """Tells whether that package wrote the function. If not, the program has put its own there."""
    return isinstance(function, types.FunctionType) and module_of(function).partition(".")[0] == package
