"""Datasets in COCO's format."""

import collections
import os
from collections.abc import Iterator, Mapping
from typing import Any

from onecopy import _core
from onecopy._datasets.reference_frames import ReferenceSampler
from onecopy._errors import ArgumentTypeError, InputError, checked_choice, checked_integer
from onecopy._store.containers import store_of
from onecopy._store.editable import stored_rows
from onecopy._store.json_import import member_table, open_json
from onecopy._store.store_file import StoreFile
from onecopy.vision._records import as_json
from onecopy.vision._source import Path, Source

_FIELDS_READ = {
    "images": (
        "id",
        "file_name",
        "coco_url",
        "width",
        "height",
        "video_id",
        "frame_id",
        "is_vid_train_frame",
    ),
    "annotations": ("image_id", "category_id", "iscrowd", "bbox", "segmentation", "keypoints"),
}


def _spelling(some_id: Any) -> str:
    """As the native side spells it: 7, 7.0 and "7" are one id."""
    if isinstance(some_id, float) and not (some_id.is_integer() and abs(some_id) < 2**63):
        return f"{some_id:g}"
    return some_id if isinstance(some_id, str) else str(int(some_id))


def _sort_key(category_id: Any) -> tuple[bool, Any]:
    """Ids in numeric order, written as numbers or as strings, then other strings."""
    if isinstance(category_id, str) and category_id.isascii() and category_id.isdigit():
        number = int(category_id)
        return (False, number) if str(number) == category_id else (True, category_id)
    return isinstance(category_id, str), category_id


def _unedited_store(document: Mapping[str, Any], image_indexes: list[str]) -> StoreFile | None:
    """The store behind one of our dataset objects, if that still says what the object says."""
    stores = set()
    for name, fields in _FIELDS_READ.items():
        rows = stored_rows(document.get(name))
        table = member_table(rows.store.root, name) if rows else None
        if (
            not rows
            or table is None
            or table.number != rows.table.number
            or any(map(rows.has_edits_to, fields))
        ):
            return None
        if name == "images" and any(_core.field_index(table, field) is None for field in image_indexes):
            return None
        stores.add(rows.store)
    return stores.pop() if len(stores) == 1 else None


def _nested(document: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    annotations, rows_of = document.get("annotations") or [], collections.defaultdict(list)
    for row, annotation in enumerate(annotations):
        rows_of[_spelling(annotation["image_id"])].append(row)
    for image in document["images"]:
        own = [annotations[row] for row in rows_of.get(_spelling(image["id"]), ())]
        record = as_json({**image, "annotations": own})
        record.pop("label", None)  # which would mean classification
        yield record


class Detection(Source):
    """COCO-format annotations and their folder of images, with one copy per machine.

    `annotations` is a file, or a `COCO`, `LVIS` or `CocoVID` object, whose `dataset` is read as it is now.
    `dataset[i]` is a fresh copy of the i-th image record, with its records under "annotations".

    With `exif="apply"` an image is turned upright by its EXIF orientation, as viewers and most
    labelling tools show it. Pass `exif="ignore"` if the boxes were drawn on the pixels as stored.
    """

    _image_indexes: tuple[str, ...] = ("id",)
    _keypoint_shift = 0.5
    _is_of_a_file = True

    def __init__(self, annotations: Path | Any, images: Path, *, exif: str = "apply") -> None:
        fix = "Give the annotation file first, and then the folder that its file names are relative to."
        indexes = list(self._image_indexes)
        if isinstance(annotations, str | bytes | os.PathLike):
            super().__init__(os.fsdecode(annotations), images, exif, fix)
            self._store = open_json(
                self._name, {"images": indexes, "annotations": ["image_id"], "categories": ["id"]}
            )
        else:
            document = getattr(annotations, "dataset", None)
            if not isinstance(document, Mapping) or "images" not in document:
                raise ArgumentTypeError(
                    f"annotations must be a path, or a COCO, LVIS or CocoVID object with images, not "
                    f"{type(annotations).__name__}. For a list of records, use vision.Records."
                )
            super().__init__(getattr(annotations, "_name", "the dataset"), images, exif, fix)
            self._is_of_a_file = False
            self._categories = as_json(list(document.get("categories") or ()))
            self._store = _unedited_store(document, indexes) or store_of(_nested(document), indexed=indexes)
        self._attach()

    def _list(self, name: str) -> _core.Table | None:
        root = self._store.root
        table = member_table(root, name)
        if table is not None and table.is_list:
            return table
        if (rows := root.find(name)) and (table is not None or root.value(rows[-1]) is not None):
            raise InputError(f"{self._name}: $.{name}: expected a list of records. Export it in COCO format.")
        return None

    def _labels(self, records: list[Any]) -> dict[bytes, int]:
        for row, record in enumerate(records):
            if not isinstance(record, dict) or not isinstance(record.get("id"), int | float | str):
                raise InputError(
                    f"{self._name}: $.categories[{row}].id: expected a number or a string. "
                    "Give every category an id."
                )
        by_id = {_sort_key(record["id"]): record for record in records}
        self._categories = [by_id[key] for key in sorted(by_id)]
        return {
            _spelling(record["id"]).encode(errors="surrogatepass"): label
            for label, record in enumerate(self._categories)
        }

    def _attach(self) -> None:
        root = self._store.root
        if root.is_list and not self._is_of_a_file:
            self._read(root, None, self._labels(self._categories))
            return
        images = self._list("images") if root.is_dict else None
        if images is None:
            keys = [root.key(row) for row in range(min(len(root), 8))] if root.is_dict else None
            found = f"the keys {keys}" if root.is_dict else "a list" if root.is_list else "a single value"
            raise InputError(
                f'{self._name}: $: expected a COCO object with an "images" list, found {found}. '
                "Give an annotation file such as instances_train2017.json."
            )
        annotations = self._list("annotations")
        if self._is_of_a_file:
            categories = self._list("categories")
            self._categories = [] if categories is None else categories.whole()
        self._read(images, annotations, self._labels(self._categories))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._is_of_a_file:
            del state["_categories"]  # `_attach` reads them again
        return state


class Video(Detection):
    """CocoVID annotations. A sample is a key frame and then its reference frames, under one transform.

    The `references` are drawn from up to `frame_range` frames on each side, or from a pair such as
    (-9, 0), and come in frame order. With `method="bilateral_uniform"` half come from each side. The key
    stands in where there are too few. A frame whose `is_vid_train_frame` is false is never a key.
    """

    _image_indexes = ("id", "video_id")

    def __init__(
        self,
        annotations: Path | Any,
        images: Path,
        *,
        references: int = 2,
        frame_range: int | tuple[int, int] = 9,
        method: str = "bilateral_uniform",
        key_as_reference: bool = False,
        exif: str = "apply",
    ) -> None:
        is_bilateral = checked_choice("method", method, "uniform", "bilateral_uniform") != "uniform"
        count = checked_integer("references", references, 0, 1024)
        if is_bilateral and count % 2:
            raise InputError(
                f"references must be even for bilateral_uniform, not {count}. Or pass method='uniform'."
            )
        window = ReferenceSampler.checked(frame_range, 1, count, False, method)
        self._references = (
            count,
            min(window.before, 2**31 - 1),
            window.after,
            is_bilateral,
            not key_as_reference,
        )
        self._views = 1 + count
        super().__init__(annotations, images, exif=exif)

    def _attach(self) -> None:
        super()._attach()
        self._native.set_references(*self._references)
