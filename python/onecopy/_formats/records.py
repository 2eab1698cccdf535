"""Records in the form of detectron2, OpenMMLab, torchvision or `onecopy.KITTI`, made canonical."""

import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onecopy._cache import Source, StoreFile, build_once, cache_folder
from onecopy._errors import InputError
from onecopy._formats.contents import Contents, absolute
from onecopy._store import SharedList, store_of, writer_of

Record = Mapping[str, Any]

_VERSION = 2  # raise it when the rewritten records change, so that the cache's are not used
_JSON_LEAVES = frozenset({int, float, str, bool, type(None)})
_XYXY, _XYWH = 0, 1  # detectron2's BoxMode
# Labels in forms that nothing here reads.
_UNREAD_FIELDS = (
    *("pan_seg_file_name", "segments_info", "ann", "ann_info", "anns", "annos", "gt_bboxes", "bboxes"),
    *("bbox", "labels", "masks", "mask", "mask_path", "keypoints", "target", "cam_instances"),
)


def as_json(value: Any) -> Any:
    """Arrays, tuples and the bytes of RLE counts, as lists and text."""
    if type(value) in _JSON_LEAVES or (type(value) is list and _JSON_LEAVES.issuperset(map(type, value))):
        return value
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return as_json(value.tolist()) if hasattr(value, "tolist") else value


def stored_name(path: str | bytes | os.PathLike[str]) -> str | bytes:
    """A name that is not valid text is kept as its bytes."""
    name = os.fsencode(path)
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name


def cached_store(name: str, key: object, records: Iterable[Any], sources: Sequence[Source] = ()) -> StoreFile:
    """Where `key` and `sources` are all that the records depend on, one process per machine makes them."""
    if key is None:
        return store_of(records)
    return build_once(cache_folder(), name, [name, _VERSION, key], sources, writer_of(records, is_dict=False))


def box_from_corners(corners: Any) -> Any:
    """What is not four numbers is left as it is, for the validator to name."""
    try:
        left, top, right, bottom = map(float, corners)
    except (TypeError, ValueError):
        return as_json(corners)
    return [left, top, right - left, bottom - top]


def _first_of(record: Record, *names: str) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)


def _instance(given: Record, *, has_corners: bool, label: Any, is_crowd: Any) -> dict[str, Any]:
    box = as_json(given.get("bbox"))
    shapes = {
        "segmentation": _first_of(given, "segmentation", "mask"),
        "keypoints": given.get("keypoints"),
        "oriented_box": given.get("oriented_box"),
    }
    return {
        "bbox": box_from_corners(box) if has_corners else box,
        "category_id": as_json(label),
        "iscrowd": as_json(is_crowd),
        **{name: as_json(shape) for name, shape in shapes.items() if shape is not None},
    }


def _of_detectron2(given: Record) -> dict[str, Any]:
    mode = int(given.get("bbox_mode", _XYWH))
    if mode not in (_XYXY, _XYWH):
        raise ValueError("bbox_mode must be XYXY_ABS or XYWH_ABS")
    return _instance(
        given, has_corners=mode == _XYXY, label=given["category_id"], is_crowd=given.get("iscrowd", 0)
    )


def _of_mmdet(given: Record) -> dict[str, Any]:
    return _instance(given, has_corners=True, label=given["bbox_label"], is_crowd=given.get("ignore_flag", 0))


def _of_kitti(given: Record, names: list[str]) -> dict[str, Any]:
    kind = given["type"]
    if kind not in names:
        raise ValueError(f"the type {kind!r} is not one of categories={names}")
    return _instance(given, has_corners=True, label=names.index(kind), is_crowd=kind == "DontCare")


def _of_torchvision(record: Record) -> list[dict[str, Any]]:
    """It has a column for each field."""
    boxes = as_json(record["boxes"])
    columns = {"labels": as_json(record.get("labels")), "iscrowd": [0] * len(boxes)}
    columns.update((key, as_json(record[key])) for key in ("iscrowd", "keypoints") if key in record)
    for key, column in columns.items():
        if not isinstance(column, list) or len(column) != len(boxes):
            raise ValueError(f'expected "{key}" with an item for each of the {len(boxes)} "boxes"')
    instances = []
    for at, box in enumerate(boxes):
        given = {"bbox": box}
        if "keypoints" in columns:
            given["keypoints"] = list(itertools.chain.from_iterable(columns["keypoints"][at]))
        instances.append(
            _instance(given, has_corners=True, label=columns["labels"][at], is_crowd=columns["iscrowd"][at])
        )
    return instances


def _instances(record: Record, names: list[str]) -> list[dict[str, Any]] | None:
    if "annotations" in record:
        return list(map(_of_detectron2, record["annotations"] or ()))
    if "instances" in record:
        return list(map(_of_mmdet, record["instances"] or ()))
    if "objects" in record:
        return [_of_kitti(given, names) for given in record["objects"] or ()]
    return _of_torchvision(record) if "boxes" in record else None


def _canonical_record(row: int, record: Record, names: list[str]) -> dict[str, Any]:
    path = _first_of(record, "file_name", "img_path", "image_path")
    if path is None:
        raise ValueError('expected "file_name" or "img_path"')
    own_id = _first_of(record, "image_id", "img_id", "id")
    made = {"id": row if own_id is None else as_json(own_id), "file_name": stored_name(path)}
    made.update((side, as_json(record[side])) for side in ("width", "height") if side in record)
    if (mask := _first_of(record, "sem_seg_file_name", "seg_map_path")) is not None:
        if record.get("label_map"):
            raise ValueError(
                'expected a mask whose values are the labels, found a "label_map" that changes them'
            )
        made["label_map"] = stored_name(mask)
        if record.get("reduce_zero_label"):
            made["reduce_zero_label"] = 1
    if (instances := _instances(record, names)) is not None:
        made["annotations"] = instances
    elif (label := _first_of(record, "label", "gt_label")) is not None:
        made["label"] = operator.index(label)
    return made


def canonical_records(records: Iterable[Any], names: list[str]) -> Iterator[dict[str, Any]]:
    """`names` are the categories', for KITTI's types."""
    first = None
    for row, record in enumerate(records):
        try:
            if not isinstance(record, Mapping):
                raise ValueError(f"expected a dict, found {type(record).__name__}")
            made = _canonical_record(row, record, names)
            first = first or made
            for field, name in (("label", 'a "label"'), ("label_map", "a semantic mask")):
                if (field in first) != (field in made):
                    raise ValueError(f"expected {name} in every record or in none")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            problem = f"an annotation has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"records[{row}]: {problem}. Write it as detectron2 or mmdetection would."
            ) from None
        yield made


def has_label_maps(store: StoreFile) -> bool:
    return len(store.root) > 0 and "label_map" in store.root.value(0)


def _unread_labels(record: object) -> list[str]:
    """Returns a message if the record has labels under keys that are not read."""
    if not isinstance(record, Mapping) or not {"annotations", "instances", "objects"}.isdisjoint(record):
        return []
    read = {"labels", "keypoints"} if "boxes" in record else set()
    unread = [key for key in _UNREAD_FIELDS if record.get(key) is not None and key not in read]
    message = (
        f"records[0] has {', '.join(map(repr, unread))}, which the pipeline does not read. Put instances "
        'under "annotations", as detectron2 does, or remove what is not needed.'
    )
    return [message] if unread else []


def read_records(records: Iterable[Any], image_folder: str, categories: Iterable[Any]) -> Contents:
    """Each category is a name or a dict, and its position is its label."""
    listed = [
        {"id": label, **(each if isinstance(each, Mapping) else {"name": each})}
        for label, each in enumerate(categories)
    ]
    names = [str(category.get("name")) for category in listed]
    key = [records._store.identity, records._table.number, names] if type(records) is SharedList else None
    remaining = iter(records)
    first = list(itertools.islice(remaining, 1))
    canonical = canonical_records(itertools.chain(first, remaining), names)
    store = cached_store("records for the image pipeline", key, canonical)
    unread = _unread_labels(first[0]) if first else []
    # Beside labels that are read, the others are extras.
    has_labels = bool(unread) and not {"annotations", "label", "label_map"}.isdisjoint(store.root.value(0))
    return Contents(
        format_name="Records",
        store=store,
        has_label_maps=has_label_maps(store),
        image_folder=absolute(image_folder),
        categories=listed,
        notes=unread if has_labels else [],
        losses=[] if has_labels else unread,
        ids_are_labels=True,
    )
