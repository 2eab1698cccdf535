"""Notices, within microseconds, that the program has edited a dataset or its steps."""

import operator
from collections.abc import Collection
from typing import Any

from onecopy._object_graph import Walk, belongs_to_a_store

_MAX_ITEMS = 64  # a longer container holds records, and only its length is watched


def _values(container: Any) -> Collection[object]:
    return container.values() if isinstance(container, dict) else container


class EditWatch:
    """It sees an attribute or an item being set, in the objects near the top of the dataset."""

    def __init__(self, dataset: object) -> None:
        self._long: list[Collection[object]] = []
        self._short: list[Collection[object]] = []
        walk = Walk({"dataset": dataset}, breadth=_MAX_ITEMS, limit=2000, scalars=False)
        for _, value in walk:
            is_container = issubclass(type(value), list | dict)
            if belongs_to_a_store(value) or (is_container and len(value) > _MAX_ITEMS):
                walk.skip_contents()
                if is_container:
                    self._long.append(value)
            elif is_container:
                self._short.append(_values(value))
            elif type(attributes := getattr(value, "__dict__", None)) is dict:
                self._short.append(attributes.values())
        self._lengths, self._items = self._state()

    def _state(self) -> tuple[list[int], list[object]]:
        return [*map(len, self._long), *map(len, self._short)], [
            item for each in self._short for item in each
        ]

    def has_seen_edit(self) -> bool:
        lengths, items = self._state()
        return lengths != self._lengths or not all(map(operator.is_, items, self._items))
