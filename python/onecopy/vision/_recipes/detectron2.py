"""detectron2's set-up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from onecopy.vision import _transforms as t
from onecopy.vision._frameworks.common import IMAGENET_MEAN
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._recipes.common import pipeline_of
from onecopy.vision._transforms import Step

if TYPE_CHECKING:
    from onecopy.vision._options import Dataset


def mask_rcnn(dataset: Dataset, *, train: bool = True, normalize: bool = False, **options: Any) -> Pipeline:
    """Load as for detectron2's Mask R-CNN, with bit masks as PointRend trains: uint8 BGR.

    `normalize` also does what the model would: float32 less the mean, padded to a multiple of 32.
    """
    transforms: list[Step] = [t.ResizeShortestEdge(range(640, 801, 32) if train else 800, max_size=1333)]
    if train:
        transforms.append(t.RandomFlip())
    if normalize:
        transforms += [t.Normalize(IMAGENET_MEAN[::-1]), t.Pad(32)]
    own = {"bgr": True, "masks": "bits" if train else None, "skip_empty": train}
    return pipeline_of(dataset, transforms, train, own, options)
