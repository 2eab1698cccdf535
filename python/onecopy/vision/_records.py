"""Records in any framework's form, rewritten once into the one that the native threads read."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from onecopy._datasets.kitti import KITTI
from onecopy._errors import ArgumentTypeError, InputError
from onecopy._store.build_once import build_once
from onecopy._store.containers import SharedList, store_of, writer_of
from onecopy._store.folder import cache_folder
from onecopy._store.store_file import StoreFile
from onecopy.vision._source import Path, Source

_FORM = 1  # raise it when the rewritten records change, so that the cache's are not used
_KITTI_TYPES = ("Pedestrian", "Cyclist", "Car", "Van", "Truck", "Person_sitting", "Tram", "Misc", "DontCare")
_JSON_LEAVES = frozenset({int, float, str, bool, type(None)})


def as_json(value: Any) -> Any:
    """Arrays, tuples and the bytes of run lengths, as lists and text."""
    if type(value) in _JSON_LEAVES or (type(value) is list and _JSON_LEAVES.issuperset(map(type, value))):
        return value
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return as_json(value.tolist()) if hasattr(value, "tolist") else value


def stored_name(path: Any) -> str | bytes:
    """A name that is not valid text is kept as its bytes."""
    name = os.fsencode(path)
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name


def _first_of(record: Mapping[str, Any], *names: str) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)


def _annotation(given: Mapping[str, Any], is_xyxy: bool, label: Any, is_crowd: Any) -> dict[str, Any]:
    box = as_json(given["bbox"])
    if is_xyxy:
        left, top, right, bottom = box
        box = [left, top, right - left, bottom - top]
    shapes = {"segmentation": _first_of(given, "segmentation", "mask"), "keypoints": given.get("keypoints")}
    return {
        "bbox": box,
        "category_id": as_json(label),
        "iscrowd": as_json(is_crowd),
        **{name: as_json(shape) for name, shape in shapes.items() if shape is not None},
    }


def _of_detectron2(given: Mapping[str, Any]) -> dict[str, Any]:
    mode = int(given.get("bbox_mode", 1))
    if mode not in (0, 1):
        raise ValueError("bbox_mode must be XYXY_ABS or XYWH_ABS")
    return _annotation(given, mode == 0, given["category_id"], given.get("iscrowd", 0))


def _of_mmdet(given: Mapping[str, Any]) -> dict[str, Any]:
    return _annotation(given, True, given["bbox_label"], given.get("ignore_flag", 0))


def _of_kitti(given: Mapping[str, Any], types: list[str]) -> dict[str, Any]:
    if given["type"] not in types:
        raise ValueError(f"the type {given['type']!r} is not one of categories={types}")
    return _annotation(given, True, types.index(given["type"]), given["type"] == "DontCare")


def _rewritten_record(row: int, record: Mapping[str, Any], types: list[str]) -> dict[str, Any]:
    path, own_id = (
        _first_of(record, "file_name", "img_path", "image_path"),
        _first_of(record, "image_id", "img_id", "id"),
    )
    if path is None:
        raise ValueError('expected "file_name" or "img_path"')
    made = {"id": row if own_id is None else as_json(own_id), "file_name": stored_name(path)}
    made.update((side, as_json(record[side])) for side in ("width", "height") if side in record)
    lists = {
        "annotations": _of_detectron2,
        "instances": _of_mmdet,
        "objects": lambda given: _of_kitti(given, types),
    }
    for name, rewrite in lists.items():
        if name in record:
            return {**made, "annotations": list(map(rewrite, record[name] or ()))}
    label = _first_of(record, "label", "gt_label")
    return made if label is None else {**made, "label": operator.index(label)}


def _rewritten(records: Iterable[Any], types: list[str]) -> Iterator[dict[str, Any]]:
    has_labels = None
    for row, record in enumerate(records):
        try:
            if not isinstance(record, Mapping):
                raise ValueError(f"expected a dict, found {type(record).__name__}")
            made = _rewritten_record(row, record, types)
            has_labels = "label" in made if has_labels is None else has_labels
            if has_labels != ("label" in made):
                raise ValueError('expected a "label" in every record or in none')
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            problem = f"an annotation has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"records[{row}]: {problem}. Write it as detectron2 or mmdetection would."
            ) from None
        yield made


def kept_store(name: str, key: object, records: Iterable[Any]) -> StoreFile:
    """Where `key` says all that the records depend on, one process per machine makes them, once."""
    if key is None:
        return store_of(records)
    return build_once(cache_folder(), name, [name, _FORM, key], [], writer_of(records, is_dict=False))


class Records(Source):
    """One record for each image, in detectron2's or mmdetection's form, or a `KITTI` object.

    `records` is a `SharedList` or any iterable. Relative paths start from `images`. Labels are the records'
    own numbers, and `categories` may name them: as names, or as dicts that can list "keypoints" too.
    Records with a "label" and no annotations are for classification.
    """

    def __init__(
        self,
        records: Iterable[Any],
        images: Path = ".",
        *,
        categories: Iterable[Any] = (),
        exif: str = "apply",
    ) -> None:
        if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
            raise ArgumentTypeError(
                f"records must be a list of dicts, not {type(records).__name__}. For a file, use Detection."
            )
        super().__init__(
            "the dataset", images, exif, "Give the folder that the records' paths are relative to."
        )
        given = list(categories) or (list(_KITTI_TYPES) if isinstance(records, KITTI) else [])
        self._categories = [
            {"id": label, **(each if isinstance(each, Mapping) else {"name": each})}
            for label, each in enumerate(given)
        ]
        types = [str(category.get("name")) for category in self._categories]
        key = [records._store.identity, records._table.number, types] if type(records) is SharedList else None
        self._store = kept_store("records for the image pipeline", key, _rewritten(records, types))
        self._attach()
