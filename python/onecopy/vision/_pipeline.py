import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._errors import (
    ArgumentTypeError,
    Error,
    ImageError,
    InputError,
    MissingFileError,
    checked_choice,
    checked_integer,
    warn,
)
from onecopy._os.resources import local_ranks, usable_cores
from onecopy.vision._batch import Batch
from onecopy.vision._detection import Detection
from onecopy.vision._ranks import rank_and_world_size
from onecopy.vision._transforms import Transform

_MAX_DEFAULT_THREADS = 16
_MAX_SKIP_WARNINGS = 10


def _array_converter(output: str) -> Callable[[Any], Any]:
    if checked_choice("output", output, "torch", "numpy") == "numpy":
        return lambda array: array
    try:
        import torch
    except ImportError as error:
        raise InputError(
            f"batches are torch tensors, but {error}. Install torch, or pass output='numpy'."
        ) from None
    return torch.from_numpy


class Pipeline:
    """Batches of decoded, transformed and padded images with their boxes, made by native threads.

    Each `iter()` is the next epoch. A batch depends only on the seed, the epoch and the rank, never on
    `threads`. docs/pipeline.md describes the options.
    """

    def __init__(
        self,
        dataset: Detection,
        transforms: Iterable[Transform] = (),
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        group_by_aspect: bool | None = None,
        first_label: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        output: str = "torch",
        on_error: str = "raise",
    ) -> None:
        if not isinstance(dataset, Detection):
            raise ArgumentTypeError(f"dataset must be a vision.Detection, not {type(dataset).__name__}.")
        steps = list(transforms) if isinstance(transforms, Iterable) else [transforms]
        for step in steps:
            if not isinstance(step, Transform):
                raise ArgumentTypeError(f"{step!r} is not one of onecopy.vision's transforms.")
        self._dataset = dataset
        self._batch_size = checked_integer("batch_size", batch_size, 1)
        self._grouped = bool(shuffle if group_by_aspect is None else group_by_aspect)
        self._skips = checked_choice("on_error", on_error, "raise", "skip") == "skip"
        self._convert = _array_converter(output)
        if threads is None:
            threads = max(1, min(usable_cores() // local_ranks(), _MAX_DEFAULT_THREADS))
        self._threads = checked_integer("threads", threads, 1, 1024)
        rank, self._world_size = rank_and_world_size(rank, world_size)
        seed = checked_integer("seed", seed, -(2**63), 2**64 - 1) % 2**64
        self._sampling = _core.Sampling(
            self._batch_size, bool(shuffle), bool(drop_last), seed, rank, self._world_size
        )
        self._recipe = _core.Recipe(
            dataset._native,
            os.fsencode(dataset._folder),
            dataset._apply_exif,
            [step._native() for step in steps],
            seed,
            checked_integer("first_label", first_label, 0),
        )
        # Two batches ahead, or more if it takes more to give every thread two images.
        self._depth = max(2, -(-2 * self._threads // self._batch_size))
        self._pool = _core.SlabPool(self._depth + 2)
        self._next_epoch = 0
        self._stats = {"images": 0, "batches": 0, "skipped": 0, "empty_boxes": 0}
        self._survey = dataset._native.survey()
        if self._survey.orphans:
            warn(
                f"{dataset._name}: {self._survey.orphans} annotations, the first being "
                f"$.annotations[{self._survey.first_orphan}], belong to no image and go unused."
            )

    def __len__(self) -> int:
        """Batches in an epoch, the same on every rank."""
        return -(-self._sampling.samples_per_rank(len(self._dataset)) // self._batch_size)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next `iter()`. Later ones count on from it."""
        self._next_epoch = checked_integer("epoch", epoch, 0, 2**63)

    def stats(self) -> dict[str, Any]:
        """Totals over all epochs: `images`, `batches`, `skipped` images, and `empty_boxes` left out."""
        return dict(self._stats)

    def __iter__(self) -> Iterator[Batch]:
        epoch, self._next_epoch = self._next_epoch, self._next_epoch + 1
        return _EpochIterator(self, epoch, self._sampling.order(self._survey, epoch, self._grouped))

    def _start(self, epoch: int, order: NDArray[np.uint32], batch_size: int) -> _core.Epoch:
        return _core.Epoch(self._recipe, epoch, order, batch_size, self._depth, self._threads, self._pool)

    def _skip_or_raise(self, error: Error) -> None:
        if not isinstance(error, ImageError | MissingFileError):
            raise error
        if not self._skips:
            raise type(error)(f"{error} Mend the file, or pass on_error='skip' to go on without it.")
        self._stats["skipped"] += 1
        if self._stats["skipped"] <= _MAX_SKIP_WARNINGS:
            warn(f"skipped an image: {error}")

    def _deliver(self, made: dict[str, Any]) -> Batch:
        if made["empty_boxes"] and not self._stats["empty_boxes"]:
            warn(
                f"{self._dataset._name} has boxes with no area inside their image. They are left out, and "
                "counted in stats()['empty_boxes']."
            )
        self._stats["empty_boxes"] += made["empty_boxes"]
        self._stats["images"] += len(made["rows"])
        self._stats["batches"] += 1
        return Batch(
            images=self._convert(made["images"]),
            sizes=self._convert(made["sizes"]),
            image_ids=list(map(self._dataset._native.image_id, made["rows"])),
            boxes=list(map(self._convert, made["boxes"])),
            labels=list(map(self._convert, made["labels"])),
        )


class _EpochIterator(Iterator[Batch]):
    """After a bad image has raised, it goes on with the next batch."""

    def __init__(self, pipeline: Pipeline, epoch: int, order: NDArray[np.uint32]) -> None:
        self._pipeline, self._epoch, self._order = pipeline, epoch, order
        self._threads = pipeline._start(epoch, order, pipeline._batch_size)
        self._steps = self._skipped = 0

    def __next__(self) -> Batch:
        while made := self._threads.next():
            self._steps += 1
            for _, error in made["failures"]:
                self._pipeline._skip_or_raise(error)
                self._skipped += 1
                self._last_error = error
            if made["rows"]:
                return self._pipeline._deliver(made)
            if self._pipeline._world_size > 1:
                return self._stand_in()
        skipped, self._skipped = self._skipped, 0
        if skipped and skipped == len(self._order):
            raise self._nothing_loads()
        if skipped:
            warn(f"epoch {self._epoch} skipped {skipped} of {len(self._order)} images.")
        raise StopIteration

    def _stand_in(self) -> Batch:
        """The next good image, for a batch that lost all its own: a missed step hangs the other ranks."""
        following = np.roll(self._order, -self._steps * self._pipeline._batch_size)
        threads = self._pipeline._start(self._epoch, following, 1)
        while made := threads.next():
            if made["rows"]:
                return self._pipeline._deliver(made)
        raise self._nothing_loads()

    def _nothing_loads(self) -> Error:
        return ImageError(f"none of the {len(self._order)} images loads. The last error: {self._last_error}")
