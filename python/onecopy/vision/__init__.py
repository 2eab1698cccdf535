"""The native image pipeline: annotations and image files in, training batches out, on threads."""

from onecopy import _old_names, _pickling
from onecopy.vision import _source, recipes
from onecopy.vision._batch import Batch
from onecopy.vision._cameras import Cameras
from onecopy.vision._detection import Detection, Video
from onecopy.vision._functions import decode, resize
from onecopy.vision._image_folder import ImageFolder
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._records import Records
from onecopy.vision._segmentation import Segmentation
from onecopy.vision._transforms import (
    CenterCrop,
    ColorJitter,
    CopyPaste,
    CutMix,
    FilterBoxes,
    LargeScaleJitter,
    Letterbox,
    MixUp,
    Mosaic,
    Normalize,
    Pad,
    PhotometricDistortion,
    RandAugment,
    RandomAffine,
    RandomApply,
    RandomChoice,
    RandomCrop,
    RandomErasing,
    RandomExpand,
    RandomFlip,
    RandomHSV,
    RandomIoUCrop,
    RandomResizedCrop,
    RandomRotate90,
    RandomVerticalFlip,
    Resize,
    ResizeLongestEdge,
    ResizeShortestEdge,
    Sample,
    TrivialAugment,
)

__all__ = [
    "Batch",
    "Cameras",
    "CenterCrop",
    "ColorJitter",
    "CopyPaste",
    "CutMix",
    "Detection",
    "FilterBoxes",
    "ImageFolder",
    "LargeScaleJitter",
    "Letterbox",
    "MixUp",
    "Mosaic",
    "Normalize",
    "Pad",
    "PhotometricDistortion",
    "Pipeline",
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
    "Records",
    "Resize",
    "ResizeLongestEdge",
    "ResizeShortestEdge",
    "Sample",
    "Segmentation",
    "TrivialAugment",
    "Video",
    "decode",
    "recipes",
    "resize",
]

_Source = _source.Source  # for `onecopy feed`, which takes any format

_old_names.add_aliases_to_vision()
_pickling.tag_vision()
