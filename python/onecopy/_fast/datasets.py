"""Finds the datasets behind a loader, through the wrappers that only choose among their samples."""

import bisect
from collections.abc import Callable
from typing import Any, NamedTuple

from onecopy._fast.obstacles import Obstacle, full_name
from onecopy._fast.registry import Registry, Wrapper
from onecopy._fast.tested_code import require_tested
from onecopy._fast.translation import Translation

_SUBSET = {
    "torch.utils.data.dataset.Subset": Wrapper("dataset", lambda subset, index: int(subset.indices[index]))
}
_CONCAT = "torch.utils.data.dataset.ConcatDataset"


class Translated(NamedTuple):
    parts: list[Translation]
    locate: Callable[[int], tuple[int, int]]  # from an index to a part's number, and the index in that


def _alone(dataset: Any, part: Translation) -> Translated:
    indices = range(len(dataset))
    return Translated([part], lambda index: (0, indices[index]))


def _concatenated(dataset: Any, registry: Registry) -> Translated:
    inner = [translated(each, registry) for each in dataset.datasets]
    ends, firsts = list(dataset.cumulative_sizes), [0]
    for each in inner:
        firsts.append(firsts[-1] + len(each.parts))

    def locate(index: int) -> tuple[int, int]:
        number = bisect.bisect_right(ends, index)
        part, own = inner[number].locate(index - (ends[number - 1] if number else 0))
        return firsts[number] + part, own

    return Translated([part for each in inner for part in each.parts], locate)


def translated(dataset: Any, registry: Registry) -> Translated:
    wrappers = {**_SUBSET, **registry.wrappers}
    for name in map(full_name, type(dataset).__mro__):
        if name in registry.translations:
            return _alone(dataset, registry.translations[name](dataset))
        if name == _CONCAT:
            require_tested(dataset, supplying=["full_init"])
            return _concatenated(dataset, registry)
        if name in wrappers:
            require_tested(dataset, supplying=wrappers[name].supplying)
            return _wrapped(dataset, wrappers[name], registry)
    raise Obstacle(
        f"its dataset, {full_name(type(dataset))}, is not one that --fast knows. Use one of those in "
        "docs/fast.md, or load the data with a vision.Pipeline"
    )


def _wrapped(dataset: Any, wrapper: Wrapper, registry: Registry) -> Translated:
    inner = translated(getattr(dataset, wrapper.attribute), registry)
    return Translated(inner.parts, lambda index: inner.locate(wrapper.index_of(dataset, index)))
