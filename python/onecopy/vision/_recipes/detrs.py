"""The set-ups of DETR, RT-DETR and RF-DETR. `batch.to_detr()` gives their targets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from onecopy._errors import checked_integer
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks.common import IMAGENET_MEAN, IMAGENET_STD, RandomSizeCrop
from onecopy.vision._frameworks.detr import BatchResize, DetrResize, rf_detr_resize
from onecopy.vision._frameworks.torchvision import BestIoUCrop, photometric_distortion
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._recipes.common import Switch, checked_side, pipeline_of
from onecopy.vision._transforms import Step

if TYPE_CHECKING:
    from onecopy.vision._options import Dataset


def _own_options(train: bool) -> dict[str, Any]:
    return {"group_by_aspect": False, "drop_last": train}


def detr(dataset: Dataset, *, train: bool = True, **options: Any) -> Pipeline:
    """Load as DETR, DINO and others do: normalised float32 RGB, with a shorter side of 480 to 800."""
    transforms: list[Step] = [DetrResize([800], 1333)]
    if train:
        crop = [DetrResize([400, 500, 600]), RandomSizeCrop(384, 600)]
        transforms = [t.RandomFlip(), t.RandomApply(crop), DetrResize(list(range(480, 801, 32)), 1333)]
    transforms.append(t.Normalize(IMAGENET_MEAN, IMAGENET_STD))
    return pipeline_of(dataset, transforms, train, _own_options(train), options)


def rt_detr(
    dataset: Dataset,
    *,
    train: bool = True,
    size: int = 640,
    multi_scale: bool = True,
    stop_epoch: int | None = None,
    **options: Any,
) -> Pipeline:
    """Load as RT-DETRv2 and D-FINE do: float32 RGB squares from 0 to 1.

    With `multi_scale`, each batch has one size within a quarter of `size`. From `stop_epoch` on, if it is
    given, only the flip is left. RT-DETRv2 stops at epoch 71.
    """
    size = checked_side("size", size)
    stretch, floats = t.Resize(size), t.Normalize(0, 255)
    if not train:
        return pipeline_of(dataset, [stretch, floats], train, _own_options(train), options)
    plain = [t.FilterBoxes(), t.RandomFlip(), stretch, t.FilterBoxes()]
    strong = [
        *photometric_distortion(),
        t.RandomExpand((1, 4)),
        t.RandomApply(BestIoUCrop(), 0.8),
        *plain,
    ]
    if multi_scale:
        others = range(max(size * 3 // 4 // 32, 1) * 32, size * 5 // 4 + 1, 32)
        strong.append(BatchResize([size] * 3 + [side for side in others if side != size]))
    if stop_epoch is None:
        return pipeline_of(dataset, [*strong, floats], train, _own_options(train), options)
    switch = Switch([*strong, floats], checked_integer("stop_epoch", stop_epoch, 0), [*plain, floats])
    return pipeline_of(dataset, switch, train, _own_options(train), options)


def rf_detr(dataset: Dataset, *, train: bool = True, resolution: int = 512, **options: Any) -> Pipeline:
    """Load as RF-DETR does: normalised float32 RGB squares.

    In training they are 160 pixels larger than `resolution`, since its model resizes each batch for itself.
    Like RF-DETR, it then decodes large JPEGs at a reduced size, unless masks are wanted.
    """
    resolution = checked_side("resolution", resolution)
    transforms: list[Step] = [t.Resize(resolution)]
    if train:
        crop = [rf_detr_resize([400, 500, 600]), RandomSizeCrop(384, 600, is_square=True)]
        transforms = [t.RandomApply(crop), t.Resize(resolution + 160), t.RandomFlip()]
    transforms.append(t.Normalize(IMAGENET_MEAN, IMAGENET_STD))
    own = {**_own_options(train), "reduced_decoding": train and options.get("masks") is None}
    return pipeline_of(dataset, transforms, train, own, options)
