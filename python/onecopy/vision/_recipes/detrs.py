"""The set-ups of DETR, RT-DETR and RF-DETR. `batch.to_detr()` gives their targets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from onecopy import _core
from onecopy._errors import checked_integer
from onecopy.vision import _transforms as t
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._recipes.common import IMAGENET_MEAN, IMAGENET_STD, Switch, checked_side, pipeline_of
from onecopy.vision._transforms import Step

if TYPE_CHECKING:
    from onecopy.vision._options import Dataset


def _shortest_edge(
    sizes: list[int], max_size: int | None = None, rounding: _core.Rounding = _core.Rounding.DETR
) -> Step:
    return t.Native("resize_shortest_edge", sizes, max_size, rounding, _core.Resample.BILINEAR)


def _own_options(train: bool) -> dict[str, Any]:
    return {"group_by_aspect": False, "drop_last": train}


def detr(dataset: Dataset, *, train: bool = True, **options: Any) -> Pipeline:
    """DETR's, which DINO and others share: normalised float32 RGB, with a shorter side of 480 to 800."""
    transforms = [_shortest_edge([800], 1333)]
    if train:
        crop = [_shortest_edge([400, 500, 600]), t.Native("random_size_crop", 384, 600, False)]
        transforms = [t.RandomFlip(), t.RandomApply(crop), _shortest_edge(list(range(480, 801, 32)), 1333)]
    transforms.append(t.Normalize(IMAGENET_MEAN, IMAGENET_STD))
    return pipeline_of(dataset, transforms, train, _own_options(train), options)


def _torchvision_distortion() -> list[Step]:
    contrast = t.RandomApply(t.ColorJitter(contrast=0.5))
    colour = [t.RandomApply(t.ColorJitter(saturation=0.5)), t.RandomApply(t.ColorJitter(hue=0.05))]
    return [
        t.RandomApply(t.ColorJitter(brightness=0.125)),
        t.RandomChoice([[contrast, *colour], [*colour, contrast]]),
        t.RandomApply(t.Native("permute_channels", None)),
    ]


def rt_detr(
    dataset: Dataset,
    *,
    train: bool = True,
    size: int = 640,
    multi_scale: bool = True,
    stop_epoch: int | None = None,
    **options: Any,
) -> Pipeline:
    """RT-DETRv2's, which D-FINE shares: float32 RGB squares from 0 to 1.

    With `multi_scale`, each batch has one size within a quarter of `size`. From `stop_epoch` on, if it is
    given, only the flip is left. RT-DETRv2 stops at epoch 71.
    """
    size = checked_side("size", size)
    stretch, floats = t.Resize(size), t.Normalize(0, 255)
    if not train:
        return pipeline_of(dataset, [stretch, floats], train, _own_options(train), options)
    plain = [t.FilterBoxes(), t.RandomFlip(), stretch, t.FilterBoxes()]
    strong = [
        *_torchvision_distortion(),
        t.RandomExpand((1, 4)),
        t.RandomApply(t.Native("best_iou_crop"), 0.8),
        *plain,
    ]
    if multi_scale:
        others = range(max(size * 3 // 4 // 32, 1) * 32, size * 5 // 4 + 1, 32)
        strong.append(t.Native("batch_resize", [size] * 3 + [side for side in others if side != size]))
    if stop_epoch is None:
        return pipeline_of(dataset, [*strong, floats], train, _own_options(train), options)
    switch = Switch([*strong, floats], checked_integer("stop_epoch", stop_epoch, 0), [*plain, floats])
    return pipeline_of(dataset, switch, train, _own_options(train), options)


def rf_detr(dataset: Dataset, *, train: bool = True, resolution: int = 512, **options: Any) -> Pipeline:
    """RF-DETR's: normalised float32 RGB squares.

    In training they are 160 pixels larger than `resolution`, since its model resizes each batch for itself.
    Like RF-DETR, it then decodes large JPEGs at a reduced size, unless masks are wanted.
    """
    resolution = checked_side("resolution", resolution)
    transforms: list[Step] = [t.Resize(resolution)]
    if train:
        crop = [
            _shortest_edge([400, 500, 600], rounding=_core.Rounding.RF_DETR),
            t.Native("random_size_crop", 384, 600, True),
        ]
        transforms = [t.RandomApply(crop), t.Resize(resolution + 160), t.RandomFlip()]
    transforms.append(t.Normalize(IMAGENET_MEAN, IMAGENET_STD))
    own = {**_own_options(train), "reduced_decoding": train and options.get("masks") is None}
    return pipeline_of(dataset, transforms, train, own, options)
