"""Data loading for PyTorch vision training, with one copy of the dataset per machine."""

# Every Python beneath `onecopy run` imports this as it starts, so it imports nothing, not even typing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from onecopy import vision
    from onecopy._datasets.coco import COCO
    from onecopy._datasets.coco_video import CocoVID
    from onecopy._datasets.kitti import KITTI
    from onecopy._datasets.lvis import LVIS
    from onecopy._datasets.lyft import LyftDataset
    from onecopy._datasets.nuscenes import NuScenes
    from onecopy._diagnose.explain import explain
    from onecopy._errors import Error
    from onecopy._integrations.hooks import install
    from onecopy._loader.loader import DataLoader
    from onecopy._store.cached import cached
    from onecopy._store.containers import SharedDict, SharedList
    from onecopy._store.share import share
del TYPE_CHECKING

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

# Each waits for its first use.
_HOMES = {
    "COCO": "_datasets.coco",
    "CocoVID": "_datasets.coco_video",
    "DataLoader": "_loader.loader",
    "Error": "_errors",
    "KITTI": "_datasets.kitti",
    "LVIS": "_datasets.lvis",
    "LyftDataset": "_datasets.lyft",
    "NuScenes": "_datasets.nuscenes",
    "SharedDict": "_store.containers",
    "SharedList": "_store.containers",
    "cached": "_store.cached",
    "explain": "_diagnose.explain",
    "install": "_integrations.hooks",
    "share": "_store.share",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "vision":
        return import_module("onecopy.vision")
    if name not in _HOMES:
        raise AttributeError(f"module 'onecopy' has no attribute {name!r}")
    if name == "DataLoader":
        import_module("onecopy._integrations.hooks").keep_our_loader_in_accelerate()
    globals()[name] = value = getattr(import_module(f"onecopy.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
