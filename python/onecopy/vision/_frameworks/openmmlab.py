"""Has the own steps of mmdetection and mmsegmentation, and makes the inputs of mmdetection's models."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy.vision._arguments import Interval
from onecopy.vision._frameworks.assembly import assembled
from onecopy.vision._frameworks.samples import Fields, samples_of
from onecopy.vision._frameworks.tensors import imported
from onecopy.vision._transforms import Build, MixUp, RandomAffine, Transform

if TYPE_CHECKING:
    from torch import Tensor

MmdetBatch = dict[str, list[Any]]


@dataclass(frozen=True)
class FitForMixing(Transform):
    """Scales the longer side to `size` and rounds both sides down, as mmdetection's Mosaic and MixUp do."""

    size: int

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.resize_longest_edge(self.size, True, _core.Resample.BILINEAR)


@dataclass(frozen=True)
class RandomResize(Transform):
    """Fits the image into `size` times a factor drawn from `factor`, as in mmcv."""

    size: tuple[int, int]
    factor: Interval

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_resize(self.size, self.factor)


@dataclass(frozen=True)
class RandomRescale(Transform):
    """Scales the image by a factor drawn from `factor`, as YOLOX's MixUp does to its partner."""

    factor: Interval

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_rescale(self.factor)


@dataclass(frozen=True)
class FillUp(Transform):
    """Fills up at the right and bottom: to `least`, then to a square if asked, then to a multiple."""

    least: tuple[int, int]
    is_square: bool
    multiple: int
    fill: Sequence[int]

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.fill_up(self.least, self.is_square, self.multiple, self.fill)


@dataclass(frozen=True)
class BalancedCrop(Transform):
    """Tries for a part of `size` in which no label has `max_share` of the pixels, as in mmsegmentation."""

    size: tuple[int, int]
    max_share: float

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.balanced_crop(self.size, self.max_share)


@dataclass(frozen=True)
class AddToHsv(Transform):
    """Adds up to `most` of OpenCV's units to hue, saturation and value, each half the time, as in YOLOX."""

    most: tuple[int, int, int]

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.add_to_hsv(self.most)


@dataclass(frozen=True)
class RandomLevels(Transform):
    """Multiplies the levels by a gain and adds an offset, as mmsegmentation does."""

    gain: Interval
    offset: Interval

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_levels(self.gain, self.offset)


@dataclass(frozen=True)
class Refusable(Transform):
    """Runs a step that refuses a sample in which it leaves no box.

    Attributes:
        spares_empty: Whether a sample passes that had no box before the step.
        takes_another: Whether a partner then takes the sample's place. Otherwise the step runs again.
    """

    step: Transform
    spares_empty: bool
    takes_another: bool
    tries: int

    def _native(self, build: Build) -> _core.Transform:
        [step] = build.steps([self.step])
        return _core.Transform.refusable(step, self.spares_empty, self.takes_another, self.tries)


class YoloxAffine(RandomAffine):
    """Warps about the top left corner, and turns clockwise."""

    _manner = _core.AffineManner.YOLOX


class YoloxMixUp(MixUp):
    """Blends the image with a partner that has boxes."""

    _needs_boxes = True


class _Classes(NamedTuple):
    data_sample: type
    instances: type
    boxes: type
    bitmap_masks: type
    polygon_masks: type


@functools.cache
def _classes() -> _Classes:
    masks = imported("mmdet.structures.mask")
    return _Classes(
        imported("mmdet.structures").DetDataSample,
        imported("mmengine.structures").InstanceData,
        imported("mmdet.structures.bbox").HorizontalBoxes,
        masks.BitmapMasks,
        masks.PolygonMasks,
    )


def horizontal_boxes(boxes: Tensor) -> Any:
    return assembled(_classes().boxes, {"tensor": boxes})


def bitmap_masks(masks: NDArray[np.bool_]) -> Any:
    _, height, width = masks.shape
    return assembled(
        _classes().bitmap_masks, {"height": height, "width": width, "masks": masks.view(np.uint8)}
    )


def instance_data(fields: dict[str, Any]) -> Any:
    """Returns an `InstanceData`. Each of its fields must have a row for each instance."""
    return assembled(_classes().instances, {"_metainfo_fields": set(), "_data_fields": set(fields), **fields})


def data_sample(metadata: dict[str, Any], instances: Any, ignored: Any) -> Any:
    """Returns a `DetDataSample`, from two of `instance_data`."""
    attributes = {
        "_metainfo_fields": set(metadata),
        # mmengine lists each of its properties under both names.
        "_data_fields": {"gt_instances", "_gt_instances", "ignored_instances", "_ignored_instances"},
        "_gt_instances": instances,
        "_ignored_instances": ignored,
        **metadata,
    }
    return assembled(_classes().data_sample, attributes)


def batch_of(images: list[Tensor], data_samples: list[Any]) -> MmdetBatch:
    """Returns what mmengine's `pseudo_collate` makes of the samples."""
    return {"inputs": images, "data_samples": data_samples}


def _geometry(matrix: list[list[float]] | None) -> dict[str, Any]:
    """Returns the metadata by which mmdetection takes predictions back to the file, if that is known."""
    if matrix is None:
        return {}
    (xx, xy, _), (yx, yy, _), _ = matrix
    directions = {(True, False): "horizontal", (False, True): "vertical", (True, True): "diagonal"}
    direction = directions.get((xx < 0, yy < 0))
    return {
        "scale_factor": (math.hypot(xx, yx), math.hypot(xy, yy)),
        "flip": direction is not None,
        "flip_direction": direction,
    }


def converted(batch: Fields) -> MmdetBatch:
    polygon_masks, images, data_samples = _classes().polygon_masks, [], []
    for sample in samples_of(batch):
        instances = instance_data({"bboxes": sample.boxes, "labels": sample.labels})
        if sample.masks is not None:
            instances.masks = bitmap_masks(sample.masks.cpu().numpy())
        if sample.polygons is not None:
            instances.masks = polygon_masks(sample.polygons, *sample.size)
        if sample.crowds is None:
            parts = instances, instances[sample.labels < 0]
        else:
            parts = instances[~sample.crowds], instances[sample.crowds]
        metadata = {"img_id": sample.id, "ori_shape": sample.original_size, "img_shape": sample.size}
        images.append(sample.image)
        data_samples.append(data_sample(metadata | _geometry(sample.matrix), *parts))
    return batch_of(images, data_samples)
