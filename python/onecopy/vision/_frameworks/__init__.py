"""For each framework: the steps that only it has, its constants, and the form of its batches.

The recipes, the converters of `Batch` and the tables of `--fast` all take them from here. Nothing here
imports a framework before it is asked for a batch.
"""

from onecopy.vision._frameworks import (
    common,
    detectron2,
    detr,
    mmdet3d,
    mmseg,
    openmmlab,
    torchvision,
    ultralytics,
)
from onecopy.vision._frameworks.samples import unpacked_masks
from onecopy.vision._frameworks.tensors import imported

__all__ = [
    "common",
    "detectron2",
    "detr",
    "imported",
    "mmdet3d",
    "mmseg",
    "openmmlab",
    "torchvision",
    "ultralytics",
    "unpacked_masks",
]
