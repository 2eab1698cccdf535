"""Real lists that are made when asked for, and held as records are: until nobody has them."""

import operator
from typing import Any

from onecopy import _core
from onecopy._store.edits.holding import MANY_OBJECTS, Holder, lock
from onecopy._store.plain import same_exactly

_MIN_HELD_ITEMS = 256


class HeldLists(Holder):
    """Those that were edited stay."""

    holds_lists = True

    def __init__(self, *, of_records: bool) -> None:
        self._of_records = of_records
        self._lists: dict[int, list[Any]] = {}
        self._items = 0
        self._sweep_at = self._max_unused_items()

    def _make(self, slot: int) -> list[Any]:
        raise NotImplementedError

    def _max_unused_items(self) -> int:
        """How many items may stay although nobody has their lists."""
        return _MIN_HELD_ITEMS

    def _weight(self, held: list[Any]) -> int:
        return len(held) + 4

    def _objects(self) -> dict[int, Any]:
        return self._lists

    def _holds_many(self) -> bool:
        return self._items >= self._max_unused_items() + 2 * MANY_OBJECTS

    def _is_unchanged(self, slot: int) -> bool:
        held, fresh = self._lists[slot], self._make(slot)
        if not self._of_records:
            return same_exactly(held, fresh)
        return len(held) == len(fresh) and all(map(operator.is_, held, fresh))

    def get(self, slot: int) -> list[Any]:
        with lock:
            if (held := self._lists.get(slot)) is None:
                if self._items >= self._sweep_at:
                    self.release()
                held = self._lists[slot] = self._make(slot)
                self._items += self._weight(held)
                if self._holds_many():
                    self._release_at_collections()
            return held

    def is_held(self, slot: int) -> bool:
        return slot in self._lists

    def has_edits(self) -> bool:
        with lock:
            return not all(map(self._is_unchanged, list(self._lists)))

    def hold(self, lists: dict[int, list[Any]]) -> None:
        """Take these very objects as those slots' lists."""
        with lock:
            self._lists.update(lists)

    def release(self) -> None:
        with lock:
            for slot in _core.unused_keys(self._lists):
                if self._is_unchanged(slot):
                    del self._lists[slot]
            self._lists = dict(self._lists)
            self._items = sum(map(self._weight, self._lists.values()))
            self._sweep_at = max(self._max_unused_items(), 2 * self._items)

    def _pickled_state(self) -> dict[str, Any] | None:
        with lock:
            self.release()
            return {"_lists": dict(self._lists)} if self._lists else None
