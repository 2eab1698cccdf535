"""A folder of images for each class, as torchvision's ImageFolder lists it."""

import dataclasses
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from onecopy._cache import StoreFile
from onecopy._errors import Error, InputError, file_error
from onecopy._formats.contents import Contents, Request, absolute
from onecopy._formats.folders import left_out_note, names_in
from onecopy._formats.records import stored_name
from onecopy._formats.splits import choose_split, is_held_out, matching_split, splits_among
from onecopy._images import SUFFIXES
from onecopy._store import store_of

# torchvision's list, so that positions in the dataset are its own.
ENDINGS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_OTHER_ENDINGS = tuple(sorted((SUFFIXES | {".heic", ".heif"}).difference(ENDINGS)))
# Where these are, the folders are the parts of some other format, and not classes.
NO_CLASSES = frozenset({"images", "labels", "annotations", "masks", "jpegimages"})
LABEL_ENDINGS = (".json", ".xml", "seqinfo.ini")  # the last is MOT's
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


def split_folders(folders: Collection[str], folders_in: Callable[[str], list[str]]) -> list[str]:
    """Returns those that are splits, which is none if they are classes. `folders_in` lists one of them.

    One name alone does not tell, since train is a class too.
    """
    splits = splits_among(folders, lambda name: len(folders_in(name)) > 1)
    are_splits = len(splits) == len(folders) or (len(splits) > 1 and any(map(is_held_out, splits)))
    return splits if are_splits else []


def _splits_in(path: str) -> list[str]:
    return split_folders(_listing(path).folders, lambda name: _listing(os.path.join(path, name)).folders)


def _is_class(root: str, name: str) -> bool:
    for _, listing in _walk(root, name, ()):
        if any(file.lower().endswith(LABEL_ENDINGS) for file in listing.files):
            return False
        if listing.images:
            return True
    return False


def detects(path: str) -> bool:
    try:
        splits = _splits_in(path)
        root = os.path.join(path, matching_split("train", splits) or min(splits)) if splits else path
        classes = _listing(root).folders
        if len(classes) < 2 or not NO_CLASSES.isdisjoint(map(str.lower, classes)):
            return False
        return all(_is_class(root, name) for name in classes[:_CLASSES_LOOKED_AT])
    except Error:
        return False


def labels_of(classes: list[str], for_training: list[str]) -> tuple[dict[str, int], list[str]]:
    """Returns each class's label, which is the training split's if they share any, and what is wrong."""
    if set(classes).isdisjoint(for_training):  # as for few-shot learning
        return {name: label for label, name in enumerate(classes)}, []
    others = sorted(set(classes).difference(for_training))
    faults = [
        f"The training split lacks {len(others)} of its classes, such as {name!r}, whose labels would start "
        f"at {len(for_training)}. Give the class one name in every split."
        for name in others[:1]
    ]
    return {name: label for label, name in enumerate(for_training + others)}, faults


def left_out(loose: list[str], unlisted: Iterable[str]) -> list[str]:
    """Tells of the `loose` images, which are in no class, and of those among the `unlisted` files."""
    others = [name for name in unlisted if name.lower().endswith(_OTHER_ENDINGS)]
    return [
        *left_out_note(loose, "image", "want of a class's folder"),
        *left_out_note(others, "image", "an ending that torchvision does not list"),
    ]


def records_of(images: Iterable[tuple[str, int]]) -> Iterator[dict[str, object]]:
    """`images` has each one's name and label, in order."""
    for row, (image, label) in enumerate(images):
        yield {"id": row, "file_name": stored_name(image), "label": label}


def contents_of(name: str, classes: Iterable[str], store: StoreFile) -> Contents:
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
        name=name,
    )


def classes_for_training(parent: str, name: str, folders_in: Callable[[str], list[str]]) -> list[str]:
    """Returns those of the folder for training, if `name` is a split beside that."""
    if not is_held_out(name):
        return []
    splits = split_folders(folders_in(parent), lambda each: folders_in(posixpath.join(parent, each)))
    training = matching_split("train", splits) or matching_split("trainval", splits)
    return folders_in(posixpath.join(parent, training)) if training and name in splits else []


def _read_classes(path: str) -> Contents:
    """Every folder in `path` is a class."""
    root = absolute(path).rstrip("/")
    top = _listing(root + "/")
    parent, own_name = os.path.split(os.path.normpath(root + "/"))

    def folders_in(folder: str) -> list[str]:
        if folder != parent:
            return _listing(folder).folders
        return [each for each in names_in(parent) if os.path.isdir(os.path.join(parent, each))]

    labels, faults = labels_of(top.folders, classes_for_training(parent, own_name, folders_in))
    unlisted: list[str] = []

    def images() -> Iterator[tuple[str, int]]:
        for name in top.folders:
            for folder, listing in sorted(_walk(root, name, (os.path.realpath(root),))):
                listed = listing.images
                yield from ((f"{folder}/{image}", labels[name]) for image in listed)
                if len(listed) < len(listing.files):
                    unlisted.extend(
                        f"{folder}/{each}" for each in sorted(set(listing.files).difference(listed))
                    )

    contents = contents_of(path, labels, store_of(records_of(images())))
    return dataclasses.replace(
        contents, image_folder=root or "/", losses=faults + left_out(top.images, unlisted)
    )


def read(request: Request) -> Contents:
    splits = _splits_in(request.path)
    if not splits:
        request.refuse_split()
        return _read_classes(request.path)
    split = choose_split(request.path, request.split, splits)
    contents = _read_classes(os.path.join(request.path, split))
    return dataclasses.replace(contents, split=split, splits=tuple(splits))
