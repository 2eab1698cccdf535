"""Where a set keeps its XML files and its images."""

import itertools
import os
import re
from typing import NamedTuple

from onecopy._errors import InputError
from onecopy._formats.folders import extension_of, some_entries_of, some_files_under, subfolder
from onecopy._formats.image_sets import ImageSet, image_sets
from onecopy._formats.splits import WHOLE, are_of_one_set, is_split_folder, split_folders, usual_split_name
from onecopy._formats.text_files import first_text
from onecopy._images import SUFFIXES
from onecopy._os.files import with_slashes

_XML_FOLDER = re.compile(r".*annot.*|anns?|labels?|.*xmls?", re.IGNORECASE)
_IMAGE_FOLDERS = ("JPEGImages", "images", "image", "imgs", "img", "PNGImages")
_ROOT_TAG = re.compile(r"<annotation[\s>/]", re.IGNORECASE)
_SAMPLED_FILES = 10


class Split(NamedTuple):
    annotations: str  # the folder of XML files
    images: str | None  # None if no folder of images was found
    image_set: ImageSet | None = None  # without this list, every XML file in the folder belongs to the split


def _is_voc(paths: list[str]) -> bool:
    return any(_ROOT_TAG.search(first_text(path, 2000)) for path in paths[:_SAMPLED_FILES])


def _xml_folder(folder: str) -> str | None:
    folders, files = some_entries_of(folder)
    # Annotations/ comes before any other.
    for name in sorted(
        filter(_XML_FOLDER.fullmatch, folders), key=lambda name: name.lower() != "annotations"
    ):
        path = os.path.join(folder, name)
        if _is_voc(list(itertools.islice(some_files_under(path, {".xml"}), _SAMPLED_FILES))):
            return path
    if _is_voc([os.path.join(folder, name) for name in files if extension_of(name) == ".xml"]):
        return folder
    # labelImg saves beside the images unless it is told otherwise.
    images = subfolder(folder, *_IMAGE_FOLDERS)
    if images and _is_voc(list(itertools.islice(some_files_under(images, {".xml"}), _SAMPLED_FILES))):
        return images
    return None


def _has_images(folder: str) -> bool:
    return any(some_files_under(folder, SUFFIXES))


def _image_folder(annotations: str) -> str | None:
    parent, name = os.path.split(annotations)
    if _XML_FOLDER.fullmatch(name) and (beside := subfolder(parent, *_IMAGE_FOLDERS)):
        return beside
    if inside := subfolder(annotations, *_IMAGE_FOLDERS):
        return inside
    if _has_images(annotations):
        return annotations
    # As in annotations/train and images/train.
    above = subfolder(os.path.dirname(parent), *_IMAGE_FOLDERS)
    if above and _XML_FOLDER.fullmatch(os.path.basename(parent)):
        return subfolder(above, name) or above
    has_loose_images = any(extension_of(file) in SUFFIXES for file in some_entries_of(parent).files)
    return parent if has_loose_images else None


def _splits_of(root: str, images: str | None) -> dict[str, Split]:
    annotations = _xml_folder(root)
    if annotations is not None:
        images = images or _image_folder(annotations)
    splits = {}
    for name, folder in split_folders(annotations or root).items():
        if own := _xml_folder(folder):
            own_images = (subfolder(images, name) or images) if images else _image_folder(own)
            splits[name] = Split(own, own_images)
    if annotations is None:
        return splits
    lists = image_sets(root, "Main", splits)
    listed = {name: Split(annotations, images, each) for name, each in lists.items()}
    return listed or splits or {WHOLE: Split(annotations, images)}


def xml_folders_beside(root: str) -> list[str]:
    """Returns the other splits' folders of XML files, if `root` is one split's."""
    for folder in (root, os.path.dirname(root)):  # as in train, or train/annotations
        parent, name = os.path.split(folder)
        if is_split_folder(folder):
            others = (path for other, path in split_folders(parent).items() if are_of_one_set(name, other))
            return list(filter(None, map(_xml_folder, others)))
        if not _XML_FOLDER.fullmatch(name):
            break
    return []


def roots_in(folder: str) -> list[str]:
    """The folder itself if it is a set, the set whose XML files it has, or else its VOCdevkit's years."""
    parent, name = os.path.split(folder)
    has_lists = not usual_split_name(name) and image_sets(parent, "Main")
    if has_lists and with_slashes(_xml_folder(parent) or "") == with_slashes(folder):
        return [parent]
    if _splits_of(folder, None):
        return [folder]
    devkit = subfolder(folder, "VOCdevkit") or folder
    years = [name for name in some_entries_of(devkit).folders if name.upper().startswith("VOC")]
    return [path for name in years if _splits_of(path := os.path.join(devkit, name), None)]


def find_splits(folder: str, images: str | None) -> tuple[str, dict[str, Split]]:
    """The set's root, and its splits by name. `images` is the user's choice of a folder."""
    roots = roots_in(folder)
    if not roots:
        raise InputError(f"{folder}: expected Pascal VOC's XML files, found none. Give the set's folder.")
    if len(roots) > 1:
        raise InputError(f"{folder}: it has several sets. Give the path of {' or '.join(roots)}.")
    return roots[0], _splits_of(roots[0], images)
