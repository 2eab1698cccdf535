"""Ultralytics' own steps and constants, and its batch. They follow its documentation and its output."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from onecopy import _core
from onecopy._errors import InputError
from onecopy.vision._arguments import Interval
from onecopy.vision._frameworks.common import YOLO_GREY, PermuteChannels
from onecopy.vision._frameworks.samples import (
    Fields,
    instance_counts,
    original_sizes,
)
from onecopy.vision._frameworks.tensors import (
    as_tensor,
    beside,
    by_rows,
    centres_and_sides,
    imported,
    is_on_cpu,
    joined,
)
from onecopy.vision._transforms import Build, CopyPaste, CutMix, RandomAffine, Transform, sometimes

if TYPE_CHECKING:
    from torch import Tensor


OUTLINE_POINTS = 1000  # to which it resamples each polygon
ORIENTED_OUTLINE_POINTS = 100
MIXUP_ALPHA = 32
SWAP_RED_AND_BLUE = PermuteChannels((2, 1, 0))


@dataclass(frozen=True)
class BatchLetterbox(Transform):
    """Letterboxes into the smallest multiple of `stride` that suits the batch's files, like `rect=True`."""

    size: int
    stride: int

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.batch_letterbox(self.size, self.stride, YOLO_GREY)


class UltralyticsAffine(RandomAffine):
    """Warps as `RandomAffine` does, and drops the instances of which only a sliver is left."""

    _manner = _core.AffineManner.ULTRALYTICS

    def in_manner(self, manner: _core.AffineManner) -> UltralyticsAffine:
        """Returns a copy that fits boxes to outlines as another of its releases does."""
        changed = copy.copy(self)
        changed._manner = manner
        return changed


class UltralyticsCopyPaste(CopyPaste):
    """Pastes as `CopyPaste` does, but nothing into an image that has no instance."""

    _spares_backgrounds = True


class UltralyticsCutMix(CutMix):
    """Cuts as `CutMix` does, but into an image that has no instance only those of which a tenth is left."""

    def _native(self, build: Build) -> _core.Transform:
        partner = build.add_partners(self, 1, self._partner)
        return sometimes(_core.Transform.judging_cut_mix(self._alpha, partner, self._fill, True), self._prob)


def scale_factors(scale: float | Interval) -> Interval:
    """Returns the least and the greatest factor for its setting `scale`, which may be a spread about 1."""
    if isinstance(scale, tuple | list):
        return scale
    return max(1 - scale, 0.001), 1 + scale


def _rotated_boxes(corners: Tensor, sides: Tensor) -> Tensor:
    torch = imported("torch")
    edges = corners[:, 1:3] - corners[:, :2]
    lengths = edges.norm(dim=2)
    is_first_longer = lengths[:, :1] >= lengths[:, 1:]
    along_x, along_y = torch.where(is_first_longer, *edges.unbind(1)).unbind(1)
    angles = (torch.atan2(along_y, along_x) + math.pi / 4) % math.pi - math.pi / 4
    longer_first = torch.where(is_first_longer, lengths, lengths.flip(1))
    shares = torch.cat([corners.mean(1), longer_first], 1) / sides
    boxes: Tensor = torch.cat([shares, angles[:, None]], 1)
    return boxes


def _sides_beside(tensor: Tensor, *sides: int) -> Tensor:
    return beside(tensor, np.array(sides, np.float32)).to(tensor.dtype)


def rotated_boxes(corners: Tensor, size: tuple[int, int]) -> Tensor:
    """Returns each rectangle's centre, longer side and shorter side as shares of `size`, and its angle.

    The angle is in radians, from -45 to 135 degrees.
    """
    height, width = size
    sides = _sides_beside(corners, width, height, width, height)
    return by_rows(lambda rows: _rotated_boxes(rows, sides), corners)


def _class_maps(instance_maps: Tensor, classes: Tensor, counts: list[int]) -> Tensor:
    """Returns the class at each pixel. As in its own loader, the background has the last instance's."""
    # Row i lists image i's classes by their numbers in its map. Place 0 of `padded` is for an empty image.
    padded = joined([classes.new_zeros(1), classes])
    ends, numbers = np.cumsum(counts)[:, None], np.arange(max(counts) + 1)
    own = np.array(counts)[:, None]
    places = np.where(numbers == 0, ends, ends - own + numbers)
    places[(numbers > own) | (own == 0)] = 0
    if not is_on_cpu(instance_maps):
        tables = padded.to(instance_maps.device, non_blocking=True)[beside(instance_maps, places)]
        return tables.gather(1, instance_maps.flatten(1).long()).view(instance_maps.shape)
    maps, found = instance_maps.numpy(), np.empty(instance_maps.shape, np.float32)
    if (maps.max((1, 2)) > counts).any():
        raise InputError(
            "this batch's instance_maps count more instances than it has boxes. After dropping an instance, "
            "number its image's map anew."
        )
    # `take` widens its indices to int64. For one map they stay in the cache, which halves the time.
    for table, instances, out in zip(padded.cpu().numpy()[places], maps, found, strict=True):
        table.take(instances, out=out, mode="clip")
    return as_tensor(found)


def _as_bytes(maps: Tensor) -> Tensor:
    return as_tensor(maps.numpy().astype(np.uint8)) if is_on_cpu(maps) else maps.byte()


def converted(batch: Fields) -> dict[str, Any]:
    counts, images = instance_counts(batch), as_tensor(batch.images)
    if images.is_floating_point():
        raise InputError("Ultralytics' trainers divide by 255 for themselves. Leave out Normalize.")
    height, width = images.shape[2:]
    classes = by_rows(lambda rows: rows.float(), joined(batch.labels))
    if batch.oriented_boxes is not None:
        boxes = rotated_boxes(joined(batch.oriented_boxes), (height, width))
    else:
        corners = joined(batch.boxes)
        sides = _sides_beside(corners, width, height, width, height)
        boxes = by_rows(lambda rows: centres_and_sides(rows) / sides, corners)
    made = {
        "img": images,
        "cls": classes[:, None],
        "bboxes": boxes,
        "batch_idx": beside(classes, np.arange(len(counts), dtype=np.float32).repeat(counts)),
        "im_file": tuple(batch.paths or map(str, batch.image_ids)),
        "ori_shape": tuple(map(tuple, original_sizes(batch))),
        "resized_shape": tuple(map(tuple, batch.sizes.tolist())),
    }
    if batch.matrices is not None:
        made["ratio_pad"] = tuple(((y[1], x[0]), (x[2], y[2])) for x, y, _ in batch.matrices.tolist())
    if batch.keypoints is not None:
        points = joined(batch.keypoints)
        scale = beside(points, np.array([width, height, 1], np.float32))
        made["keypoints"] = by_rows(lambda rows: rows / scale, points)
    if batch.instance_maps is not None:
        maps = as_tensor(batch.instance_maps)
        made["masks"] = _as_bytes(maps) if max(counts) < 256 else maps
        made["sem_masks"] = _class_maps(maps, classes, counts)
    return made
