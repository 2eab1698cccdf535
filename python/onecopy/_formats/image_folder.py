"""A folder of images for each class, as torchvision's ImageFolder lists it."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onecopy._errors import Error, InputError, file_error
from onecopy._formats.contents import Contents, Request, absolute
from onecopy._formats.records import stored_name
from onecopy._formats.splits import UnknownSplitError
from onecopy._store import store_of

# torchvision's list, so that positions in the dataset are its own.
ENDINGS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_SPLITS = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
# Where these are, the folders are the parts of some other format, and not classes.
NO_CLASSES = frozenset({"images", "labels", "annotations", "masks", "jpegimages"})
LABEL_ENDINGS = (".json", ".xml")
_CLASSES_LOOKED_AT = 8


class _Listing(NamedTuple):
    folders: list[str]
    files: list[str]

    @property
    def images(self) -> list[str]:
        return [name for name in self.files if name.lower().endswith(ENDINGS)]


def _listing(folder: str) -> _Listing:
    """Sorted. Hidden entries are what macOS and Jupyter leave behind."""
    listing = _Listing([], [])
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    (listing.folders if entry.is_dir() else listing.files).append(entry.name)
    except OSError as error:
        raise file_error(folder, "list it", error, "Check its permissions.") from None
    return _Listing(sorted(listing.folders), sorted(listing.files))


def _walk(root: str, folder: str, above: tuple[str, ...]) -> Iterator[tuple[str, _Listing]]:
    real = os.path.realpath(f"{root}/{folder}")
    if real in above:
        raise InputError(f"{root}/{folder}: this link leads back to {real}. Remove it.")
    listing = _listing(f"{root}/{folder}")
    yield folder, listing
    for name in listing.folders:
        yield from _walk(root, f"{folder}/{name}", (*above, real))


def _split_folders(root: str) -> list[str]:
    """Empty unless every folder in it is named as a split."""
    folders = _listing(root).folders
    are_splits = all(any(name in names for names in _SPLITS.values()) for name in folders)
    return folders if are_splits else []


def _is_class(root: str, name: str) -> bool:
    for _, listing in _walk(root, name, ()):
        if any(file.lower().endswith(LABEL_ENDINGS) for file in listing.files):
            return False
        if listing.images:
            return True
    return False


def detects(path: str) -> bool:
    try:
        splits = _split_folders(path)
        root = os.path.join(path, _chosen_split(splits, None) or splits[0]) if splits else path
        classes = _listing(root).folders
        if len(classes) < 2 or not NO_CLASSES.isdisjoint(map(str.lower, classes)):
            return False
        return all(_is_class(root, name) for name in classes[:_CLASSES_LOOKED_AT])
    except Error:
        return False


def _chosen_split(splits: list[str], wanted: str | None) -> str | None:
    wanted = wanted or "train"
    aliases = next((names for names in _SPLITS.values() if wanted in names), ())
    return next((name for name in (wanted, *aliases) if name in splits), None)


def contents_of(
    name: str, classes: list[str], images: Iterable[tuple[str, int]], loose: list[str]
) -> Contents:
    """`images` has each one's name and label, in order. Those in `loose` are in no class."""
    store = store_of(
        {"id": row, "file_name": stored_name(image), "label": label}
        for row, (image, label) in enumerate(images)
    )
    if not len(store.root):
        raise InputError(
            f"{name}: expected a folder of images for each class, found none. Put them as in cat/1.jpg, or "
            "list them in vision.Records."
        )
    return Contents(
        format_name="Image folder",
        store=store,
        image_folder=None,
        categories=[{"id": label, "name": each} for label, each in enumerate(classes)],
        ids_are_labels=True,
        notes=[f"{len(loose)} images, such as {loose[0]}, have no class and go unused."] if loose else [],
        name=name,
    )


def read_classes(path: str) -> Contents:
    """Every folder in `path` is a class."""
    root = absolute(path).rstrip("/")
    top = _listing(root + "/")
    images = (
        (f"{folder}/{image}", label)
        for label, name in enumerate(top.folders)
        for folder, listing in sorted(_walk(root, name, (os.path.realpath(root),)))
        for image in listing.images
    )
    return dataclasses.replace(contents_of(path, top.folders, images, top.images), image_folder=root or "/")


def read(request: Request) -> Contents:
    splits = _split_folders(request.path)
    if not splits:
        request.refuse_split()
        return read_classes(request.path)
    split = _chosen_split(splits, request.split)
    if split is None:
        wanted = request.split or "train"
        raise UnknownSplitError(
            f"{request.path}: it has no split {wanted!r}. Choose one of {', '.join(splits)}.", splits
        )
    contents = read_classes(os.path.join(request.path, split))
    return dataclasses.replace(contents, split=split, splits=tuple(splits))
