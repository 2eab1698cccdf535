"""The steps and the targets of DETR and its heirs, RT-DETR and RF-DETR."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy.vision._frameworks.samples import Fields, centres_and_sides, imported, samples_of
from onecopy.vision._transforms import Build, Transform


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


def rf_detr_resize(sizes: Sequence[int]) -> DetrResize:
    return DetrResize(sizes, rounding=_core.Rounding.RF_DETR)


def converted(batch: Fields) -> tuple[Any, Any, list[dict[str, Any]]]:
    torch = imported("torch")
    images = torch.as_tensor(batch["images"])
    is_padding = torch.ones_like(images[:, 0], dtype=torch.bool)
    targets = []
    for mask, sample in zip(is_padding, samples_of(batch), strict=True):
        mask[: sample.size[0], : sample.size[1]] = False
        target = {
            "boxes": centres_and_sides(sample.boxes, sample.size),
            "labels": sample.labels,
            "image_id": sample.labels.new_tensor([sample.id]) if type(sample.id) is int else sample.id,
            "area": (sample.boxes[:, 2:] - sample.boxes[:, :2]).prod(1),
            "iscrowd": torch.zeros_like(sample.labels) if sample.crowds is None else sample.crowds.long(),
            "orig_size": sample.labels.new_tensor(sample.original_size),
            "size": sample.labels.new_tensor(sample.size),
        }
        targets.append(target if sample.masks is None else {**target, "masks": sample.masks})
    return images, is_padding, targets
