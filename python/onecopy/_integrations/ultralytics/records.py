"""Makes canonical records of a YOLODataset's labels, and tells whether its pixels are those of its files."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from onecopy import _core
from onecopy._errors import Error
from onecopy._fast import Unsupported
from onecopy._formats import records
from onecopy._integrations.snapshots import with_attributes
from onecopy._store.edits import stored_rows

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


def _folder_of(path: str) -> str:
    return path[: path.rfind(os.sep) + 1]


def _sidecars(dataset: Any) -> dict[str, list[str]]:
    """Lists the .npy files in each folder of images. Going through `npy_files` would take seconds."""
    rows = stored_rows(dataset.im_files)
    paths = rows.get_many(range(len(dataset.im_files))) if rows else dataset.im_files
    found = {}
    for folder in sorted(set(map(_folder_of, map(os.fspath, paths)))):
        names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        found[folder] = sorted(name for name in names if name.endswith(".npy"))
    return found


def _holds_other_pixels(dataset: Any) -> bool:
    """Tells whether the program has put images of its own where it keeps those that it has loaded."""
    held = [row for row in range(len(dataset.labels)) if dataset.ims[row] is not None]
    if dataset.cache != "ram":
        return not set(dataset.buffer).issuperset(held)
    emptied = {name: [None] * len(dataset.labels) for name in ("ims", "im_hw0", "im_hw")}
    fresh = with_attributes(dataset, buffer=[], **emptied)
    compared = held[:: max(1, len(held) // _COMPARED_IMAGES)]
    return not all(np.array_equal(dataset.ims[row], fresh.load_image(row)[0]) for row in compared)


class OtherSources(NamedTuple):
    """This is where its pixels may come from, if not from its image files."""

    sidecars: dict[str, list[str]]
    holds_other_pixels: bool

    @classmethod
    def of(cls, dataset: Any) -> "OtherSources":
        return cls(_sidecars(dataset), _holds_other_pixels(dataset))

    def require_unused(self, npy_files: Iterable[os.PathLike[str]]) -> None:
        if self.holds_other_pixels:
            raise Unsupported("it holds images that are not those of its files")
        listed = {os.path.normpath(folder): set(names) for folder, names in self.sidecars.items()}
        for path in map(os.fspath, npy_files):
            folder, name = os.path.split(path)
            if (names := listed.get(os.path.normpath(folder))) is None:
                raise Unsupported(f"it looks for {path}, which lies beside none of its images")
            if name in names:
                raise Unsupported(
                    f"it loads {path} in place of the image. If cache=disk wrote the .npy files, delete them "
                    "and use cache=ram"
                )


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
