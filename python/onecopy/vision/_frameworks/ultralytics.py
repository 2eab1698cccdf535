"""Ultralytics' own steps and constants, and its batch. They follow its documentation and its output."""

import math
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._errors import InputError
from onecopy.vision._arguments import Interval
from onecopy.vision._frameworks.common import YOLO_GREY, PermuteChannels
from onecopy.vision._frameworks.samples import Fields, centres_and_sides, imported, samples_of
from onecopy.vision._transforms import Build, CopyPaste, RandomAffine, Transform

OUTLINE_POINTS = 1000  # to which it resamples each polygon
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


class UltralyticsCopyPaste(CopyPaste):
    """Pastes as `CopyPaste` does, but nothing into an image that has no instance."""

    _spares_backgrounds = True


def scale_factors(scale: float | Interval) -> Interval:
    """Returns the least and the greatest factor for its setting `scale`, which may be a spread about 1."""
    if isinstance(scale, tuple | list):
        return scale
    return max(1 - scale, 0.001), 1 + scale


def rotated_boxes(corners: Any, size: tuple[int, int]) -> Any:
    """Centre, longer side, shorter side and an angle from -45 to 135 degrees, of rectangles."""
    torch = imported("torch")
    edges = corners[:, 1:3] - corners[:, :2]
    lengths, order = edges.norm(dim=2).sort(dim=1, descending=True)
    along = edges[torch.arange(len(edges)), order[:, 0]]
    angles = (torch.atan2(along[:, 1], along[:, 0]) + math.pi / 4) % math.pi - math.pi / 4
    shares = torch.cat([corners.mean(1), lengths], 1) / corners.new_tensor(size[::-1] * 2)
    return torch.cat([shares, angles[:, None]], 1)


def converted(batch: Fields) -> dict[str, Any]:
    torch = imported("torch")
    samples = list(samples_of(batch))
    images = torch.as_tensor(batch["images"])
    if images.is_floating_point():
        raise InputError("Ultralytics' trainers divide by 255 for themselves. Leave out Normalize.")
    height, width = images.shape[2:]

    def joined(name: str) -> Any:
        return torch.cat([getattr(sample, name) for sample in samples])

    made = {
        "img": images,
        "cls": joined("labels").float()[:, None],
        "bboxes": centres_and_sides(joined("boxes"), (height, width)),
        "batch_idx": torch.cat([torch.full_like(each.labels, i) for i, each in enumerate(samples)]).float(),
        "im_file": tuple(batch["paths"] or map(str, batch["image_ids"])),
        "ori_shape": tuple(sample.original_size for sample in samples),
        "resized_shape": tuple(sample.size for sample in samples),
    }
    if batch["matrices"] is not None:
        made["ratio_pad"] = tuple(((y[1], x[0]), (x[2], y[2])) for x, y, _ in batch["matrices"].tolist())
    if batch["oriented_boxes"] is not None:
        made["bboxes"] = rotated_boxes(joined("oriented_boxes"), (height, width))
    if batch["keypoints"] is not None:
        made["keypoints"] = joined("keypoints") / made["cls"].new_tensor([width, height, 1])
    if batch["instance_maps"] is not None:
        maps = torch.as_tensor(batch["instance_maps"])
        made["masks"] = maps.byte() if max(len(sample.labels) for sample in samples) < 256 else maps
        # Its own loader gives the background the last instance's class.
        tables = [torch.cat([each.labels[-1:].sum(0, keepdim=True), each.labels]).float() for each in samples]
        classes = [table.index_select(0, each.flatten()) for table, each in zip(tables, maps, strict=True)]
        made["sem_masks"] = torch.stack(classes).view(maps.shape)
    return made
