"""torchvision's own steps, and the arguments of its detectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from onecopy import _core
from onecopy._errors import InputError
from onecopy._pillow import blend_rounds
from onecopy.vision._arguments import native_resample
from onecopy.vision._frameworks.common import PermuteChannels
from onecopy.vision._frameworks.samples import (
    Fields,
    instance_fields,
    unpadded_images,
)
from onecopy.vision._frameworks.tensors import (
    as_tensor,
    imported,
    is_on_cpu,
)
from onecopy.vision._transforms import Build, ColorJitter, RandomApply, RandomChoice, Step, Transform

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class BestIoUCrop(Transform):
    """Keeps a part that overlaps at least one box enough, as its RandomIoUCrop does."""

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.best_iou_crop()


@dataclass(frozen=True)
class LeastSize(Transform):
    """Fails a sample whose image is smaller on either side, as its RandomCrop does."""

    size: tuple[int, int]

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.least_size(self.size)


@dataclass(frozen=True)
class RoundedPolicy(Transform):
    """Is its RandAugment or TrivialAugmentWide, with magnitudes that are rounded as its own floats are.

    Attributes:
        magnitude: RandAugment's, from 0 to 30, or None for TrivialAugmentWide.
        is_v2: Whether Solarize's threshold is kept as a share of 255.
    """

    count: int
    magnitude: int | None
    fill: tuple[int, ...]
    resample: str
    is_v2: bool

    def _native(self, build: Build) -> _core.Transform:
        is_wide = self.magnitude is None
        magnitudes = _magnitudes(is_wide, self.is_v2)
        kind = _core.Policy.TRIVIAL_AUGMENT if is_wide else _core.Policy.RAND_AUGMENT
        resamples = [native_resample(self.resample)]
        return _core.Transform.listed_policy(
            kind, self.count, self.magnitude or 0, 0, self.fill, resamples, blend_rounds(), magnitudes
        )


def _magnitudes(is_wide: bool, is_v2: bool) -> dict[str, Sequence[float]]:
    def bins(first: float, last: float) -> list[float]:
        floats: list[float] = imported("torch").linspace(first, last, 31).tolist()
        return floats

    found: dict[str, Sequence[float]] = {
        **dict.fromkeys(("ShearX", "ShearY"), bins(0, 0.99 if is_wide else 0.3)),
        **dict.fromkeys(("Brightness", "Color", "Contrast", "Sharpness"), bins(0, 0.99 if is_wide else 0.9)),
        "Rotate": bins(0, 135 if is_wide else 30),
        "Solarize": [255 * share for share in bins(1, 0)] if is_v2 else bins(255, 0),
    }
    if is_wide:
        found["TranslateX"] = found["TranslateY"] = list(map(int, bins(0, 32)))
    return found


def photometric_distortion() -> list[Step]:
    """Returns the steps of its RandomPhotometricDistort."""
    contrast = RandomApply(ColorJitter(contrast=0.5))
    colour = [RandomApply(ColorJitter(saturation=0.5)), RandomApply(ColorJitter(hue=0.05))]
    return [
        RandomApply(ColorJitter(brightness=0.125)),
        RandomChoice([[contrast, *colour], [*colour, contrast]]),
        RandomApply(PermuteChannels()),
    ]


def _from_0_to_1(image: Tensor) -> Tensor:
    torch = imported("torch")
    if is_on_cpu(image) and torch.get_default_dtype() == torch.float32:
        return as_tensor(np.divide(image.numpy(), 255, dtype=np.float32))
    return image / 255


def converted(batch: Fields) -> tuple[list[Tensor], list[dict[str, Any]]]:
    instances, images = instance_fields(batch), unpadded_images(batch)
    if as_tensor(batch.images).is_floating_point():
        if batch.label_maps is not None:
            raise InputError(
                "this form is for detectors. For segmentation, use batch.images and batch.label_maps.long()."
            )
        raise InputError("torchvision's detectors normalise for themselves. Leave out Normalize.")
    targets, uint8 = [], imported("torch").uint8
    for own, image_id in zip(instances, batch.image_ids, strict=True):
        target = {"boxes": own["boxes"], "labels": own["labels"], "image_id": image_id}
        for name, field in (("masks", "masks"), ("iscrowd", "crowds")):
            if field in own:
                target[name] = own[field].view(uint8)
        if "keypoints" in own:
            target["keypoints"] = own["keypoints"]
        targets.append(target)
    return list(map(_from_0_to_1, images)), targets
