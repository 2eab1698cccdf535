"""Opens a split of a set of images and masks."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._errors import Error, InputError, MissingFileError
from onecopy._formats.class_lists import find_class_list, read_classes
from onecopy._formats.contents import Contents, Request
from onecopy._formats.folders import extension_of, left_out_note, normal_path, without_extension
from onecopy._formats.image_sets import listed_stems
from onecopy._formats.records import stored_name
from onecopy._formats.semantic.classes import Classes, classes_of, reduced_classes_of
from onecopy._formats.semantic.layout import Split, splits_in_folders, splits_under
from onecopy._formats.semantic.pairing import CITYSCAPES_IDS, LOSSY_EXTENSIONS, Pairs, pair
from onecopy._formats.splits import WHOLE, choose_split, usual_split_name
from onecopy._store import store_of

_SAMPLED_MASKS = 8
_BINARY_NOTE = (
    "Its first masks are black and white. If white is the object, pass binary=True to vision.Segmentation: "
    "as a label, 255 means ignore."
)


def detects(path: str) -> bool:
    return os.path.isdir(path) and bool(splits_under(normal_path(path)))


def _splits(request: Request) -> dict[str, Split]:
    for folder in (request.path, request.images, request.masks):
        if folder is not None and not os.path.isdir(folder):
            raise MissingFileError(f"{folder}: there is no such folder. Give the images' and the masks'.")
    path = normal_path(request.path)
    if request.masks is not None:
        # VOC's lists leave out most of the masks that SBD adds, so they count only if a split is asked for.
        images = normal_path(request.images or path)
        return splits_in_folders(images, normal_path(request.masks), uses_lists=request.split is not None)
    splits = splits_under(path)
    if request.images is not None:
        found = {split.masks for split in splits.values()}
        masks = os.path.commonpath(found) if found else path
        return splits_in_folders(normal_path(request.images), masks, uses_lists=True)
    if not splits:
        raise InputError(
            f"{request.path}: expected a folder of images and one of masks in it, such as images and masks, "
            "found no such pair. Give the two folders themselves."
        )
    return splits


def _records(split: Split, pairs: Pairs, label_rule: str | None) -> Iterator[dict[str, Any]]:
    images = list(pairs.mask_of)
    if split.image_set:
        by_stem = {without_extension(image): image for image in [*pairs.images_without_masks, *images]}
        images = [by_stem.get(stem, f"{stem}.jpg") for stem in listed_stems(split.image_set, by_stem)]
    for row, image in enumerate(images):
        # A list may name what is missing, which is then reported like any missing file.
        mask = pairs.mask_of.get(image, f"{without_extension(image)}.png")
        record = {
            "id": row,
            "file_name": stored_name(image),
            "label_map": stored_name(os.path.join(split.masks, mask)),
        }
        yield {**record, label_rule: 1} if label_rule else record


def _notes(split: Split, pairs: Pairs) -> list[str]:
    notes = []
    if not split.image_set:
        images = [os.path.join(split.images, name) for name in pairs.images_without_masks]
        masks = [os.path.join(split.masks, name) for name in pairs.masks_without_images]
        notes += left_out_note(images, "image", "want of a mask")
        notes += left_out_note(masks, "mask", "want of an image")
    if lossy := [mask for mask in pairs.mask_of.values() if extension_of(mask) in LOSSY_EXTENSIONS]:
        notes.append(f"{lossy[0]} is a JPEG, which changes the values at edges. Export the masks as PNG.")
    if pairs.ending == CITYSCAPES_IDS:
        notes.append(
            "The masks are Cityscapes' labelIds, with 34 classes. For the usual 19, make labelTrainIds with "
            "cityscapesScripts."
        )
    return notes


def _seems_binary(split: Split, pairs: Pairs) -> bool:
    """Whether the first few masks are black and white. One that does not load is reported later."""
    values: set[int] = set()
    for mask in itertools.islice(pairs.mask_of.values(), _SAMPLED_MASKS):
        with contextlib.suppress(Error):
            labels = _core.decode_label_map(os.fsencode(os.path.join(split.masks, mask)), False, {})
            values.update(np.flatnonzero(np.bincount(labels.ravel())).tolist())
        if not values <= {0, 255}:
            return False
    return 255 in values


def _classes(request: Request, split: Split) -> Classes:
    classes = request.classes
    if classes is None:
        # Up to the set's root, from masks/, train/masks/ or masks/train/.
        parent = os.path.dirname(split.masks)
        folders = [split.masks] if split.masks == split.images else [split.masks, parent]
        if any(usual_split_name(os.path.basename(folder)) for folder in folders):
            folders.append(os.path.dirname(folders[-1]))
        classes = find_class_list(folders)
    if classes is None:
        return Classes([], None, [])
    found = read_classes(classes)
    return reduced_classes_of(*found) if request.label_rule == "reduce_zero_label" else classes_of(*found)


def read(request: Request) -> Contents:
    splits = _splits(request)
    name = choose_split(request.path, request.split, splits)
    split = splits[name]
    classes = _classes(request, split)
    pairs = pair(split)
    notes = _notes(split, pairs) + classes.notes
    if request.label_rule is None and not classes.label_colors and _seems_binary(split, pairs):
        notes.append(_BINARY_NOTE)
    return Contents(
        format_name="Semantic masks",
        store=store_of(_records(split, pairs, request.label_rule)),
        image_folder=split.images,
        categories=classes.categories,
        split=name or None,
        splits=tuple(each for each in splits if each != WHOLE),
        notes=notes,
        has_label_maps=True,
        label_colors=classes.label_colors,
        ids_are_labels=True,
    )
