"""Data loading for PyTorch vision training, with one copy of the dataset per machine."""

import importlib as _importlib
import typing as _typing

from onecopy._errors import Error
from onecopy._store.cached import cached
from onecopy._store.containers import SharedDict, SharedList

if _typing.TYPE_CHECKING:
    from onecopy import vision
    from onecopy._loader.loader import DataLoader

__all__ = ["DataLoader", "Error", "SharedDict", "SharedList", "cached", "vision"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    if name == "vision":
        return _importlib.import_module("onecopy.vision")
    if name == "DataLoader":  # it imports torch
        return _importlib.import_module("onecopy._loader.loader").DataLoader
    raise AttributeError(f"module 'onecopy' has no attribute {name!r}")
