"""A loader's dataset and collate_fn, translated for the native threads."""

import array
import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch

from onecopy._fast.datasets import Located, translated
from onecopy._fast.declarations import collecting
from onecopy._fast.edits import holds_shared_memory
from onecopy._fast.native_dataset import NativeDataset
from onecopy._fast.native_images import NativeImages
from onecopy._fast.points import NativePoints, PointTranslation
from onecopy._fast.reach import Reach
from onecopy._fast.registry import Registry
from onecopy._fast.translation import BatchMaker, ImageTranslation, Indices, Translation
from onecopy._fast.unsupported import Unsupported

_MOST_VISITS_COUNTED = 2048


def _native(part: Translation[Any], registry: Registry, is_probe: bool) -> NativeDataset[Any, Any]:
    if isinstance(part, PointTranslation):
        return NativePoints(part, registry.identity_in_store, is_probe)
    assert isinstance(part, ImageTranslation)
    return NativeImages(part, registry.identity_in_store, is_probe)


def _visited_rows(locate: Callable[[Indices], Located], length: int, part: int) -> list[int]:
    """Returns the rows of one part behind evenly spread indices of the outer dataset."""
    count = min(length, _MOST_VISITS_COUNTED)
    parts, rows = locate(np.arange(count, dtype=np.int64) * length // count)
    return list((rows if parts is None else rows[parts == part]).tolist())


class NativeLoader:
    """It raises Unsupported if the dataset cannot be translated.

    Attributes:
        dataset: The program's own, which takes the sampler's indices.
        parts: The datasets within it.
        declarations: What the tables say of the objects that a sample passes through.
        has_snapshot: Whether `take_snapshot` has succeeded.
        batch_makers: One for each part, once it has. Without them, collate_fn runs in the trainer.
        reach: The framework's code that makes a sample, once it has been tried.
    """

    def __init__(
        self, dataset: Any, collate_fn: Callable[[Any], object], registry: Registry, *, is_probe: bool = False
    ) -> None:
        self.dataset, self.collate_fn, self.registry = dataset, collate_fn, registry
        self.name = type(dataset).__name__
        self.default_dtype = torch.get_default_dtype()  # which torchvision's conversions follow
        with collecting() as self.declarations:
            translations, self.locate = translated(dataset, registry)
        self.parts: list[NativeDataset[Translation[Any], Any]] = [
            _native(part, registry, is_probe) for part in translations
        ]
        for number, part in enumerate(self.parts):
            if isinstance(part, NativePoints) and part.translation.dataset is not dataset and len(dataset):
                part.visited_rows = functools.partial(_visited_rows, self.locate, len(dataset), number)
        if len(self.parts) > 1 and any(part.recipe(None, 0).mixes for part in self.parts):
            raise Unsupported("it mixes images, and has several datasets")
        self.batch_makers: list[BatchMaker[Any]] = []
        self.has_snapshot = False
        self.reach = Reach()

    @property
    def is_random(self) -> bool:
        return any(part.translation.is_random for part in self.parts)

    @property
    def identity(self) -> Hashable:
        """Two loaders have the same one if they have the same records and steps."""
        return self.default_dtype, *((part.key, part.translation.identity) for part in self.parts)

    def locate_any(self, indices: list[Any]) -> Located | None:
        """Returns None unless they are integers within range. The dataset may know what to make of others."""
        try:
            return self.locate(np.frombuffer(array.array("q", indices), np.int64))
        except (TypeError, ValueError, IndexError, OverflowError):
            return None

    def remember_records(self) -> None:
        for part in self.parts:
            part.remember_records()

    def make_batches(self) -> bool:
        """Gets a probe dataset ready to make whole batches. Returns False if its table cannot."""
        makers = [part.translation.batch_maker(self.collate_fn) for part in self.parts]
        self.batch_makers = [maker for maker in makers if maker is not None]
        return len(self.batch_makers) == len(makers)

    def take_snapshot(self, for_gpu: bool = False) -> bool:
        """Gets ready to make whole batches in the trainer. Returns False if they need workers."""
        collates = for_gpu and all(
            part.translation.leaves_workers_for_gpu() and part.translation.collates_on_gpu(self.collate_fn)
            for part in self.parts
        )
        first = self.parts[0].translation
        if not collates and not (first.has_batch_maker and (len(self.parts) == 1 or first.join_batches)):
            return False
        if len({type(part.translation) for part in self.parts}) > 1:
            return False
        if any(part.has_unusual_files for part in self.parts) or holds_shared_memory(self.dataset):
            return False
        snapshots, makers = [], []
        for part in self.parts:
            snapshots.append(part.translation.snapshot())
            if collates:
                continue
            if (maker := snapshots[-1].batch_maker(self.collate_fn)) is None:
                return False
            makers.append(maker)
        for part, snapshot in zip(self.parts, snapshots, strict=True):
            part.translation = snapshot
        self.locate = translated(self.dataset, self.registry, is_snapshot=True).locate
        self.batch_makers, self.has_snapshot = makers, True
        return True
