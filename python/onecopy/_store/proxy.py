"""Proxies: objects over a store that pickle either with their store or as the data that they replace.

What a hook made pickles as data, since the program did not ask for a store:

- `hook_made(EditableList(EditedRows(store)))` marks a proxy, with its copies and the indexes over it.
- `proxy_like`, `move_into_stores` and `StoredRecords` need no mark: theirs have it.
- A class of a hook's own derives from `Proxy`, and gives both of its forms.
"""

import copy
from typing import Any, TypeVar

from onecopy._sending import is_sending

_Self = TypeVar("_Self", bound="Proxy")
_Container = TypeVar("_Container")
Reduced = tuple[Any, ...]  # what __reduce__ returns


def hook_made(proxy: _Container) -> _Container:
    """Mark a list or dict proxy as one that the program takes for real, and return it."""
    proxy.backing_rows().is_hook_made = True  # type: ignore[attr-defined]
    return proxy


class Proxy:
    """One that a hook made is saved as plain data, and is a proxy only when it is sent to another process.
    Copies never read the store."""

    @property
    def is_hook_made(self) -> bool:
        return True

    def reduce_to_handle(self) -> Reduced:
        raise NotImplementedError

    def reduce_to_data(self) -> Reduced:
        """It must name nothing of onecopy's."""
        raise NotImplementedError

    def __reduce__(self) -> Reduced:
        if self.is_hook_made and not is_sending():
            # A pickler keeps every record that it has written, so each stays one object by every route.
            return self.reduce_to_data()
        return self.reduce_to_handle()

    def __copy__(self: _Self) -> _Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self: _Self, memo: dict[int, Any]) -> _Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate
