"""Proxies: objects over a store that pickle either as a handle or as the data that they replace.

What a hook made pickles as data, since the program did not ask for a store:

- `hook_made(EditableList(EditedRows(store)))` marks a proxy, with its copies and the indexes over it.
- `proxy_like`, `move_into_stores` and `PackedRecords` need no mark: theirs have it.
- A class of a hook's own derives from `Proxy`, and gives both of its forms.
"""

import contextlib
import copy
import threading
from collections.abc import Iterator
from multiprocessing.reduction import ForkingPickler
from typing import Any, TypeVar

_Self = TypeVar("_Self", bound="Proxy")
_Container = TypeVar("_Container")
Reduced = tuple[Any, ...]  # what __reduce__ returns

_this_thread = threading.local()


def _wants_handles() -> bool:
    return getattr(_this_thread, "wants_handles", False)


@contextlib.contextmanager
def as_handles() -> Iterator[None]:
    """Within it, all that this thread pickles is for a process on this machine, and goes as handles."""
    before = _wants_handles()
    _this_thread.wants_handles = True
    try:
        yield
    finally:
        _this_thread.wants_handles = before


def hook_made(proxy: _Container) -> _Container:
    """Mark a list or dict proxy as one that the program takes for real, and return it."""
    proxy.backing_rows().is_hook_made = True  # type: ignore[attr-defined]
    return proxy


class Proxy:
    """One that a hook made pickles as data, because the program may be saving it. It is a handle only
    for multiprocessing and within `as_handles()`. Copies never read the store."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        ForkingPickler.register(cls, cls.reduce_to_handle)

    @property
    def is_hook_made(self) -> bool:
        return True

    def reduce_to_handle(self) -> Reduced:
        raise NotImplementedError

    def reduce_to_data(self) -> Reduced:
        """It must name nothing of onecopy's."""
        raise NotImplementedError

    def __reduce__(self) -> Reduced:
        if self.is_hook_made and not _wants_handles():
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
