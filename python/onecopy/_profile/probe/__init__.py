"""Runs in every Python beneath `onecopy profile`, through onecopy_run.pth. It imports no library itself."""

import os

from onecopy._integrations import when_imported
from onecopy._os.launchers import number_in_environment
from onecopy._profile.records import COMPARING_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A module, a class in it, and a method of that.
_LOADERS = [
    ("torch.utils.data", "DataLoader", "__iter__"),
    ("onecopy._loader.trainer.dataloader.loader", "DataLoader", "__iter__"),
    ("onecopy.vision._pipeline", "Pipeline", "__iter__"),
    ("torchdata.stateful_dataloader", "StatefulDataLoader", "__iter__"),
]
_ITERATORS = [
    ("torch.utils.data.dataloader", "_BaseDataLoaderIter", "__next__"),
    ("onecopy._loader.trainer.dataloader.iterator", "LoaderIterator", "__next__"),
    ("onecopy._fast.iterator", "NativeIterator", "__next__"),
    ("onecopy.vision._iterator", "BatchIterator", "__next__"),
]
_FETCHERS = [
    ("torch.utils.data._utils.fetch", "_MapDatasetFetcher", "fetch"),
    ("torch.utils.data._utils.fetch", "_IterableDatasetFetcher", "fetch"),
    ("onecopy._loader.worker.dataloader.fetching", "MapFetcher", "fetch"),
    ("onecopy._loader.worker.dataloader.fetching", "StreamFetcher", "fetch"),
]


def _wrap_once_imported(module: str, name: str, method: str, wrapper: str) -> None:
    def wrap(library: "Any") -> None:
        from operator import attrgetter

        from onecopy._profile.probe import timing

        kind = attrgetter(name)(library)
        setattr(kind, method, getattr(timing, wrapper)(getattr(kind, method)))

    when_imported(module, wrap)


def _seed_alike() -> None:
    """A program that seeds itself does so later, and has the last word."""
    seed = number_in_environment("RANK")
    when_imported("random", lambda library: library.seed(seed))
    when_imported("numpy.random", lambda library: library.seed(seed))
    when_imported("torch", lambda library: library.manual_seed(seed))


def _tell_of_early_error(_: object) -> None:
    """A rank may fail before it asks for a batch, and its launcher may then show only a signal."""
    import atexit

    from onecopy._profile.probe import lifetime

    atexit.register(lifetime.note_exit)


def install() -> None:
    for wrapper, places in {"starting": _LOADERS, "waiting": _ITERATORS, "fetching": _FETCHERS}.items():
        for place in places:
            _wrap_once_imported(*place, wrapper)
    _wrap_once_imported("onecopy._fast.fetchers", "WorkerFetcher", "fetch", "fetching_natively")
    # Ultralytics calls this and not __iter__. The hook of --fast, which must be within ours, waits for torch.
    _wrap_once_imported("torch", "utils.data.DataLoader", "_get_iterator", "starting")
    _wrap_once_imported("torch.utils.data.dataloader", "_BaseDataLoaderIter", "__init__", "constructing")
    _wrap_once_imported("detectron2.data.common", "AspectRatioGroupedDataset", "__iter__", "grouping")
    if "LOCAL_RANK" in os.environ:
        when_imported("torch", _tell_of_early_error)
    if os.environ.get(COMPARING_VARIABLE):
        _seed_alike()
