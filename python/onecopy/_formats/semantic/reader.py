"""Opens a split of a set of images and masks."""

import os
from collections.abc import Iterator
from typing import Any

from onecopy._errors import InputError, MissingFileError
from onecopy._formats.class_lists import ClassEntry, find_class_list, read_classes
from onecopy._formats.contents import Contents, LabelRule, Request
from onecopy._formats.folders import left_out_note, normal_path, without_extension
from onecopy._formats.records import stored_name
from onecopy._formats.semantic.classes import Classes, classes_of, reduced_classes_of
from onecopy._formats.semantic.described import described_split
from onecopy._formats.semantic.layout import Split, splits_in_folders, splits_under
from onecopy._formats.semantic.pairing import CITYSCAPES_IDS, Pairs, pair
from onecopy._formats.semantic.values import label_values
from onecopy._formats.splits import WHOLE, UnknownSplitError, choose_split, is_split_folder, usual_split_name
from onecopy._formats.yolo import Description, description_of_masks, read_description
from onecopy._store import store_of


def detects(path: str) -> bool:
    return bool(description_of_masks(path)) or (os.path.isdir(path) and bool(splits_under(normal_path(path))))


def _description(request: Request) -> Description | None:
    """Returns the set's YAML, unless the user has named its folders."""
    if request.images or request.masks:
        return None
    path = description_of_masks(request.path) if os.path.isdir(request.path) else request.path
    return None if path is None else read_description(normal_path(path))


def _splits(request: Request) -> dict[str, Split]:
    for folder in (request.path, request.images, request.masks):
        if folder is not None and not os.path.isdir(folder):
            raise MissingFileError(f"{folder}: there is no such folder. Give the images' and the masks'.")
    path = normal_path(request.path)
    if request.masks is not None:
        return splits_in_folders(normal_path(request.images or path), normal_path(request.masks))
    splits = splits_under(path)
    if request.images is not None:
        found = {split.masks for split in splits.values()}
        masks = os.path.commonpath(found) if found else path
        return splits_in_folders(normal_path(request.images), masks)
    if not splits:
        raise InputError(
            f"{request.path}: expected a folder of images and one of masks in it, such as images and masks, "
            "found no such pair. Give the two folders themselves."
        )
    return splits


def _records(split: Split, pairs: Pairs, label_rule: LabelRule | None) -> Iterator[dict[str, Any]]:
    images = list(pairs.mask_of)
    if split.image_set:
        by_stem = {without_extension(image): image for image in [*pairs.images_without_masks, *images]}
        images = [by_stem.get(stem, f"{stem}.jpg") for stem in split.image_set.stems(by_stem)]
    for row, image in enumerate(images):
        # A list may name what is missing, which is then reported like any missing file.
        mask = pairs.mask_of.get(image, f"{without_extension(image)}.png")
        record = {
            "id": row,
            "file_name": stored_name(image),
            "label_map": stored_name(os.path.join(split.masks, mask)),
        }
        yield {**record, label_rule: 1} if label_rule in ("binary", "reduce_zero_label") else record


def _losses(split: Split, pairs: Pairs) -> list[str]:
    if split.image_set:
        return []
    images = [os.path.join(split.images, name) for name in pairs.images_without_masks]
    masks = [os.path.join(split.masks, name) for name in pairs.masks_without_images]
    return left_out_note(images, "image", "want of a mask") + left_out_note(masks, "mask", "want of an image")


def _refuse_unlisted_masks(request: Request, splits: dict[str, Split], pairs: Pairs) -> None:
    """VOC's train.txt has few of the masks that SBD adds, and all the masks include those of val.txt."""
    stems = dict.fromkeys(map(without_extension, pairs.mask_of))
    listed = {
        stem
        for name, each in splits.items()
        if each.image_set and usual_split_name(name) in ("train", "val", "trainval")
        for stem in each.image_set.stems(stems)
    }
    if listed and len(stems) > 2 * len(listed):
        raise UnknownSplitError(
            f"{request.masks}: most of its masks are not in the set's lists for training and validation. Ask "
            f"for one of {', '.join(map(repr, splits))}.",
            splits,
        )


def _label_values(
    request: Request, split: Split, pairs: Pairs, classes: Classes, description: Description | None
) -> dict[int, int]:
    if description is None or not description.label_mapping:
        masks = [os.path.join(split.masks, mask) for mask in pairs.mask_of.values()]
        return label_values(split.masks, masks, request.label_rule, classes)
    if request.label_rule in ("binary", "reduce_zero_label"):
        raise InputError(
            f"{description.path}: its label_mapping gives the labels. Leave {request.label_rule} out."
        )
    return description.label_mapping


def _classes(request: Request, split: Split, description: Description | None) -> Classes:
    classes = request.classes
    if classes is None and description is None:
        # Up to the set's root, from masks/, train/masks/ or masks/train/.
        parent = os.path.dirname(split.masks)
        folders = [split.masks] if split.masks == split.images else [split.masks, parent]
        if any(map(is_split_folder, folders)):
            folders.append(os.path.dirname(folders[-1]))
        classes = find_class_list(folders)
    if classes is not None:
        found = read_classes(classes)
    elif description and description.categories:
        found = [ClassEntry(each["id"], each["name"]) for each in description.categories], description.path
    else:
        return Classes([], None, [])
    return reduced_classes_of(*found) if request.label_rule == "reduce_zero_label" else classes_of(*found)


def read(request: Request) -> Contents:
    description = _description(request)
    splits = {} if description else _splits(request)
    names = list(description.splits if description else splits)
    name = choose_split(request.path, request.split, names)
    split = described_split(description, name) if description else splits[name]
    classes = _classes(request, split, description)
    pairs = pair(split)
    if request.masks is not None and request.split is None:
        _refuse_unlisted_masks(request, splits, pairs)
    values, notes = _label_values(request, split, pairs, classes, description), list(classes.notes)
    if pairs.ending == CITYSCAPES_IDS and not values:
        notes.append(
            "The masks are Cityscapes' labelIds, with 34 classes. For the usual 19, make labelTrainIds with "
            "cityscapesScripts."
        )
    return Contents(
        format_name="Semantic masks",
        store=store_of(_records(split, pairs, request.label_rule)),
        image_folder=split.images,
        categories=classes.categories,
        split=name or None,
        splits=tuple(each for each in names if each != WHOLE),
        notes=notes,
        losses=_losses(split, pairs),
        has_label_maps=True,
        label_colors=classes.label_colors,
        label_values=values or None,
        ids_are_labels=True,
    )
