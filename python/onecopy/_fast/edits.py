"""Notices, within microseconds, that the program has edited a dataset or its steps."""

import operator
from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from onecopy._object_graph import Walk, belongs_to_a_store, module_of

_MAX_ITEMS = 64  # a longer container holds records, and only its length is watched


def _walk(dataset: object) -> Walk:
    return Walk({"dataset": dataset}, breadth=_MAX_ITEMS, limit=2000, scalars=False)


def _is_small_array(value: "torch.Tensor | np.ndarray[Any, Any]") -> bool:
    if isinstance(value, np.ndarray):
        return value.size <= _MAX_ITEMS and not value.dtype.hasobject
    return value.numel() <= _MAX_ITEMS and value.device.type == "cpu" and value.layout == torch.strided


def holds_shared_memory(dataset: object) -> bool:
    """Tells whether the trainer has a way to edit the dataset that torch's workers would see."""
    for _, value in (walk := _walk(dataset)):
        if belongs_to_a_store(value):
            walk.skip_contents()
        elif issubclass(type(value), torch.Tensor):
            if value.is_shared():
                return True
        elif module_of(type(value)).startswith("multiprocessing."):
            return True
    return False


class EditWatch:
    """It sees an attribute, an item or a small array being set, near the top of the dataset."""

    def __init__(self, dataset: object) -> None:
        self._long: list[Collection[object]] = []
        self._short: list[Collection[object]] = []
        self._arrays: list[Any] = []
        for _, value in (walk := _walk(dataset)):
            kind = type(value)
            if belongs_to_a_store(value):
                walk.skip_contents()
            elif issubclass(kind, torch.Tensor | np.ndarray):
                if _is_small_array(value):
                    self._arrays.append(value)
            elif issubclass(kind, list | dict) and len(value) > _MAX_ITEMS:
                walk.skip_contents()
                self._long.append(value)
            elif issubclass(kind, list | dict):
                self._short.append(value.values() if issubclass(kind, dict) else value)
            elif type(attributes := getattr(value, "__dict__", None)) is dict:
                self._short.append(attributes.values())
        self._figures, self._items = self._state()

    def _state(self) -> tuple[list[object], list[object]]:
        """Returns what is compared by value, and what by identity."""
        figures = [*map(len, self._long), *map(len, self._short), *(each.tolist() for each in self._arrays)]
        return [torch.get_default_dtype(), *figures], [item for each in self._short for item in each]

    def has_seen_edit(self) -> bool:
        figures, items = self._state()
        return figures != self._figures or not all(map(operator.is_, items, self._items))
