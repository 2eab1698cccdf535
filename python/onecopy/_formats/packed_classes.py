"""A folder of images for each class, within archives or in a bucket. The order is that of `image_folder`."""

import dataclasses
import functools
import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onecopy._cache import StoreFile, build_once, cache_folder
from onecopy._errors import InputError
from onecopy._formats import image_folder
from onecopy._formats.contents import Contents, Request
from onecopy._formats.splits import is_held_out
from onecopy._storage import Archives, Storage, open_storage
from onecopy._store import store_of, writer_of

# Raise it when the same archive would give another listing.
_LISTING_VERSION = 2


class _Listing(NamedTuple):
    records: StoreFile
    folders: list[str]
    classes: list[str]  # in the order of their labels
    losses: list[str]
    has_label_files: bool


def detects(path: str) -> bool:
    """The table chooses it by the form of the path, before any format looks at the disk."""
    return False


def _visible(names: list[str]) -> list[str]:
    return [name for name in names if "/." not in f"/{name}" and "/__MACOSX/" not in f"/{name}/"]


class _Lister:
    """Lists the storage when its rows are first asked for, which is never if the cache has them."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    @functools.cached_property
    def _names(self) -> list[str]:
        return _visible(self._storage.names())

    @functools.cached_property
    def _folders(self) -> list[str]:
        return sorted({name.partition("/")[0] for name in self._names if "/" in name})

    @functools.cached_property
    def _labels_and_faults(self) -> tuple[dict[str, int], list[str]]:
        def folders_in(folder: str) -> list[str]:
            return sorted(_visible(self._storage.folders_in(folder)))

        for_training = image_folder.classes_for_training(*posixpath.split(self._storage.folder), folders_in)
        return image_folder.labels_of(self._folders, for_training)

    def _images(self) -> Iterator[str]:
        return (name for name in self._names if name.lower().endswith(image_folder.ENDINGS))

    def records(self) -> Iterator[object]:
        placed = sorted(
            (name.partition("/")[0], *name.rpartition("/"), name) for name in self._images() if "/" in name
        )
        labels, _ = self._labels_and_faults
        yield from image_folder.records_of((name, labels[folder]) for folder, *_, name in placed)

    def summary(self) -> Iterator[object]:
        """Yields the other fields of a `_Listing`."""
        yield self._folders
        labels, faults = self._labels_and_faults
        yield list(labels)
        yield faults + image_folder.left_out(
            sorted(name for name in self._images() if "/" not in name), self._names
        )
        yield any(name.lower().endswith(image_folder.LABEL_ENDINGS) for name in self._names)


def _listing(storage: Storage) -> _Listing:
    """An archive is listed once a machine. Nothing tells whether a bucket has changed."""

    def stored(part: str, rows: Iterable[object]) -> StoreFile:
        if not isinstance(storage, Archives):
            return store_of(rows)
        options = ["packed classes", _LISTING_VERSION, part, storage.index.identity, storage.folder]
        return build_once(cache_folder(), storage.name, options, [], writer_of(rows, is_dict=False))

    lister = _Lister(storage)
    return _Listing(stored("records", lister.records()), *stored("summary", lister.summary()).root.whole())


def _contents_of(storage: Storage, listing: _Listing) -> Contents:
    def folders_in(name: str) -> list[str]:
        return _visible(storage.folders_in(posixpath.join(storage.folder, name)))

    if splits := image_folder.split_folders(listing.folders, folders_in):
        example = min(splits, key=is_held_out)
        raise InputError(f"{storage.name}: it has splits. Name one, as in {storage.name}/{example}.")
    contents = image_folder.contents_of(storage.name, listing.classes, listing.records).with_storage(storage)
    return dataclasses.replace(contents, losses=listing.losses)


def read_classes(storage: Storage) -> Contents:
    """Every folder in it is a class."""
    return _contents_of(storage, _listing(storage))


def read(request: Request) -> Contents:
    request.refuse_split()
    storage = open_storage(request.path)
    assert storage is not None
    listing = _listing(storage)
    folders = listing.folders
    if (
        not folders
        or not image_folder.NO_CLASSES.isdisjoint(map(str.lower, folders))
        or listing.has_label_files
    ):
        raise InputError(
            f"{storage.name}: expected a folder of images for each class. Of other data sets, give the COCO "
            "file first and this after it, or unpack it."
        )
    return _contents_of(storage, listing)
