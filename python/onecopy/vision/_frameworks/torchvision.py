"""torchvision's own steps, and the arguments of its detectors."""

from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._errors import InputError
from onecopy.vision._frameworks.common import PermuteChannels
from onecopy.vision._frameworks.samples import Fields, samples_of
from onecopy.vision._transforms import Build, ColorJitter, RandomApply, RandomChoice, Step, Transform


@dataclass(frozen=True)
class BestIoUCrop(Transform):
    """Keeps a part that overlaps at least one box enough, as its RandomIoUCrop does."""

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.best_iou_crop()


def photometric_distortion() -> list[Step]:
    """Returns the steps of its RandomPhotometricDistort."""
    contrast = RandomApply(ColorJitter(contrast=0.5))
    colour = [RandomApply(ColorJitter(saturation=0.5)), RandomApply(ColorJitter(hue=0.05))]
    return [
        RandomApply(ColorJitter(brightness=0.125)),
        RandomChoice([[contrast, *colour], [*colour, contrast]]),
        RandomApply(PermuteChannels()),
    ]


def converted(batch: Fields) -> tuple[list[Any], list[dict[str, Any]]]:
    images, targets = [], []
    for sample in samples_of(batch):
        if sample.image.is_floating_point() and batch["label_maps"] is not None:
            raise InputError(
                "this form is for detectors. For segmentation, use batch.images and batch.label_maps.long()."
            )
        if sample.image.is_floating_point():
            raise InputError("torchvision's detectors normalise for themselves. Leave out Normalize.")
        target = {"boxes": sample.boxes, "labels": sample.labels, "image_id": sample.id}
        for name, value in (("masks", sample.masks), ("iscrowd", sample.crowds)):
            if value is not None:
                target[name] = value.view(sample.image.dtype)
        if sample.keypoints is not None:
            target["keypoints"] = sample.keypoints
        images.append(sample.image / 255)
        targets.append(target)
    return images, targets
