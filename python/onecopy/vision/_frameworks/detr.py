"""The steps and the targets of DETR and its heirs, RT-DETR and RF-DETR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy.vision._frameworks.samples import (
    Fields,
    instance_counts,
    original_sizes,
    unpacked_masks,
)
from onecopy.vision._frameworks.tensors import (
    as_tensor,
    beside,
    by_rows,
    centres_and_sides,
    is_on_cpu,
    joined,
)
from onecopy.vision._transforms import Build, Transform

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class DetrResize(Transform):
    """Scales the shorter side to one of `sizes`, and rounds the other as DETR or RF-DETR does."""

    sizes: Sequence[int]
    max_size: int | None = None
    rounding: _core.Rounding = _core.Rounding.DETR

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.resize_shortest_edge(
            list(self.sizes), self.max_size, self.rounding, _core.Resample.BILINEAR
        )


@dataclass(frozen=True)
class BatchResize(Transform):
    """Resizes all the images of a batch to one square, drawn from `sizes`, as RT-DETR does."""

    sizes: Sequence[int]

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.batch_resize(list(self.sizes))


def rf_detr_resize(sizes: Sequence[int], max_size: int | None = None) -> DetrResize:
    return DetrResize(sizes, max_size, _core.Rounding.RF_DETR)


def relative_boxes(boxes: Tensor, sides: Tensor) -> Tensor:
    """Returns centres, widths and heights as shares of `sides`, which has width and height twice over."""
    return centres_and_sides(boxes) / sides


def box_areas(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def _padding_mask(images: Tensor, sizes: NDArray[np.int64]) -> Tensor:
    height, width = images.shape[2:]
    below = (np.arange(height) >= sizes[:, :1])[:, :, None]
    to_the_right = (np.arange(width) >= sizes[:, 1:])[:, None, :]
    if is_on_cpu(images):
        return as_tensor(below | to_the_right)
    return beside(images, below) | beside(images, to_the_right)


def converted(batch: Fields) -> tuple[Tensor, Tensor, list[dict[str, Any]]]:
    counts, images = instance_counts(batch), as_tensor(batch.images)
    sizes = np.array(batch.sizes.tolist(), np.int64)
    boxes, labels = joined(batch.boxes), joined(batch.labels)

    def for_each_image(rows: object) -> tuple[Tensor, ...]:
        return beside(labels, np.array(rows, np.int64)).to(labels.dtype).unbind()

    sides = beside(boxes, sizes[:, [1, 0, 1, 0]].astype(np.float32).repeat(counts, 0))
    crowds = labels.new_zeros(len(labels)) if batch.crowds is None else joined(batch.crowds).long()
    numbers = for_each_image([[each if type(each) is int else 0] for each in batch.image_ids])
    columns = {
        "boxes": by_rows(lambda rows, own: relative_boxes(rows, own.to(rows.dtype)), boxes, sides).split(
            counts
        ),
        "labels": labels.split(counts),
        "image_id": [
            number if type(given) is int else given
            for number, given in zip(numbers, batch.image_ids, strict=True)
        ],
        "area": by_rows(box_areas, boxes).split(counts),
        "iscrowd": crowds.split(counts),
        "orig_size": for_each_image(original_sizes(batch)),
        "size": for_each_image(sizes),
    }
    if batch.masks is not None:
        columns["masks"] = unpacked_masks(batch)
    targets = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return images, _padding_mask(images, sizes), targets
