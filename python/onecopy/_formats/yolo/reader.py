"""Opens a YOLO set, whichever way it is described."""

import dataclasses
import functools
import os
import re
from typing import Any

from onecopy import _core
from onecopy._cache import ScannedFiles, StoreFile
from onecopy._errors import InputError
from onecopy._formats.class_lists import read_categories
from onecopy._formats.contents import Contents, Request
from onecopy._formats.folders import extension_of, is_within, names_in, normal_path, subfolder
from onecopy._formats.image_sets import ImageSet
from onecopy._formats.splits import WHOLE, choose_split, matching_split, split_folders, usual_split_name
from onecopy._formats.text_files import first_text
from onecopy._formats.yolo.bare_folder import describe_folder, has_labels
from onecopy._formats.yolo.darknet import read_darknet
from onecopy._formats.yolo.description import Description
from onecopy._formats.yolo.paths import Located, find_entry, locate_entry
from onecopy._formats.yolo.split_files import UNLABELLED, SplitFiles

_READER_VERSION = 2  # a new one makes new stores
_DESCRIPTION_EXTENSIONS = (".yaml", ".yml", ".data")
_USUAL_DESCRIPTIONS = ("data.yaml", "dataset.yaml", "obj.data")
_SPLIT_KEY = re.compile(
    r"""(^|[\r{,])[ \t]*["']?(train|val|valid|validation|test)["']?[ \t]*[:=]""", re.M | re.I
)
_CLASS_KEY = re.compile(r"""(^|[\r{,])[ \t]*["']?(names|nc)["']?[ \t]*[:=]""", re.M)
_MASK_KEY = re.compile(r"""(^|[\r{,])[ \t]*["']?(masks_dir|label_mapping)["']?[ \t]*:""", re.M)


def _descriptions_in(folder: str) -> list[str]:
    """A model's YAML, or a training run's, has not both splits and classes."""
    usual = [name for name in _USUAL_DESCRIPTIONS if os.path.isfile(os.path.join(folder, name))]
    others = [name for name in names_in(folder) if extension_of(name) in _DESCRIPTION_EXTENSIONS]
    found = []
    for name in dict.fromkeys(usual + others):
        text = first_text(os.path.join(folder, name), 2**20)
        # One with the usual name counts even without a split, so that a mistake in it is not passed over.
        if _CLASS_KEY.search(text) and name in usual:
            return [name]
        if _CLASS_KEY.search(text) and _SPLIT_KEY.search(text):
            found.append(name)
    return found


def description_of_masks(path: str) -> str | None:
    """Returns the YAML that is at or in `path`, if it describes semantic masks."""
    if os.path.isdir(path):
        path = os.path.join(path, *_descriptions_in(path)[:1])
    if extension_of(path) not in (".yaml", ".yml") or not os.path.isfile(path):
        return None
    folder = os.path.dirname(normal_path(path))
    has_masks = _MASK_KEY.search(first_text(path, 2**20)) or subfolder(folder, "masks")
    return path if has_masks else None


def detects(path: str) -> bool:
    if (yaml := description_of_masks(path)) and not has_labels(os.path.dirname(normal_path(yaml))):
        return False
    if not os.path.isdir(path):
        return extension_of(path) in _DESCRIPTION_EXTENSIONS
    return bool(_descriptions_in(path)) or has_labels(normal_path(path))


def read_description(path: str) -> Description:
    if extension_of(path) == ".data":
        return read_darknet(path)
    from onecopy._formats.yolo.data_yaml import read_yaml  # PyYAML takes 20 ms to import

    return read_yaml(path)


def _describe(request: Request) -> Description:
    path = normal_path(request.path)
    images = normal_path(request.images) if request.images else None
    if os.path.isdir(path):
        names = _descriptions_in(path)
        if not names:
            return describe_folder(path, images, finds_classes=request.classes is None)
        if len(names) > 1:
            raise InputError(f"{path}: {' and '.join(names)} each describe a set. Give the path of one.")
        path = os.path.join(path, names[0])
    description = read_description(path)
    return _with_images(description, images) if images else description


def _entries_in(images: str, split: str, description: Description) -> tuple[list[str], ImageSet | None]:
    """The folder that the user gave is the root of the splits that it has, and otherwise the split itself."""
    entries = description.splits[split]
    if all(os.path.exists(os.path.join(images, each)) for each in entries):
        return entries, None
    found = [each.path for entry in entries if (each := find_entry(entry, description.roots))]
    if len(found) == len(entries) and all(extension_of(path) == ".txt" for path in found):
        return [images], ImageSet(tuple(found))
    if len(found) == len(entries) and all(is_within(path, images) for path in found):
        return found, None
    if folders := split_folders(images):
        own = matching_split(split, folders)
        return ([folders[own]] if own else entries), None
    return [images], None


def _with_images(description: Description, images: str) -> Description:
    found = {name: _entries_in(images, name, description) for name in description.splits}
    return dataclasses.replace(
        description,
        roots=[images, description.folder],
        splits={name: entries for name, (entries, _) in found.items()},
        image_sets={name: image_set for name, (_, image_set) in found.items() if image_set},
    )


def _refuse_guess_of_two_splits(description: Description, split: str, entries: list[Located]) -> None:
    """Without their first folders, ../a/images and ../b/images are the same."""
    guessed = {each.path for each in entries if each.is_guess}
    for other, written in description.splits.items():
        for entry in sorted(set(written) - set(description.splits[split])):
            if (found := find_entry(entry, description.roots)) and found.path in guessed:
                raise InputError(
                    f"{description.path}: {split}: its path does not exist, and {found.path} fits {other} as "
                    "well. Correct the paths."
                )


def _image_folder(entries: list[Located]) -> str:
    """The split's folder if it is just one, so that file names are short."""
    if len(entries) == 1 and os.path.isdir(entries[0].path):
        return entries[0].path
    return normal_path(entries[0].root)


def _numbered_classes(store: StoreFile) -> list[str]:
    records = map(store.root.value, range(len(store.root)))
    classes = (instance.get("category_id", 0) for record in records for instance in record["annotations"])
    return [f"class_{number}" for number in range(max(classes, default=0) + 1)]


def read(request: Request) -> Contents:
    description = _describe(request)
    split = choose_split(description.path, request.split, description.splits)
    place = description.path if split == WHOLE else f"{description.path}: {split}"
    written = description.splits[split]
    entries = [locate_entry(entry, description.roots, place) for entry in written]
    notes = [
        f"There is no {entry}, so {found.path} is read."
        for entry, found in zip(written, entries, strict=True)
        if found.is_guess
    ]
    if notes:
        _refuse_guess_of_two_splits(description, split, entries)
    files = SplitFiles(
        entries=[entry.path for entry in entries],
        roots=[normal_path(entries[0].root), description.folder],
        mirror=description.mirror,
        image_set=description.image_sets.get(split),
    )
    image_folder = _image_folder(entries)
    write = functools.partial(
        files.write_store,
        image_folder=image_folder,
        keypoints=description.keypoints,
        applies_exif=request.applies_exif,
    )
    # An image past the pixel limit is stored as a fault, so another limit makes another store.
    options = [
        _READER_VERSION,
        image_folder,
        dataclasses.asdict(description.keypoints),
        request.applies_exif,
        os.environ.get("ONECOPY_MAX_PIXELS"),
    ]
    scanned = ScannedFiles(place, ["yolo", dataclasses.asdict(files), options], files.scan)
    store = scanned.store(write)
    _core.return_freed_memory()

    if request.classes is not None:
        categories = _renamed(read_categories(request.classes), description.categories)
    elif description.categories is not None:
        categories = description.categories
    else:
        categories = read_categories(scanned.remembered("classes", lambda: _numbered_classes(store)))
        if len(description.splits) > 1:
            notes.append(
                f"It lists no classes, so there are as many as this split's labels need: {len(categories)}. "
                "For the same in every split, name them in classes.txt."
            )
    # A test split often comes without its labels.
    needs_labels = usual_split_name(split) != "test"
    losses = [note for note in scanned.notes if needs_labels and note.startswith(UNLABELLED)]
    return Contents(
        format_name="YOLO",
        store=store,
        image_folder=image_folder,
        categories=categories,
        split=split or None,
        splits=tuple(name for name in description.splits if name != WHOLE),
        notes=notes + [note for note in scanned.notes if note not in losses],
        losses=description.losses + losses,
    )


def _renamed(given: list[dict[str, Any]], described: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
    """The user's classes, with the keypoints that the set describes."""
    return [{**described[0], **category} for category in given] if described else given
