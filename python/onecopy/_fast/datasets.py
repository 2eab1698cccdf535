"""Finds the datasets behind a loader, through the wrappers that only choose among their samples."""

import bisect
import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onecopy._fast.declarations import declare
from onecopy._fast.registry import Registry, Wrapper
from onecopy._fast.translation import Indices, Translation
from onecopy._fast.unsupported import Unsupported, full_name

_SUBSET = "torch.utils.data.dataset.Subset"
_CONCAT = "torch.utils.data.dataset.ConcatDataset"
_SUBSET_WRAPPER = Wrapper("dataset", lambda subset, index: int(subset.indices[index]), reads="indices")
_TRIED_INDICES = 64


class Located(NamedTuple):
    parts: Indices | None  # each sample's part. None if there is only one
    indices: Indices  # within that part


class Translated(NamedTuple):
    parts: list[Translation[Any]]
    locate: Callable[[Indices], Located]  # it raises IndexError for an index that is out of range


def _from_the_start(indices: Indices, length: int) -> Indices:
    """Counts negative indices from the end, as a list does."""
    listed = indices.tolist()  # NumPy's own min and max are slower on a batch
    low, high = min(listed), max(listed)
    if low < -length or high >= length:
        raise IndexError(f"{low} to {high} is not within {length} samples")
    return indices if low >= 0 else indices % length


def _alone(dataset: Any, part: Translation[Any]) -> Translated:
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


class _Echo:
    """It stands for an inner dataset. Each sample says which it is."""

    def __init__(self, part: int, length: int) -> None:
        self._part, self._length = part, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> tuple[int, int]:
        return self._part, range(self._length)[index]

    def full_init(self) -> None:
        """mmengine's wrappers call this."""


def _try_choices(
    dataset: Any, attribute: str, inner: object, choice: Callable[[int], tuple[int, int]]
) -> None:
    """Raises unless the wrapper gives the samples that we would choose, untouched."""
    twin = object.__new__(type(dataset))
    vars(twin).update(vars(dataset), **{attribute: inner})
    length = len(dataset)
    spread = (
        {step * (length - 1) // _TRIED_INDICES for step in range(_TRIED_INDICES + 1)} if length else set()
    )
    borders = {
        end + by
        for end in getattr(dataset, "cumulative_sizes", ())
        for by in (-1, 0)
        if 0 <= end + by < length
    }
    indices = sorted(spread | borders)
    several = getattr(twin, "__getitems__", None)
    for found in [twin[index] for index in indices], *([several(indices)] if several else []):
        if found != list(map(choice, indices)):
            raise Unsupported(f"its {type(dataset).__name__} does not choose samples as onecopy would")


def _try_wrapper(dataset: Any, wrapper: Wrapper) -> None:
    echo = _Echo(0, len(getattr(dataset, wrapper.attribute)))
    _try_choices(dataset, wrapper.attribute, echo, lambda index: echo[wrapper.index_of(dataset, index)])


def _try_concatenation(dataset: Any) -> None:
    starts = [0, *dataset.cumulative_sizes]

    def choice(index: int) -> tuple[int, int]:
        part = bisect.bisect(starts, index) - 1
        return part, index - starts[part]

    _try_choices(
        dataset, "datasets", [_Echo(at, len(each)) for at, each in enumerate(dataset.datasets)], choice
    )


def translated(dataset: Any, registry: Registry, *, is_snapshot: bool = False) -> Translated:
    """Raises Unsupported for a dataset that no table takes. A snapshot's wrappers ignore later edits."""
    wrappers = {_SUBSET: _SUBSET_WRAPPER, **registry.wrappers}
    for name in map(full_name, type(dataset).__mro__):
        if name in registry.translations:
            return _alone(dataset, registry.translations[name](dataset))
        if name == _CONCAT:
            declare(
                dataset,
                ignores="datasets cumulative_sizes _fully_initialized",
                supplying=["full_init"],
                check=functools.partial(_try_concatenation, dataset),
            )
            inner = [translated(each, registry, is_snapshot=is_snapshot) for each in dataset.datasets]
            return _concatenated(dataset, inner)
        if wrapper := wrappers.get(name):
            declare(
                dataset,
                ignores=f"{wrapper.attribute} {wrapper.reads}",
                supplying=wrapper.supplying,
                check=functools.partial(_try_wrapper, dataset, wrapper),
            )
            within = translated(getattr(dataset, wrapper.attribute), registry, is_snapshot=is_snapshot)
            return _wrapped(dataset, wrapper, within, is_snapshot)
    raise Unsupported(f"its dataset, {full_name(type(dataset))}, is none of those in docs/fast.md")
