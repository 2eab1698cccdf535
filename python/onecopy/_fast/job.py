"""A loader that has been translated."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from onecopy._fast.datasets import Translated, translated
from onecopy._fast.native_dataset import NativeDataset
from onecopy._fast.obstacles import Obstacle, full_name
from onecopy._fast.registry import Registry


def samples_of(loader: Any, registry: Registry) -> Any:
    """The dataset that takes indices. detectron2 hides it, with its sampler, in one that is a stream."""
    is_stream = full_name(type(loader.dataset)) in registry.streams
    return loader.dataset.dataset if is_stream else loader.dataset


@dataclass
class Job:
    dataset: Any
    translated: Translated
    parts: list[NativeDataset]
    collate_fn: Any
    batch_size: int
    stream: Any  # detectron2's, if the indices come from there
    stacks: list[bool]  # for each part

    @classmethod
    def of(cls, loader: Any, registry: Registry) -> "Job":
        dataset = samples_of(loader, registry)
        found = translated(dataset, registry)
        if loader.batch_sampler is None:
            raise Obstacle("it makes no batches (batch_size=None)")
        stream = None if dataset is loader.dataset else loader.dataset
        if stream is not None:
            registry.streams[full_name(type(stream))](stream)
        parts = [NativeDataset(part, registry.identity_in_store) for part in found.parts]
        if len(parts) > 1 and any(part.recipe(None, 0).mixes for part in parts):
            raise Obstacle("it mixes images, and has several datasets")
        samplers = [loader, loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None)]
        sizes = (getattr(each, "batch_size", None) for each in samplers)
        batch_size = next((size for size in sizes if type(size) is int), 1)
        stacks = [part.stacks(loader.collate_fn, batch_size) for part in found.parts]
        return cls(dataset, found, parts, loader.collate_fn, batch_size, stream, stacks)

    @property
    def name(self) -> str:
        return type(self.dataset).__name__

    def batches_of_stream(self, drop_last: bool) -> Iterator[list[Any]]:
        indices = iter(self.stream.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not drop_last:
                yield batch
