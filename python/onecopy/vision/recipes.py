"""Each framework's own training set-up, as a `Pipeline`.

`options` are those of `Pipeline`, and override the recipe's. With `train=False` each gives its
framework's evaluation set-up: nothing is random, and each sample comes once across the ranks.
"""

from typing import Any as _Any

from onecopy.vision import _transforms as _t
from onecopy.vision._pipeline import Pipeline as _Pipeline
from onecopy.vision._source import Source as _Source

__all__ = ["imagenet", "mask_rcnn", "nuscenes_cameras", "selsa", "yolov3"]

_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_STD = (58.395, 57.12, 57.375)


def _pipeline(
    dataset: _Source, transforms: list[_t.Transform], train: bool, options: dict[str, _Any]
) -> _Pipeline:
    uneven = not (train or options.get("drop_last") or options.get("endless"))
    pipeline: _Pipeline = _Pipeline(
        dataset, transforms, **{"shuffle": train, "exactly_once": uneven, **options}
    )
    return pipeline


def mask_rcnn(dataset: _Source, *, train: bool = True, normalize: bool = False, **options: _Any) -> _Pipeline:
    """detectron2's Mask R-CNN, with bit masks as PointRend trains: uint8 BGR.

    `normalize` also does what the model would: float32 less the mean, padded to a multiple of 32.
    """
    transforms: list[_t.Transform] = [
        _t.ResizeShortestEdge(range(640, 801, 32) if train else 800, max_size=1333)
    ]
    if train:
        transforms.append(_t.RandomFlip())
    if normalize:
        transforms += [_t.Normalize(_IMAGENET_MEAN[::-1]), _t.Pad(32)]
    own = {"bgr": True, "masks": "bits" if train else None, "skip_empty": train}
    return _pipeline(dataset, transforms, train, own | options)


def yolov3(dataset: _Source, *, train: bool = True, normalize: bool = False, **options: _Any) -> _Pipeline:
    """mmdetection's multi-scale YOLOv3: BGR from 0 to 255, as float32 in training.

    `normalize` also does what the model would: RGB from 0 to 1, padded to a multiple of 32.
    """
    transforms: list[_t.Transform] = [_t.Resize(608, keep_ratio=True)]
    if train:
        transforms = [
            _t.RandomExpand((1, 2)),
            _t.RandomIoUCrop((0.4, 0.5, 0.6, 0.7, 0.8, 0.9)),
            _t.Resize(320, up_to=608, keep_ratio=True),
            _t.RandomFlip(),
            _t.PhotometricDistortion(),
        ]
    if normalize:
        transforms += [_t.Normalize(0, 255), _t.Pad(32)]
    elif train:
        transforms.append(_t.Normalize())
    own = {"bgr": not normalize, "interpolation": "opencv", "crowds": True, "skip_empty": train}
    return _pipeline(dataset, transforms, train, own | options)


def selsa(dataset: _Source, *, train: bool = True, **options: _Any) -> _Pipeline:
    """mmtracking's SELSA, on a `Video`: normalised float32 RGB, padded to a multiple of 16."""
    transforms: list[_t.Transform] = [_t.Resize((600, 1000), keep_ratio=True)]
    if train:
        transforms.append(_t.RandomFlip())
    transforms += [_t.Normalize(_IMAGENET_MEAN, _IMAGENET_STD), _t.Pad(16)]
    return _pipeline(dataset, transforms, train, {"interpolation": "opencv", "skip_empty": train} | options)


def nuscenes_cameras(dataset: _Source, *, train: bool = True, **options: _Any) -> _Pipeline:
    """nuScenes' `Cameras` at 256 x 704, as mmdetection3d resizes and crops them: normalised float32 RGB.

    `batch.intrinsics` project into the result.
    """
    transforms: list[_t.Transform] = [
        _t.Resize((396, 704), up_to=(495, 880) if train else None, keep_ratio=True),
        _t.RandomCrop((256, 704)) if train else _t.CenterCrop((256, 704)),
        _t.Normalize(_IMAGENET_MEAN, _IMAGENET_STD),
    ]
    return _pipeline(dataset, transforms, train, {"interpolation": "opencv"} | options)


def imagenet(dataset: _Source, *, train: bool = True, size: int = 224, **options: _Any) -> _Pipeline:
    """torchvision's ImageNet classification, on an `ImageFolder`: normalised float32 RGB."""
    transforms: list[_t.Transform] = [_t.RandomResizedCrop(size), _t.RandomFlip()]
    if not train:
        transforms = [_t.ResizeShortestEdge(size * 256 // 224, round_down=True), _t.CenterCrop(size)]
    transforms.append(_t.Normalize(_IMAGENET_MEAN, _IMAGENET_STD))
    return _pipeline(dataset, transforms, train, {"group_by_aspect": False} | options)
