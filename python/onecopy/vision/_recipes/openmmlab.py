"""The set-ups of mmdetection, mmsegmentation, mmtracking and mmdetection3d."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from onecopy.vision import _transforms as t
from onecopy.vision._arguments import (
    Interval,
    Size,
    checked_interval,
    checked_number,
    checked_size,
)
from onecopy.vision._frameworks import mmseg, openmmlab
from onecopy.vision._frameworks.common import IMAGENET_MEAN, IMAGENET_STD, YOLO_GREY
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._recipes.common import (
    Switch,
    checked_side,
    first_weak_epoch,
    pipeline_of,
)
from onecopy.vision._transforms import Step

if TYPE_CHECKING:
    from onecopy.vision._options import Dataset


_HSV = openmmlab.AddToHsv((5, 30, 30))


def yolov3(dataset: Dataset, *, train: bool = True, normalize: bool = False, **options: Any) -> Pipeline:
    """Load as for mmdetection's multi-scale YOLOv3: BGR from 0 to 255, as float32 in training.

    `normalize` also does what the model would: RGB from 0 to 1, padded to a multiple of 32.
    """
    transforms: list[Step] = [t.Resize(608, keep_ratio=True)]
    if train:
        transforms = [
            t.RandomExpand((1, 2)),
            t.RandomIoUCrop((0.4, 0.5, 0.6, 0.7, 0.8, 0.9)),
            t.Resize(320, up_to=608, keep_ratio=True),
            t.RandomFlip(),
            t.PhotometricDistortion(),
        ]
    if normalize:
        transforms += [t.Normalize(0, 255), t.Pad(32)]
    elif train:
        transforms.append(t.Normalize())
    own = {"bgr": not normalize, "interpolation": "opencv", "crowds": True, "skip_empty": train}
    return pipeline_of(dataset, transforms, train, own, options)


def _filled_up(size: int) -> Step:
    return t.Letterbox(size, fill=YOLO_GREY, center=False, scale_up=False)


def _mmdet_options(skip_empty: bool) -> dict[str, Any]:
    return {
        "bgr": True,
        "interpolation": "opencv",
        "crowds": True,
        "group_by_aspect": False,
        "skip_empty": skip_empty,
    }


def yolox(
    dataset: Dataset,
    *,
    train: bool = True,
    size: int = 640,
    epochs: int | None = None,
    last_epochs: int | None = None,
    **options: Any,
) -> Pipeline:
    """Load as for mmdetection's YOLOX-s: uint8 BGR squares, with crowd flags.

    Given the run's `epochs`, mosaic, the affine warp and MixUp stop for the `last_epochs` (15 by default),
    and as in mmdetection for one more. Without `epochs` they never stop.
    """
    size = checked_side("size", size)
    fitted = [t.Resize(size, keep_ratio=True), _filled_up(size)]
    if not train:
        return pipeline_of(dataset, fitted, train, _mmdet_options(False), options)
    plain = [_HSV, t.RandomFlip(), *fitted, t.FilterBoxes(math.nextafter(1, 2))]
    partner = [
        openmmlab.FitForMixing(size),
        _filled_up(size),
        openmmlab.RandomRescale((0.8, 1.6)),
        t.RandomFlip(),
    ]
    mixed = [
        openmmlab.FitForMixing(size),
        t.Mosaic(size),
        openmmlab.YoloxAffine(10, translate=0.1, scale=(0.1, 2), shear=2, size=size, fill=YOLO_GREY),
        openmmlab.YoloxMixUp(None, partner=partner),
        *plain,
    ]
    switch = first_weak_epoch(epochs, "last_epochs", last_epochs, 15)
    transforms = mixed if switch is None else Switch(mixed, switch - 1, plain)
    return pipeline_of(dataset, transforms, train, _mmdet_options(False), options)


def rtmdet(
    dataset: Dataset,
    *,
    train: bool = True,
    size: int = 640,
    scale: Interval = (0.5, 2.0),
    mixup: float = 1.0,
    epochs: int | None = None,
    last_epochs: int | None = None,
    **options: Any,
) -> Pipeline:
    """Load as for mmdetection's RTMDet-s: uint8 BGR squares, with crowd flags.

    RTMDet-l has `scale=(0.1, 2)`, and RTMDet-tiny `mixup=0.5`. Given the run's `epochs`, mosaic and MixUp
    stop for the `last_epochs` (20 by default). Without `epochs` they never stop.
    """
    size, scale = checked_side("size", size), checked_interval("scale", scale, 0.01, 4)
    if not train:
        fitted = [t.Resize(size, keep_ratio=True), _filled_up(size)]
        return pipeline_of(dataset, fitted, train, _mmdet_options(False), options)
    ending = [_HSV, t.RandomFlip(), _filled_up(size)]
    plain = [t.UntilBoxes([openmmlab.RandomResize((size, size), scale), t.RandomCrop(size)]), *ending]
    mosaic = [t.Mosaic(size), openmmlab.RandomResize((2 * size, 2 * size), scale), t.RandomCrop(size)]
    single = [openmmlab.FitForMixing(size), t.UntilBoxes(mosaic), *ending]
    mixed = [
        *single,
        openmmlab.YoloxMixUp(
            None, partner=[*single, t.RandomFlip()], prob=checked_number("mixup", mixup, 0, 1)
        ),
    ]
    switch = first_weak_epoch(epochs, "last_epochs", last_epochs, 20)
    transforms = mixed if switch is None else Switch(mixed, switch, plain)
    return pipeline_of(dataset, transforms, train, _mmdet_options(True), options)


def semantic(
    dataset: Dataset,
    *,
    train: bool = True,
    scale: Size = (512, 2048),
    crop: Size = 512,
    normalize: bool = True,
    **options: Any,
) -> Pipeline:
    """Load a `Segmentation` as mmsegmentation does ADE20K: normalised float32 RGB, and `batch.label_maps`.

    Cityscapes has `scale=(1024, 2048), crop=(512, 1024)`. Without `normalize` the images are uint8 BGR, as
    mmsegmentation's models take them. In evaluation the label maps are resized with their images.
    """
    scale, crop = checked_size("scale", scale), checked_size("crop", crop)
    transforms: list[Step] = [t.Resize(scale, keep_ratio=True)]
    if train:
        transforms = [
            openmmlab.RandomResize(scale, (0.5, 2.0)),
            openmmlab.BalancedCrop(crop, 0.75),
            t.RandomFlip(),
            *mmseg.distortion(),
        ]
    if normalize:
        transforms += [t.Normalize(IMAGENET_MEAN, IMAGENET_STD), t.Pad(crop if train else 1)]
    own = {"bgr": not normalize, "interpolation": "opencv", "group_by_aspect": False}
    return pipeline_of(dataset, transforms, train, own, options)


def selsa(dataset: Dataset, *, train: bool = True, **options: Any) -> Pipeline:
    """Load a `Video` as for mmtracking's SELSA: normalised float32 RGB, padded to a multiple of 16."""
    transforms: list[Step] = [t.Resize((600, 1000), keep_ratio=True)]
    if train:
        transforms.append(t.RandomFlip())
    transforms += [t.Normalize(IMAGENET_MEAN, IMAGENET_STD), t.Pad(16)]
    return pipeline_of(dataset, transforms, train, {"interpolation": "opencv", "skip_empty": train}, options)


def nuscenes_cameras(dataset: Dataset, *, train: bool = True, **options: Any) -> Pipeline:
    """Load nuScenes' `Cameras` at 256 x 704, as mmdetection3d resizes and crops: normalised float32 RGB.

    `batch.intrinsics` project into the result.
    """
    transforms: list[Step] = [
        t.Resize((396, 704), up_to=(495, 880) if train else None, keep_ratio=True),
        t.RandomCrop((256, 704)) if train else t.CenterCrop((256, 704)),
        t.Normalize(IMAGENET_MEAN, IMAGENET_STD),
    ]
    return pipeline_of(dataset, transforms, train, {"interpolation": "opencv"}, options)
