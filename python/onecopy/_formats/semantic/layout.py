"""Where a set keeps its images and its masks."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from onecopy._formats.folders import some_entries_of, some_files_under, subfolder
from onecopy._formats.image_sets import ImageSet, image_sets
from onecopy._formats.splits import WHOLE, split_folders, splits_among, usual_split_name
from onecopy._images import SUFFIXES


def _patterns(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]


# The likeliest first.
_IMAGE_FOLDERS = _patterns(r"JPEGImages|leftImg8bit|images?|imgs?|img_dir", r".*[-_](raw|images?|imgs?)")
_MASK_FOLDERS = _patterns(
    r"SegmentationClass|gtFine|masks?",
    r"annotations?|ann_dir|labels?|gt",
    r".*[-_](masks?|labell?ed)",
)
# CamVid keeps the masks of train/ in one of these.
_AFTER_A_SPLIT = ("annot", "_labels", "_masks")


class Split(NamedTuple):
    images: str
    masks: str
    image_set: ImageSet | None = None  # without this list, every image that has a mask belongs to the split


def _folder_of_images(root: str, patterns: Sequence[re.Pattern[str]]) -> str | None:
    names = some_entries_of(root).folders
    for pattern in patterns:
        for name in filter(pattern.fullmatch, names):
            # train_images/ is one split of several.
            is_of_a_split = usual_split_name(re.split(r"[-_]", name)[0]) or name in splits_among(names)
            if not is_of_a_split and any(some_files_under(path := os.path.join(root, name), SUFFIXES)):
                return path
    return None


def _pair_in(folder: str) -> Split | None:
    images, masks = _folder_of_images(folder, _IMAGE_FOLDERS), _folder_of_images(folder, _MASK_FOLDERS)
    if images and masks:
        return Split(images, masks)
    # Roboflow puts a_mask.png beside a.jpg.
    has_masks = any(name.lower().endswith("_mask.png") for name in some_entries_of(folder).files)
    return Split(folder, folder) if has_masks else None


def splits_in_folders(images: str, masks: str) -> dict[str, Split]:
    splits = {
        name: Split(folder, own_masks)
        for name, folder in split_folders(images).items()
        if (own_masks := subfolder(masks, name))
    }
    # The lists beside val_masks/ or valannot/ do not divide that folder.
    is_one_split = any(usual_split_name(os.path.basename(folder)) for folder in (images, masks))
    root = masks if masks == images else os.path.dirname(masks)
    lists = {} if is_one_split and masks != images else image_sets(root, "Segmentation", splits)
    listed = {name: Split(images, masks, each) for name, each in lists.items()}
    return listed or splits or {WHOLE: Split(images, masks)}


def splits_under(root: str) -> dict[str, Split]:
    """Empty if the folder is no such set."""
    if pair := _pair_in(root):
        return splits_in_folders(pair.images, pair.masks)
    splits = {}
    for folder_name in splits_among(some_entries_of(root).folders):
        name, folder = folder_name.removesuffix("_images"), os.path.join(root, folder_name)
        if name.endswith(_AFTER_A_SPLIT):
            continue
        if pair := _pair_in(folder):
            splits[name] = pair
        elif masks := subfolder(root, *(name + ending for ending in _AFTER_A_SPLIT)):
            splits[name] = Split(folder, masks)
    return {name: split for name, split in splits.items() if any(some_files_under(split.masks, SUFFIXES))}
