"""The set-ups of torchvision and timm for ImageNet."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from onecopy.vision import _transforms as t
from onecopy.vision._arguments import (
    checked_number,
)
from onecopy.vision._frameworks.common import IMAGENET_MEAN, IMAGENET_STD
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._recipes.common import checked_side, pipeline_of
from onecopy.vision._transforms import Step

if TYPE_CHECKING:
    from onecopy.vision._options import Dataset


def imagenet(dataset: Dataset, *, train: bool = True, size: int = 224, **options: Any) -> Pipeline:
    """Load as torchvision does for ImageNet, from an `ImageFolder`: normalised float32 RGB."""
    transforms: list[Step] = [t.RandomResizedCrop(size), t.RandomFlip()]
    if not train:
        transforms = [t.ResizeShortestEdge(size * 256 // 224, round_down=True), t.CenterCrop(size)]
    transforms.append(t.Normalize(IMAGENET_MEAN, IMAGENET_STD))
    return pipeline_of(dataset, transforms, train, {"group_by_aspect": False}, options)


def timm(
    dataset: Dataset,
    *,
    train: bool = True,
    size: int = 224,
    randaugment: float | None = None,
    color_jitter: float = 0.4,
    erasing: float = 0.0,
    mixup: float = 0.0,
    cutmix: float = 0.0,
    resample: Literal["bilinear", "bicubic"] | None = None,
    crop_pct: float = 0.875,
    **options: Any,
) -> Pipeline:
    """Load as timm's `train.py` does, from an `ImageFolder`: normalised float32 RGB.

    DeiT has `randaugment=9, erasing=0.25, mixup=0.8, cutmix=1, resample="bicubic"`.

    Args:
        randaugment: The magnitude M of "rand-mM-mstd0.5-inc1", which takes the place of the colour jitter.
        color_jitter: The strength for brightness, contrast and saturation.
        erasing: The probability of erasing a part with noise.
        mixup: The alpha of MixUp, which gives `batch.soft_labels`. Each sample has its own weight.
        cutmix: The alpha of CutMix. With both, a sample gets either.
        resample: By default it is drawn each time in training, and is bicubic in evaluation.
        crop_pct: In evaluation, the share of the shorter side that is kept.
    """
    size = checked_side("size", size)
    normalize = t.Normalize(IMAGENET_MEAN, IMAGENET_STD)
    own = {"group_by_aspect": False, "drop_last": train}
    if not train:
        shorter = math.floor(size / checked_number("crop_pct", crop_pct, 0.25, 4))
        resize = t.ResizeShortestEdge(shorter, round_down=True, resample=resample or "bicubic")
        return pipeline_of(dataset, [resize, t.CenterCrop(size), normalize], train, own, options)
    filters = [resample] if resample else ["bilinear", "bicubic"]
    colour: Step = t.ColorJitter(color_jitter, color_jitter, color_jitter)
    if randaugment is not None:
        fill = [round(level) for level in IMAGENET_MEAN]
        colour = t.RandAugment(2, randaugment, style="timm", magnitude_std=0.5, fill=fill, resample=filters)
    transforms: list[Step] = [
        t.RandomChoice([t.RandomResizedCrop(size, resample=each) for each in filters]),
        t.RandomFlip(),
        colour,
    ]
    mixers = [kind(alpha) for kind, alpha in ((t.MixUp, mixup), (t.CutMix, cutmix)) if alpha]
    if mixers:
        transforms.append(t.RandomChoice(mixers))
    transforms.append(normalize)
    if erasing:
        transforms.append(t.RandomErasing(erasing, scale=(0.02, 1 / 3), ratio=(0.3, 1 / 0.3), fill="noise"))
    return pipeline_of(dataset, transforms, train, own, options)
