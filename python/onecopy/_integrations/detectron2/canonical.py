"""Rewrites detectron2's records for the native threads, by the rules of its DatasetMapper."""

import array
import importlib
import os
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from onecopy import _core
from onecopy._fast import Conventions, Unsupported
from onecopy._formats.records import as_json, stored_name

Record = dict[str, Any]
# It says whether a crop cuts the polygons. "always" also means that no flip comes before it.
Cutting = Literal["never", "sometimes", "always"]

_XYXY, _XYWH = 0, 1  # detectron2's BoxMode
# No step moves this box off the image, so the mask alone decides whether its instance stays.
_EVERYWHERE = [0, 0, 2 * _core.MAX_SIDE, 2 * _core.MAX_SIDE]


@dataclass(frozen=True, kw_only=True)
class MapperConventions(Conventions):
    """It adds what else the records depend on.

    Attributes:
        has_instances: Whether the mapper reads annotations, as it does in training.
        fits_boxes: Whether it takes each box from its mask.
        fills_masks: Whether its padding becomes a part of each mask that is an RLE.
        folder: Where PathManager looks for a relative path, if that has been set.
        prefixes: PathManager gives a path that starts with one of these to a handler.
    """

    has_instances: bool
    fits_boxes: bool
    fills_masks: bool
    cutting: Cutting
    folder: str | None
    prefixes: tuple[str, ...]


class _Odd(Exception):
    """detectron2 must make this sample, or raise what it raises. The text is about its record."""


def _is_in_integers(numbers: Any) -> bool:
    """Tells whether NumPy makes an array of integers of them, in which a resize leaves no fractions."""
    if type(numbers) is list and numbers and type(numbers[0]) is float:
        return False
    dtype = np.asarray(numbers).dtype
    if dtype.kind not in "if" or dtype.itemsize < 4:
        raise _Odd(f"it has coordinates of the type {dtype}")
    return dtype.kind == "i"


def _box(given: Record) -> list[float]:
    """Returns its x, y, width and height."""
    box = given["bbox"]
    left, top, right, bottom = map(float, box)
    if given["bbox_mode"] == _XYWH:
        # torch adds the sides to the corner, and makes float32 of Python's floats.
        is_double = np.float64 in map(type, box)
        left, top, width, height = box = array.array("d" if is_double else "f", (left, top, right, bottom))
        right, bottom = array.array(box.typecode, (left + width, top + height))
    elif given["bbox_mode"] != _XYXY:
        raise Unsupported("its records have boxes that are neither XYXY_ABS nor XYWH_ABS")
    if right < left or bottom < top:  # detectron2 sorts the corners, but only if a step acts
        raise _Odd("it has a box with a negative side")
    return [left, top, right - left, bottom - top]


def _untangled(polygon: list[float], cutting: Cutting) -> list[list[float]]:
    """Returns what a crop makes of a polygon before it cuts. shapely drops loops where one crosses itself."""
    shape = importlib.import_module("shapely.geometry").Polygon(np.reshape(polygon, (-1, 2)))
    if shape.is_valid:
        return [polygon]
    if cutting == "sometimes":
        raise _Odd("it has a polygon that crosses itself")
    whole = shape.buffer(0.0)
    pieces = [each for each in getattr(whole, "geoms", [whole]) if not each.is_empty]
    return [np.ravel(each.exterior.coords[:-1]).tolist() for each in pieces]


def _mask(given: Any, rules: MapperConventions) -> Record:
    if isinstance(given, dict):
        if rules.fills_masks:
            raise _Odd("it has an RLE, which FixedSizeCrop pads with its seg_pad_value")
        if not isinstance(given["counts"], str | bytes):
            raise _Odd("it has an RLE that is not compressed")
        return {"segmentation": as_json(given)}
    if not isinstance(given, list):
        raise _Odd("it has a mask that is neither a list of polygons nor an RLE")
    polygons = [as_json(each if type(each[0]) in (float, int) else np.ravel(each)) for each in given]
    if any(len(each) < 6 for each in polygons):
        raise _Odd("it has a polygon of fewer than three points")
    kinds = set(map(_is_in_integers, given))
    if len(kinds) > 1:
        raise _Odd("it has a mask of which only some polygons are in integers")
    if rules.cutting != "never":
        polygons = [piece for each in polygons for piece in _untangled(each, rules.cutting)]
    return {"segmentation": polygons, **({"integer_polygons": 1} if True in kinds else {})}


def _annotation(given: Record, rules: MapperConventions) -> Record:
    made: Record = {"bbox": _box(given), "category_id": int(given["category_id"])}
    if rules.fits_boxes:
        made["bbox"] = _EVERYWHERE
    elif _is_in_integers(given["bbox"]):
        made["integer_box"] = 1
    if rules.masks != "none":
        made |= _mask(given["segmentation"], rules)
    if rules.mirror:
        made["keypoints"] = np.asarray(given["keypoints"], np.float64).ravel().tolist()
        if not made["keypoints"]:
            raise _Odd("it has an instance without keypoints")
    return made


def _size(given: Record) -> Record:
    """Returns the size that the file must have, if the record gives one."""
    size = {side: given[side] for side in ("width", "height") if side in given}
    is_sound = all(each == int(each) > 0 for each in size.values())
    if len(size) == 1 or not is_sound:
        raise _Odd(f"its size is {size}")
    return {side: int(length) for side, length in size.items()}


def _path(name: str, rules: MapperConventions) -> str:
    """Returns the file that PathManager opens. It takes `..` out of a path without looking for links."""
    if name.startswith(rules.prefixes):
        raise Unsupported(f"it reads {name} through a handler of PathManager")
    return os.path.normpath(os.path.join(rules.folder or "", name))


def canonical_record(row: int, given: Record, rules: MapperConventions) -> Record:
    if "sem_seg_file_name" in given:
        raise Unsupported("its records have semantic masks")
    made: Record = {"id": row, "file_name": stored_name(_path(os.fspath(given["file_name"]), rules))}
    try:
        made |= _size(given)
        if rules.has_instances:
            wanted = (each for each in given.get("annotations", ()) if each.get("iscrowd", 0) == 0)
            annotations = [_annotation(each, rules) for each in wanted]
            made["annotations"] = [each for each in annotations if each.get("segmentation") != []]
    except KeyError as missing:
        made["annotations"] = [{"fault": f"an annotation has no {missing}"}]
    except (_Odd, TypeError, ValueError, IndexError, AttributeError, OverflowError) as problem:
        made["annotations"] = [{"fault": str(problem)}]
    return made
