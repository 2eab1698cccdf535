"""Ultralytics' data.yaml. Its `download` is never looked at."""

import os
from collections.abc import Mapping
from typing import Any

from onecopy import _core
from onecopy._errors import InputError
from onecopy._formats.class_lists import ClassEntry, categories_of, whole_number
from onecopy._formats.contents import IGNORED_LABEL
from onecopy._formats.text_files import read_text
from onecopy._formats.yaml_files import MAX_BYTES, load_yaml
from onecopy._formats.yolo.description import Description, KeypointShape

_MAX_KEYPOINTS = 10_000
_MAX_ENTRIES = 10_000
_SPLITS = ("train", "val", "valid", "validation", "test", "minival")


def _splits(document: Mapping[Any, Any], path: str) -> dict[str, list[str]]:
    splits = {}
    by_name = {str(key).lower(): value for key, value in document.items()}  # CVAT writes Train
    for name in _SPLITS:
        if not (entries := by_name.get(name)):
            continue
        if not isinstance(entries, list):
            entries = [entries]
        if len(entries) > _MAX_ENTRIES or not all(isinstance(entry, str) and entry for entry in entries):
            raise InputError(
                f"{path}: {name}: expected a path, or a list of up to {_MAX_ENTRIES:,}. Name a folder of "
                "images, or a text file that lists them."
            )
        splits[name] = entries
    if not splits:
        raise InputError(
            f"{path}: expected train, val or test, found none. Give a YOLO data set's YAML, with a line such "
            "as `train: images/train`."
        )
    return splits


def _class_entries(names: object, path: str) -> list[ClassEntry]:
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        raise InputError(f"{path}: names: expected a list or a map. Write it as in `names: [cat, dog]`.")
    entries = []
    for key, name in names.items():
        number = whole_number(key)
        if number is None or not isinstance(name, str | None):
            raise InputError(
                f"{path}: names: {key!r:.40}: expected a class's number and its name. Write it as in `0: "
                "cat`."
            )
        entries.append(ClassEntry(number, name))
    return entries


def _categories(document: Mapping[Any, Any], path: str) -> list[dict[str, Any]] | None:
    count = whole_number(document.get("nc"))
    if document.get("nc") is not None and (count is None or not 0 < count <= _core.MAX_CLASSES):
        raise InputError(
            f"{path}: nc: expected a number from 1 to the limit of {_core.MAX_CLASSES:,}. Write how many "
            "classes there are."
        )
    if not document.get("names"):
        return categories_of([ClassEntry(count - 1)], path) if count else None
    entries = _class_entries(document["names"], path)
    categories = categories_of(entries, f"{path}: names")
    if count not in (None, len(entries), len(categories)):
        raise InputError(f"{path}: nc is {count}, but there are {len(entries)} names. Correct or remove nc.")
    return categories


def _whole_numbers(value: object) -> list[int | None]:
    return [whole_number(each) for each in value] if isinstance(value, list) else []


def _keypoint_shape(document: Mapping[Any, Any], path: str) -> KeypointShape:
    if not document.get("kpt_shape"):
        return KeypointShape()
    match _whole_numbers(document["kpt_shape"]):
        case [int(points), 2 | 3 as values] if 0 < points <= _MAX_KEYPOINTS:
            return KeypointShape(points, has_visibility=values == 3)
    raise InputError(
        f"{path}: kpt_shape: expected up to {_MAX_KEYPOINTS:,} points, and 2 or 3 values for each. Write it "
        "as in `kpt_shape: [17, 3]`."
    )


def _add_keypoints(
    categories: list[dict[str, Any]], points: int, document: Mapping[Any, Any], path: str
) -> None:
    flip_idx = _whole_numbers(document.get("flip_idx"))
    if document.get("flip_idx") and (len(flip_idx) != points or set(flip_idx) != set(range(points))):
        raise InputError(
            f"{path}: flip_idx: expected each number from 0 to {points - 1} once. List the point that each "
            "one becomes in a mirror."
        )
    names_by_class = document.get("kpt_names")
    numbered = [str(point) for point in range(points)]
    for category in categories:
        names = names_by_class.get(str(category["id"])) if isinstance(names_by_class, dict) else None
        is_whole = isinstance(names, list) and len(names) == points
        category["keypoints"] = (
            names if is_whole and all(isinstance(n, str) for n in names or ()) else numbered
        )
        if flip_idx:
            category["flip_idx"] = flip_idx


def _roots(document: Mapping[Any, Any], path: str) -> list[str]:
    folder, root = os.path.dirname(path), document.get("path")
    if not root:
        return [folder]
    if not isinstance(root, str):
        raise InputError(f"{path}: path: expected one folder. Write the data set's root, or remove the line.")
    # Ultralytics tries the working directory and its folder of data sets. A set that has moved has its
    # YAML beside its images.
    bases = [folder, os.getcwd(), os.path.join(os.getcwd(), "datasets")]
    root = os.path.expanduser(root.replace("\\", "/").replace("\0", "\\0"))
    return list(dict.fromkeys([*(os.path.join(base, root) for base in bases), folder]))


def _require_usual_channels(document: Mapping[Any, Any], path: str) -> None:
    channels = document.get("channels")
    if channels is not None and whole_number(channels) not in (1, 3):
        raise InputError(
            f"{path}: channels: expected 1 or 3, found {channels!s:.40}. onecopy gives RGB, so the other "
            "bands would be lost. Load these images in a Dataset of your own, or save three bands."
        )


def _masks_dir(document: Mapping[Any, Any], path: str) -> str | None:
    name = document.get("masks_dir")
    if not isinstance(name, str | None):
        raise InputError(f"{path}: masks_dir: expected one folder's name. Write it as in `masks_dir: masks`.")
    return name or ("masks" if document.get("label_mapping") else None)


def _label_mapping(document: Mapping[Any, Any], path: str) -> dict[int, int]:
    written, fix = document.get("label_mapping") or {}, "Write it as in `7: 0` or `8: ignore_label`."
    if not isinstance(written, dict):
        raise InputError(f"{path}: label_mapping: expected a map from values to labels. {fix}")
    mapping = {}
    for key, target in written.items():
        value = whole_number(key)
        label = IGNORED_LABEL if target in (None, "ignore_label") else whole_number(target)
        if value is None or label is None or not 0 <= label <= IGNORED_LABEL:
            raise InputError(
                f"{path}: label_mapping: {key!r:.40}: expected a value and a label from 0 to 255. {fix}"
            )
        if 0 <= value <= 255:  # Cityscapes lists -1, which no mask has
            mapping[value] = label
    return mapping


def parse_yaml(text: str, path: str) -> Description:
    document = load_yaml(text, path)
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected a YOLO data set's keys, found none. Write train, val and names.")
    splits = _splits(document, path)
    _require_usual_channels(document, path)
    categories = _categories(document, path)
    keypoints = _keypoint_shape(document, path)
    if keypoints.points:
        if categories is None:
            raise InputError(f"{path}: expected names beside kpt_shape, found none. Write `names: [person]`.")
        _add_keypoints(categories, keypoints.points, document, path)
    return Description(
        path=path,
        folder=os.path.dirname(path),
        roots=_roots(document, path),
        splits=splits,
        categories=categories,
        keypoints=keypoints,
        masks_dir=_masks_dir(document, path),
        label_mapping=_label_mapping(document, path),
    )


def read_yaml(path: str) -> Description:
    return parse_yaml(read_text(path, MAX_BYTES), path)
