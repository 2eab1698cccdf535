"""The own steps of mmdetection and mmsegmentation, and the inputs of mmdetection's models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy.vision._arguments import Interval
from onecopy.vision._frameworks.samples import Fields, samples_of
from onecopy.vision._frameworks.tensors import imported
from onecopy.vision._transforms import Build, MixUp, RandomAffine, Transform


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


class YoloxAffine(RandomAffine):
    """Warps about the top left corner, and turns clockwise."""

    _manner = _core.AffineManner.YOLOX


class YoloxMixUp(MixUp):
    """Blends the image with a partner that has boxes."""

    _needs_boxes = True


def _mmdet_geometry(matrix: list[list[float]] | None) -> dict[str, Any]:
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


def converted(batch: Fields) -> dict[str, list[Any]]:
    structures, masks = imported("mmdet.structures"), imported("mmdet.structures.mask")
    instance_data = imported("mmengine.structures").InstanceData
    inputs, data_samples = [], []
    for sample in samples_of(batch):
        instances = instance_data(bboxes=sample.boxes, labels=sample.labels)
        if sample.masks is not None:
            instances.masks = masks.BitmapMasks(sample.masks.cpu().numpy().view("uint8"), *sample.size)
        if sample.polygons is not None:
            instances.masks = masks.PolygonMasks(sample.polygons, *sample.size)
        data = structures.DetDataSample(
            metainfo={
                "img_id": sample.id,
                "ori_shape": sample.original_size,
                "img_shape": sample.size,
                **_mmdet_geometry(sample.matrix),
            }
        )
        is_crowd = sample.labels < 0 if sample.crowds is None else sample.crowds
        data.gt_instances = instances if sample.crowds is None else instances[~is_crowd]
        data.ignored_instances = instances[is_crowd]
        inputs.append(sample.image)
        data_samples.append(data)
    return {"inputs": inputs, "data_samples": data_samples}
