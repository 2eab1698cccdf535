"""Makes canonical records of a YOLODataset's labels, and tells whether its pixels are those of its files."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from onecopy import _core
from onecopy._errors import Error
from onecopy._fast import Unsupported
from onecopy._formats import records
from onecopy._integrations.snapshots import with_attributes

# Records add this to each keypoint, since Ultralytics keeps the place of a hidden one and the threads do not.
VISIBILITY_LIFT = np.array([0, 0, 1], np.float32)

_LABEL_KEYS = frozenset(
    {"im_file", "shape", "cls", "bboxes", "segments", "keypoints", "normalized", "bbox_format"}
)
_COMPARED_IMAGES = 4


class RecordForm(NamedTuple):
    """This says what the threads need of the labels."""

    has_annotations: bool = False
    needs_outlines: bool = False
    needs_areas: bool = False
    are_oriented: bool = False


def _sidecar(dataset: Any) -> str | None:
    """Returns one of the .npy files that it would load in place of an image. It lists each folder once."""
    found: dict[str, set[str]] = {}
    for path in map(os.fspath, dataset.npy_files):
        folder, separator, name = path.rpartition(os.sep)
        if (names := found.get(folder)) is None:
            listed = os.listdir(place) if os.path.isdir(place := folder + separator or ".") else []
            names = found[folder] = {each for each in listed if each.endswith(".npy")}
        if name in names:
            return path
    return None


def _holds_other_pixels(dataset: Any) -> bool:
    """Tells whether the program has put images of its own where it keeps those that it has loaded."""
    held = [row for row in range(len(dataset.labels)) if dataset.ims[row] is not None]
    if dataset.cache != "ram":
        return not set(dataset.buffer).issuperset(held)
    emptied = {name: [None] * len(dataset.labels) for name in ("ims", "im_hw0", "im_hw")}
    fresh = with_attributes(dataset, buffer=[], **emptied)
    compared = held[:: max(1, len(held) // _COMPARED_IMAGES)]
    return not all(np.array_equal(dataset.ims[row], fresh.load_image(row)[0]) for row in compared)


def other_source(dataset: Any) -> str | None:
    """Says why its pixels may not be those of its image files, if they may not."""
    if path := _sidecar(dataset):
        return (
            f"it loads {path} in place of the image. If cache=disk wrote the .npy files, delete them and use "
            "cache=ram"
        )
    return "it holds images that are not those of its files" if _holds_other_pixels(dataset) else None


def _annotations(label: dict[str, Any], height: int, width: int, are_oriented: bool) -> list[dict[str, Any]]:
    sides = np.array([width, height], np.float64)
    centres, extents = label["bboxes"][:, :2] * sides, label["bboxes"][:, 2:] * sides
    boxes, classes = np.hstack([centres - extents / 2, extents]).tolist(), label["cls"].ravel().tolist()
    found = [{"bbox": box, "category_id": int(each)} for box, each in zip(boxes, classes, strict=True)]
    for annotation, outline in zip(found, label["segments"], strict=False):
        points = (outline * sides).ravel().tolist()
        annotation |= {"oriented_box": points} if are_oriented else {"segmentation": [points]}
    if label["keypoints"] is not None:
        for annotation, points in zip(
            found, label["keypoints"] * [width, height, 1] + VISIBILITY_LIFT, strict=True
        ):
            annotation["keypoints"] = points.ravel().tolist()
    return found


def _fault(label: dict[str, Any], form: RecordForm) -> str | None:
    """Says why the threads would make other labels of it than Ultralytics does, if they would."""
    centres, sides = label["bboxes"][:, :2], label["bboxes"][:, 2:]
    # A mosaic may bring a box into view that lies outside its own image.
    is_flat = (sides <= 0).any(1)
    if ((np.abs(centres - 0.5) >= 0.5 + sides / 2).any(1) & ~is_flat).any():
        return "a box lies outside its image"
    if form.needs_areas and is_flat.any():
        return "a box has no area"
    if form.needs_outlines and len(label["segments"]) != len(sides):
        return "a box has no outline"
    return "a class is no whole number" if (label["cls"] % 1).any() else None


def _require_known(label: dict[str, Any], kinds: set[bool]) -> None:
    """`kinds` gathers whether boxes have outlines."""
    if label.keys() - _LABEL_KEYS or not label["normalized"] or label["bbox_format"] != "xywh":
        raise Unsupported(f"the label of {label['im_file']} has a form that onecopy does not know")
    boxes, outlines = len(label["bboxes"]), len(label["segments"])
    if boxes:
        kinds.add(bool(outlines))
    if len(kinds) > 1 or outlines not in (0, boxes):
        raise Unsupported(f"only some of its boxes have outlines, as the label of {label['im_file']} shows")
    if outlines and label["keypoints"] is not None:
        raise Unsupported(f"the label of {label['im_file']} has both outlines and keypoints")


def canonical_records(dataset: Any, form: RecordForm) -> Iterator[dict[str, Any]]:
    kinds: set[bool] = set()
    for index, label in enumerate(dataset.labels):
        # It opens the file that `im_files` names, whatever the label says.
        if (opened := dataset.im_files[index]) != label["im_file"]:
            raise Unsupported(f"it loads {opened} for the label of {label['im_file']}")
        record = {"id": index, "file_name": records.stored_name(opened)}
        if not form.has_annotations:
            yield record
            continue
        _require_known(label, kinds)
        if fault := _fault(label, form):
            yield {**record, "annotations": [{"fault": f"in the label of {opened}, {fault}"}]}
            continue
        try:
            height, width = label.get("shape") or _core.upright_size(os.fsencode(opened))
        except Error as error:
            yield {**record, "annotations": [{"fault": str(error)}]}
            continue
        annotations = _annotations(label, height, width, form.are_oriented)
        yield {**record, "height": int(height), "width": int(width), "annotations": annotations}
