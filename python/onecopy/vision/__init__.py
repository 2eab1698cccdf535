"""The native image pipeline: annotations and image files in, training batches out, on threads."""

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
    LargeScaleJitter,
    Normalize,
    Pad,
    PhotometricDistortion,
    RandomCrop,
    RandomExpand,
    RandomFlip,
    RandomIoUCrop,
    RandomResizedCrop,
    Resize,
    ResizeShortestEdge,
)

__all__ = [
    "Batch",
    "Cameras",
    "CenterCrop",
    "Detection",
    "ImageFolder",
    "LargeScaleJitter",
    "Normalize",
    "Pad",
    "PhotometricDistortion",
    "Pipeline",
    "RandomCrop",
    "RandomExpand",
    "RandomFlip",
    "RandomIoUCrop",
    "RandomResizedCrop",
    "Records",
    "Resize",
    "ResizeShortestEdge",
    "Segmentation",
    "Video",
    "decode",
    "recipes",
    "resize",
]

_Source = _source.Source  # for `onecopy feed`, which takes any format
