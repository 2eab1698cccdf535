"""Reads mmdetection's records as its LoadAnnotations does. One that it may read otherwise is left to it."""

import array
import numbers
from collections.abc import Mapping
from typing import Any

from onecopy._formats import records

# Its steps take these for the work of an earlier step.
_RESULT_KEYS = frozenset(
    {
        *("gt_bboxes", "gt_bboxes_labels", "gt_ignore_flags", "gt_instances_ids", "gt_masks", "gt_seg_map"),
        *("homography_matrix", "mix_results", "proposals"),
    }
)
_EMPTY_MASK = [[0] * 6]


def usable_mask(mask: Any) -> Any:
    """Returns what mmdetection draws of a mask. If that is None, it ignores the instance."""
    if isinstance(mask, list):
        return [each for each in mask if len(each) >= 6 and len(each) % 2 == 0] or None
    if not isinstance(mask, dict):
        raise TypeError(f"a mask is a {type(mask).__name__}")
    return mask if isinstance(mask.get("counts"), list | str) and mask.get("size") is not None else None


def _annotation(instance: Mapping[str, Any], has_masks: bool) -> dict[str, Any]:
    left, top, right, bottom = array.array("f", instance["bbox"])
    if right < left or bottom < top:
        raise ValueError("a box has its corners in the wrong order")
    if not isinstance(label := records.as_json(instance["bbox_label"]), numbers.Integral):
        raise TypeError(f"a label is {label!r}")
    made = {
        "bbox": [left, top, right - left, bottom - top],
        "category_id": int(label),
        "iscrowd": int(bool(instance["ignore_flag"])),
    }
    if not has_masks:
        return made
    if (mask := usable_mask(instance["mask"])) is None:
        return made | {"segmentation": _EMPTY_MASK, "iscrowd": 1}
    return made | {"segmentation": records.as_json(mask)}


def canonical_record(
    row: int, info: Mapping[str, Any], *, has_labels: bool, has_masks: bool
) -> dict[str, Any]:
    """Returns the record for the threads. mmdetection goes by the file's size, so the record has none."""
    try:
        if taken := _RESULT_KEYS.intersection(info):
            raise ValueError(f"it has the key {min(taken)!r}")
        instances = info.get("instances", ()) if has_labels else ()
        annotations = [_annotation(each, has_masks) for each in instances]
    except (KeyError, TypeError, ValueError) as error:
        problem = f"an instance has no {error}" if isinstance(error, KeyError) else str(error)
        annotations = [{"fault": problem}]
    return {"id": row, "file_name": records.stored_name(info["img_path"]), "annotations": annotations}
