"""Data loading for PyTorch vision training, with one copy of the dataset per machine."""

import importlib as _importlib
import typing as _typing

from onecopy._errors import Error
from onecopy._store.cached import cached
from onecopy._store.containers import SharedDict, SharedList

if _typing.TYPE_CHECKING:
    from onecopy import vision
    from onecopy._datasets.coco import COCO
    from onecopy._datasets.coco_video import CocoVID
    from onecopy._datasets.kitti import KITTI
    from onecopy._datasets.lvis import LVIS
    from onecopy._datasets.lyft import LyftDataset
    from onecopy._datasets.nuscenes import NuScenes
    from onecopy._diagnose.explain import explain
    from onecopy._integrations.hooks import install
    from onecopy._loader.loader import DataLoader
    from onecopy._store.share import share

__all__ = [
    "COCO",
    "KITTI",
    "LVIS",
    "CocoVID",
    "DataLoader",
    "Error",
    "LyftDataset",
    "NuScenes",
    "SharedDict",
    "SharedList",
    "cached",
    "explain",
    "install",
    "share",
    "vision",
]
__version__ = "0.1.0"

# These import torch, NumPy or the library that they stand in for, so they wait for their first use.
_HOMES = {
    "COCO": "_datasets.coco",
    "CocoVID": "_datasets.coco_video",
    "DataLoader": "_loader.loader",
    "KITTI": "_datasets.kitti",
    "LVIS": "_datasets.lvis",
    "LyftDataset": "_datasets.lyft",
    "NuScenes": "_datasets.nuscenes",
    "explain": "_diagnose.explain",
    "install": "_integrations.hooks",
    "share": "_store.share",
}


def __getattr__(name: str) -> object:
    if name == "vision":
        return _importlib.import_module("onecopy.vision")
    if name == "DataLoader":
        _importlib.import_module("onecopy._integrations.hooks").keep_our_loader_in_accelerate()
    if name in _HOMES:
        return getattr(_importlib.import_module(f"onecopy.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'onecopy' has no attribute {name!r}")
