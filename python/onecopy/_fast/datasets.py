"""Finds the datasets behind a loader, through the wrappers that only choose among their samples."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onecopy._fast.registry import Registry, Wrapper
from onecopy._fast.tested_code import require_tested
from onecopy._fast.translation import Indices, Translation
from onecopy._fast.unsupported import Unsupported, full_name

_SUBSET = "torch.utils.data.dataset.Subset"
_CONCAT = "torch.utils.data.dataset.ConcatDataset"
_SUBSET_WRAPPER = Wrapper("dataset", lambda subset, index: int(subset.indices[index]))


class Located(NamedTuple):
    parts: Indices | None  # each sample's part. None if there is only one
    indices: Indices  # within that part


class Translated(NamedTuple):
    parts: list[Translation]
    locate: Callable[[Indices], Located]  # it raises IndexError for an index that is out of range


def _from_the_start(indices: Indices, length: int) -> Indices:
    """Counts negative indices from the end, as a list does."""
    listed = indices.tolist()  # NumPy's own min and max are slower on a batch
    low, high = min(listed), max(listed)
    if low < -length or high >= length:
        raise IndexError(f"{low} to {high} is not within {length} samples")
    return indices if low >= 0 else indices % length


def _alone(dataset: Any, part: Translation) -> Translated:
    length = len(dataset)
    return Translated([part], lambda indices: Located(None, _from_the_start(indices, length)))


def _concatenated(dataset: Any, inner: list[Translated]) -> Translated:
    starts = np.array([0, *dataset.cumulative_sizes])
    first_parts = np.cumsum([0, *(len(each.parts) for each in inner)])

    def locate(indices: Indices) -> Located:
        indices = _from_the_start(indices, int(starts[-1]))
        numbers = np.searchsorted(starts, indices, side="right") - 1
        parts, own = first_parts[numbers], indices - starts[numbers]
        for number in np.unique(numbers).tolist():
            chosen = numbers == number
            inner_parts, own[chosen] = inner[number].locate(own[chosen])
            if inner_parts is not None:
                parts[chosen] += inner_parts
        return Located(parts, own)

    return Translated([part for each in inner for part in each.parts], locate)


def _wrapped(dataset: Any, wrapper: Wrapper, inner: Translated, is_snapshot: bool) -> Translated:
    if is_snapshot and wrapper is _SUBSET_WRAPPER:
        chosen = np.array(np.asarray(dataset.indices), np.int64)
        return Translated(inner.parts, lambda indices: inner.locate(chosen[indices]))
    if is_snapshot:
        dataset = copy.copy(dataset)
        vars(dataset).update({name: list(each) for name, each in vars(dataset).items() if type(each) is list})

    def locate(indices: Indices) -> Located:
        return inner.locate(
            np.array([wrapper.index_of(dataset, each) for each in indices.tolist()], np.int64)
        )

    return Translated(inner.parts, locate)


def translated(dataset: Any, registry: Registry, *, is_snapshot: bool = False) -> Translated:
    """Raises Unsupported for a dataset that no table takes. A snapshot's wrappers ignore later edits."""
    wrappers = {_SUBSET: _SUBSET_WRAPPER, **registry.wrappers}
    for name in map(full_name, type(dataset).__mro__):
        if name in registry.translations:
            return _alone(dataset, registry.translations[name](dataset))
        if name == _CONCAT:
            require_tested(dataset, supplying=["full_init"])
            inner = [translated(each, registry, is_snapshot=is_snapshot) for each in dataset.datasets]
            return _concatenated(dataset, inner)
        if wrapper := wrappers.get(name):
            require_tested(dataset, supplying=wrapper.supplying)
            within = translated(getattr(dataset, wrapper.attribute), registry, is_snapshot=is_snapshot)
            return _wrapped(dataset, wrapper, within, is_snapshot)
    raise Unsupported(
        f"its dataset, {full_name(type(dataset))}, is not one that --fast knows. Use one of those in "
        "docs/fast.md, or load the data with a vision.Pipeline"
    )
