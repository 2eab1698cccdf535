"""Has detectron2's own steps, and makes the inputs of its models."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy.vision._arguments import Interval
from onecopy.vision._frameworks.assembly import assembled
from onecopy.vision._frameworks.samples import Fields, samples_of
from onecopy.vision._frameworks.tensors import imported
from onecopy.vision._transforms import Build, Transform

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class ResizeScale(Transform):
    """Fits the image into `size` times a factor drawn from `scale`."""

    size: tuple[int, int]
    scale: Interval

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.scale_into(self.size, self.scale)


@dataclass(frozen=True)
class FixedSizeCrop(Transform):
    """Keeps a part of `size`. A smaller image is filled up to that, if there is a `fill`."""

    size: tuple[int, int]
    fill: Sequence[int] | None

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.fixed_size_crop(self.size, self.fill)


@functools.cache
def _structures() -> ModuleType:
    return imported("detectron2.structures")


def instances_of(
    size: tuple[int, int],
    boxes: Tensor,
    labels: Tensor,
    *,
    masks: Tensor | None = None,
    polygons: list[list[NDArray[np.float64]]] | None = None,
    keypoints: Tensor | None = None,
) -> Any:
    """Returns the `Instances` of an image of `size`. Each array has a row an instance; boxes are float32."""
    structures = _structures()
    fields = {"gt_boxes": assembled(structures.Boxes, {"tensor": boxes}), "gt_classes": labels}
    if masks is not None:
        fields["gt_masks"] = structures.BitMasks(masks)
    if polygons is not None:
        fields["gt_masks"] = assembled(structures.PolygonMasks, {"polygons": polygons})
    if keypoints is not None:
        fields["gt_keypoints"] = structures.Keypoints(keypoints)
    return assembled(structures.Instances, {"_image_size": size, "_fields": fields})


def converted(batch: Fields) -> list[dict[str, Any]]:
    structures, inputs = _structures(), []
    for sample in samples_of(batch):
        instances = instances_of(
            sample.size, sample.boxes.float(), sample.labels, masks=sample.masks, keypoints=sample.keypoints
        )
        if sample.polygons is not None:  # a user may have edited them, so detectron2 checks them
            instances.gt_masks = structures.PolygonMasks(sample.polygons)
        if sample.crowds is not None:
            instances = instances[~sample.crowds]
        height, width = sample.original_size
        inputs.append(
            {
                "image": sample.image,
                "instances": instances,
                "image_id": sample.id,
                "height": height,
                "width": width,
            }
        )
    return inputs
