"""detectron2's own steps, and the inputs of its models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy.vision._arguments import Interval
from onecopy.vision._frameworks.samples import Fields, samples_of
from onecopy.vision._frameworks.tensors import imported
from onecopy.vision._transforms import Build, Transform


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


def converted(batch: Fields) -> list[dict[str, Any]]:
    structures = imported("detectron2.structures")
    inputs = []
    for sample in samples_of(batch):
        instances = structures.Instances(
            sample.size, gt_boxes=structures.Boxes(sample.boxes), gt_classes=sample.labels
        )
        if sample.masks is not None:
            instances.gt_masks = structures.BitMasks(sample.masks)
        if sample.polygons is not None:
            instances.gt_masks = structures.PolygonMasks(sample.polygons)
        if sample.keypoints is not None:
            instances.gt_keypoints = structures.Keypoints(sample.keypoints)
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
