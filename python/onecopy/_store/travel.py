"""Objects over a store that pickle either as a handle or as the data that they stand for."""

import copy
from multiprocessing.reduction import ForkingPickler
from typing import Any, TypeVar

from onecopy._store.handles import wants_handles

_Self = TypeVar("_Self", bound="StandIn")
Reduced = tuple[Any, ...]


class StandIn:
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
        # A pickler keeps every record that it has written, so each stays one object by every route.
        return self.reduce_to_data() if self.is_hook_made and not wants_handles() else self.reduce_to_handle()

    def __copy__(self: _Self) -> _Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self: _Self, memo: dict[int, Any]) -> _Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin
