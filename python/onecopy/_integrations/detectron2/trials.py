"""Makes the datasets on which detectron2's mapper and augmentations are tried."""

import copy
import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from onecopy._fast import OF_ALL_STEPS, Probe, ProbeInstance, Probes, Tolerance, Trial
from onecopy._integrations.detectron2.canonical import MapperConventions, Record
from onecopy._integrations.snapshots import with_attributes

_LARGEST_SIDE = 600  # of the probes for a crop. Larger ones would take seconds to make
# A cut polygon has other corners than shapely gives it, and so now and then another pixel at its edge.
# Pillow rounds between its two passes, which at a factor near 2 adds a quarter of a level.
_OF_LABELS = Tolerance(bias=0.35, coordinate=0.002, mask_share=0.0003)
_OF_ALL = Tolerance(mean=0.5, bias=0.4, odd_share=0.005, coordinate=0.002, mask_share=OF_ALL_STEPS.mask_share)


def _rle(probe: Probe, polygon: list[float]) -> Record:
    masks = importlib.import_module("pycocotools.mask")
    [encoded] = masks.frPyObjects([polygon], probe.height, probe.width)
    return dict(encoded)


def _annotation(probe: Probe, given: ProbeInstance, number: int, rules: MapperConventions) -> Record:
    """Each number gives another way in which records write an instance."""
    modes = importlib.import_module("detectron2.structures").BoxMode
    box, polygon = np.array(given.box), given.polygon
    if number % 5 == 1:
        box, polygon = box.round().astype(int), polygon.round().astype(int)
    if number % 6 == 3:  # it reaches past the image
        box, polygon = box + 9, polygon + 9
    left, top, right, bottom = box.tolist()
    made: Record = {
        "category_id": given.label,
        "bbox_mode": modes.XYXY_ABS,
        "bbox": [left, top, right, bottom],
    }
    if number % 2:
        made |= {"bbox_mode": modes.XYWH_ABS, "bbox": [left, top, right - left, bottom - top]}
    elif number in (4, 14):
        made["bbox"] = [left, top, left, bottom] if number == 4 else [left, top, right, top]
    if given.is_crowd or number % 3:
        made["iscrowd"] = int(given.is_crowd)
    parts = [polygon.ravel().tolist()]
    if given.has_empty_mask:
        parts = [[1.1, 1.1, 1.11, 1.1, 1.1, 1.11]]
    elif number % 8 == 2:
        parts.append([2.5, 3.5, 9.5, 4.5, 5.5, 12.5])
    is_encoded = given.is_crowd or (rules.masks == "bits" and not rules.fills_masks and number % 4 == 0)
    made["segmentation"] = _rle(probe, parts[0]) if is_encoded else parts
    keypoints = np.resize(given.keypoints, (len(rules.mirror) or 1, 3))
    keypoints[::3, :2] += 5  # where one that is not labelled lies means nothing
    keypoints[1::5, :2] *= 1.5
    made["keypoints"] = keypoints.ravel().tolist()
    return made


def _records(probes: Probes, rules: MapperConventions) -> list[Record]:
    made, count = [], 0
    for row, probe in enumerate(probes):
        annotations = [_annotation(probe, each, at, rules) for at, each in enumerate(probe.instances, count)]
        count += len(annotations)
        record = {"file_name": probe.path, "image_id": row + 7}
        if row % 4 != 1:
            record |= {"width": probe.width, "height": probe.height}
        # detectron2 cannot take boxes from masks where there are none.
        has_none = rules.fits_boxes and not annotations
        made.append(record if has_none else record | {"annotations": annotations})
    return made


def _leaves(step: Any) -> Iterator[Any]:
    """Yields the steps within it, each before any RandomApply that holds it."""
    for inner in getattr(step, "augs", [step.aug] if hasattr(step, "aug") else []):
        yield from _leaves(inner)
    if not hasattr(step, "augs"):
        yield step


def _probes_for(step: Any, probes: Probes) -> Probes:
    """Some of the images must be larger than a crop, and some smaller."""
    sides = [max(each.crop_size) for each in _leaves(step) if hasattr(each, "crop_size")]
    return probes.at_least(min(int(0.8 * max(sides, default=0)), _LARGEST_SIDE))


def _copy_with(dataset: Any, steps: list[Any], records: list[Record]) -> Any:
    mapper = dataset._map_func._obj
    tried = with_attributes(mapper, augmentations=with_attributes(mapper.augmentations, augs=steps))
    return with_attributes(
        dataset,
        _dataset=with_attributes(dataset._dataset, _lst=records, _serialize=False),
        _map_func=type(dataset._map_func)(tried),
        _fallback_candidates=set(range(len(records))),
    )


def trials_of(dataset: Any, rules: MapperConventions, probes: Probes) -> Iterator[Trial]:
    whole = copy.deepcopy(dataset._map_func._obj.augmentations)
    yield Trial(dataset=_copy_with(dataset, [], _records(probes, rules)), tolerance=_OF_LABELS)
    for step in _leaves(whole):
        records = _records(_probes_for(step, probes), rules)
        yield Trial(dataset=_copy_with(dataset, [step], records), step=step, tolerance=_OF_LABELS)
    records = _records(_probes_for(whole.augs[0], probes) if whole.augs else probes, rules)
    yield Trial(dataset=_copy_with(dataset, whole.augs, records), tolerance=_OF_ALL)
