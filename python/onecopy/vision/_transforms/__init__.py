"""Transforms only describe a step. The pipeline composes them, and moves each pixel as few times as it can.

A size is (height, width), or one number for a square. A fill is a level, or (red, green, blue).
"""

from onecopy.vision._arguments import checked_fill, checked_size
from onecopy.vision._transforms.base import Build, Step, Transform, is_albumentations, listed, sometimes
from onecopy.vision._transforms.colors import (
    ColorJitter,
    PhotometricDistortion,
    RandAugment,
    RandomErasing,
    RandomHSV,
    TrivialAugment,
)
from onecopy.vision._transforms.control import FilterBoxes, RandomApply, RandomChoice, UntilBoxes
from onecopy.vision._transforms.crops import (
    CenterCrop,
    RandomCrop,
    RandomExpand,
    RandomIoUCrop,
    RandomResizedCrop,
)
from onecopy.vision._transforms.functions import FunctionStep
from onecopy.vision._transforms.identity import identity_of
from onecopy.vision._transforms.mixing import (
    CopyPaste,
    CutMix,
    MixUp,
    Mosaic,
)
from onecopy.vision._transforms.output import Normalize, Pad
from onecopy.vision._transforms.resizes import (
    LargeScaleJitter,
    Letterbox,
    Resize,
    ResizeLongestEdge,
    ResizeShortestEdge,
)
from onecopy.vision._transforms.sample import Sample
from onecopy.vision._transforms.warps import (
    RandomAffine,
    RandomFlip,
    RandomRotate90,
    RandomVerticalFlip,
)

__all__ = [
    "Build",
    "CenterCrop",
    "ColorJitter",
    "CopyPaste",
    "CutMix",
    "FilterBoxes",
    "FunctionStep",
    "LargeScaleJitter",
    "Letterbox",
    "MixUp",
    "Mosaic",
    "Normalize",
    "Pad",
    "PhotometricDistortion",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomExpand",
    "RandomFlip",
    "RandomHSV",
    "RandomIoUCrop",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomVerticalFlip",
    "Resize",
    "ResizeLongestEdge",
    "ResizeShortestEdge",
    "Sample",
    "Step",
    "Transform",
    "TrivialAugment",
    "UntilBoxes",
    "checked_fill",
    "checked_size",
    "identity_of",
    "is_albumentations",
    "listed",
    "sometimes",
]
