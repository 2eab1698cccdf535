"""A folder of images and label files with nothing that describes it."""

import itertools
import os
import re

from onecopy._formats.class_lists import find_class_list, read_categories
from onecopy._formats.folders import (
    entries_of,
    extension_of,
    is_within,
    left_out_note,
    normal_path,
    some_files_under,
    subfolder,
)
from onecopy._formats.image_sets import image_sets
from onecopy._formats.splits import WHOLE, is_split_folder, split_folders
from onecopy._formats.text_files import first_text
from onecopy._formats.yolo.description import Description
from onecopy._formats.yolo.paths import label_folder_of, with_folder_renamed
from onecopy._images import SUFFIXES
from onecopy._os.files import with_slashes

_LABEL_ROW = re.compile(r"\s*\d[\d.e+]*([ \t]+[-+]?[\d.][-+\d.eE]*){4}")
_SAMPLED_LABELS = 50


def _label_folders(folder: str) -> list[str]:
    """Where its labels would be, in each of the usual layouts."""
    parts = [folder, *split_folders(folder).values()]
    own = [labels for part in parts if (labels := subfolder(part, "labels"))]
    return own or list(dict.fromkeys([folder, label_folder_of(folder)]))


def has_labels(folder: str) -> bool:
    for labels in _label_folders(folder):
        texts = list(itertools.islice(some_files_under(labels, {".txt"}), _SAMPLED_LABELS))
        if any(_LABEL_ROW.match(first_text(path, 400)) for path in texts):
            return True
        # They may all be empty, or wrong.
        is_named_so = os.path.basename(labels).lower() == "labels"
        if is_named_so and texts and not any(some_files_under(labels, SUFFIXES)):
            return True
    return False


def _image_folder(folder: str) -> str:
    """`folder` may be the root, the images, or the labels."""
    if images := subfolder(folder, "images", "JPEGImages"):
        return images
    if any(some_files_under(folder, SUFFIXES)):
        return folder
    return with_folder_renamed(folder, ["labels"], ["images", "Images", "JPEGImages"]) or folder


def _unusual_mirror(folder: str) -> tuple[str, str] | None:
    """Returns the folders of images and of labels, if the former has a name such as img."""
    images, labels = subfolder(folder, "img", "imgs", "image"), subfolder(folder, "labels")
    if not images or not labels or subfolder(folder, "images", "JPEGImages"):
        return None
    return (normal_path(images), normal_path(labels)) if any(some_files_under(labels, {".txt"})) else None


def _class_list(folder: str, images: str, labels: list[str]) -> str | None:
    places = [folder, *labels, *split_folders(labels[0]).values(), images]
    for each in (images, *labels):
        root, found, _ = with_slashes(f"{each}/").rpartition("/images/" if each == images else "/labels/")
        if found and with_slashes(each).count("/") - root.count("/") <= 2:  # as in images/train
            places += [root, os.path.join(root, "labels")]
    # A split's own folder, as Roboflow and CVAT write it, has the names beside it.
    for place in list(places):
        if is_split_folder(place) or re.fullmatch(r"obj_.*_data", os.path.basename(place)):
            places.append(os.path.dirname(place))
    found_list = find_class_list(dict.fromkeys(places))
    described = (os.path.join(place, "data.yaml") for place in places)
    return found_list or next((path for path in described if "names:" in first_text(path, 2**20)), None)


def describe_folder(folder: str, images: str | None, *, finds_classes: bool) -> Description:
    mirror = None
    if images is None:
        mirror = _unusual_mirror(folder)
        images = mirror[0] if mirror else _image_folder(folder)
    elif not is_within(images, folder):
        mirror = images, subfolder(folder, "labels") or folder
    class_list = _class_list(folder, images, _label_folders(folder)) if finds_classes else None
    # Beside train/ and valid/, a folder without images is no split.
    splits = {
        name: [subfolder(path, "images") or path]
        for name, path in split_folders(images).items()
        if any(some_files_under(path, SUFFIXES))
    }
    parent, name = os.path.split(folder)
    root = parent if name.lower() in ("images", "jpegimages", "labels") else folder
    lists, losses = image_sets(root, "Main", splits), []
    if lists:
        splits = {name: [images] for name in lists}
    elif splits:
        loose = [
            os.path.join(images, name) for name in entries_of(images).files if extension_of(name) in SUFFIXES
        ]
        losses = left_out_note(loose, "image", "want of a split's folder")
    return Description(
        path=folder,
        folder=folder,
        roots=[folder],
        splits=splits or {WHOLE: [images]},
        categories=read_categories(class_list) if class_list else None,
        mirror=mirror,
        image_sets=lists,
        losses=losses,
    )
