"""Checks detectron2's stream, which hides a dataset and its sampler from the loader."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from torch.utils.data import Dataset, Sampler
from torch.utils.data._utils import worker

from onecopy._fast import declare, require, require_values, shares_of_workers
from onecopy._integrations.snapshots import with_attributes

_LENGTH = 101


class _Order(Sampler[int]):
    """It gives each index once, and its first one again."""

    def __init__(self) -> None:
        self.indices = [37 * at % _LENGTH for at in range(_LENGTH + 1)]

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices)


def _samples(stream: Any) -> list[Any]:
    return list(itertools.islice(iter(stream), 2 * _LENGTH))


def _share_of_worker(stream: Any, number: int, count: int) -> list[Any]:
    before = worker._worker_info
    worker._worker_info = worker.WorkerInfo(id=number, num_workers=count, seed=0, dataset=Dataset())
    try:
        return _samples(stream)
    finally:
        worker._worker_info = before


def _try(stream: Any) -> None:
    """It must give the sampler's samples in their order, and share them out among any workers."""
    order, names = _Order(), [f"sample {index:03}" for index in range(_LENGTH)]
    twin, expected = with_attributes(stream, dataset=names, sampler=order), [names[at] for at in order]
    require(_samples(twin) == expected, stream, "other samples than its sampler asks for")
    for count in (1, 2, 3):
        for number, share in enumerate(shares_of_workers(twin, count)):
            is_alike = _share_of_worker(twin, number, count) == [names[at] for at in share]
            require(is_alike, stream, "workers that do not take its sampler's indices in turns")


def check(stream: Any) -> None:
    declare(
        stream,
        reads="shard_sampler shard_chunk_size",
        ignores="dataset sampler",
        check=functools.partial(_try, stream),
    )
    require_values(stream, shard_sampler=True)
