"""Data loading for PyTorch vision training, with one copy of the dataset per machine."""

# Every Python beneath `onecopy run` imports this as it starts, so it loads no module, not even typing.
import sys as _sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

    from onecopy import vision
    from onecopy._datasets.coco import COCO
    from onecopy._datasets.coco_video import CocoVID
    from onecopy._datasets.kitti import KITTI
    from onecopy._datasets.lvis import LVIS
    from onecopy._datasets.lyft import LyftDataset
    from onecopy._datasets.nuscenes import NuScenes
    from onecopy._diagnose.explain import explain
    from onecopy._errors import (
        ArgumentTypeError,
        DamagedStoreError,
        Error,
        FileError,
        ImageError,
        InputError,
        LoaderError,
        MissingFileError,
        MissingFolderError,
        MissingKeyError,
        MissingLibraryError,
    )
    from onecopy._integrations import install
    from onecopy._loader.trainer.dataloader import DataLoader
    from onecopy._pickling import unpickle
    from onecopy._store import SharedDict, SharedList
    from onecopy._store.cached import cached
    from onecopy._store.share import share
del TYPE_CHECKING

__all__ = [
    "COCO",
    "KITTI",
    "LVIS",
    "ArgumentTypeError",
    "CocoVID",
    "DamagedStoreError",
    "DataLoader",
    "Error",
    "FileError",
    "ImageError",
    "InputError",
    "LoaderError",
    "LyftDataset",
    "MissingFileError",
    "MissingFolderError",
    "MissingKeyError",
    "MissingLibraryError",
    "NuScenes",
    "SharedDict",
    "SharedList",
    "cached",
    "explain",
    "install",
    "share",
    "unpickle",
    "vision",
]
__version__ = "0.2.0"

# Each waits for its first use.
_HOMES = {
    "COCO": "_datasets.coco",
    "CocoVID": "_datasets.coco_video",
    "DataLoader": "_loader.trainer.dataloader",
    "KITTI": "_datasets.kitti",
    "LVIS": "_datasets.lvis",
    "LyftDataset": "_datasets.lyft",
    "NuScenes": "_datasets.nuscenes",
    "SharedDict": "_store",
    "SharedList": "_store",
    "cached": "_store",
    "explain": "_diagnose.explain",
    "install": "_integrations",
    "share": "_store.share",
    "unpickle": "_pickling",
    **{name: "_errors" for name in __all__ if name.endswith("Error")},
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "vision":
        return import_module("onecopy.vision")
    if name not in _HOMES:
        raise AttributeError(f"module 'onecopy' has no attribute {name!r}")
    if name == "DataLoader":
        import_module("onecopy._integrations").hook_libraries_for_our_loader()
    globals()[name] = value = getattr(import_module(f"onecopy.{_HOMES[name]}"), name)
    if name != "install":  # which every Python beneath a run calls as it starts
        pickling = import_module("onecopy._pickling")
        pickling.give_public_name(value, __name__)
        pickling.tag_loaded_classes()
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


class _OldModuleFinder:
    """Lets old pickles name modules that have moved. It is asked only when no other finder has a module."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if not name.startswith("onecopy."):
            return None
        from onecopy._old_names import spec_of_old_module

        return spec_of_old_module(name)


_sys.meta_path.append(_OldModuleFinder)
