"""Checks a COCO, LVIS or CocoVID file."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._datasets.document import COCO_INDEXES, open_document, require_coco_members
from onecopy._diagnose.image_check import Picture, check_images
from onecopy._diagnose.kinds import Tally
from onecopy._errors import InputError
from onecopy._os.files import locate
from onecopy._store.editable import stored_rows

_SHOWN_FIELDS = {"box": "bbox", "polygon": "segmentation", "rle": "segmentation"}


def is_id(value: Any) -> bool:
    return isinstance(value, int | float | str)


class _CocoCheck:
    def __init__(self, path: str, tally: Tally) -> None:
        self.tally, self.document = tally, open_document(path, COCO_INDEXES)[1]
        for member in ("images", "annotations", "categories", "videos"):
            if not isinstance(self.document.get(member, []), list):
                raise InputError(f"{path}: $.{member}: expected a list. Give a COCO, LVIS or CocoVID file.")
        require_coco_members(self.document, path)
        self.tables = {m: rows.table for m in COCO_INDEXES if (rows := stored_rows(self.document.get(m)))}

    def flag(self, kind: str, member: str, rows: Sequence[int], field: str) -> None:
        def describe(row: int) -> dict[str, Any]:
            record, place = self.document[member][row], {"place": f"$.{member}[{row}].{field}"}
            record = record if type(record) is dict else {}
            ids = {key: record[key] for key in ("id", "image_id") if is_id(record.get(key))}
            if member == "images" and "id" in ids:
                ids = {"image_id": ids["id"]}
            return place | ids | ({"detail": f"{record[field]!r:.70}"} if field in record else {})

        self.tally.add_rows(kind, rows, describe)

    def _rows_by_value(self, member: str, field: str, *, is_required: bool) -> dict[Any, list[int]]:
        """By reading every record, for the small lists and for those that are wrong."""
        found: dict[Any, list[int]] = {}
        lacking = []
        for row, record in enumerate(self.document.get(member, ())):
            if type(record) is dict and is_id(record.get(field)):
                found.setdefault(record[field], []).append(row)
            elif is_required:
                lacking.append(row)
        self.flag("malformed-record", member, lacking, field)
        return found

    def _sound_index(self, member: str, field: str) -> _core.FieldIndex | None:
        """The store's, if every record has the field and they are all integers, as in most files."""
        table = self.tables.get(member)
        index = _core.field_index(table, field) if table else None
        return index if table and index and index.row_count() == len(table) and index.all_integers() else None

    def check_ids(self, member: str, *, is_required: bool = True) -> None:
        if index := self._sound_index(member, "id"):
            has_repeats = index.key_count() != index.row_count()
            repeats = (
                np.setdiff1d(np.arange(index.row_count()), index.first_rows()).tolist() if has_repeats else []
            )
        else:
            groups = self._rows_by_value(member, "id", is_required=is_required).values()
            repeats = sorted(row for rows in groups for row in rows[1:])
        self.flag("duplicate-id", member, repeats, "id")

    def _values(self, member: str, field: str) -> list[Any]:
        if index := self._sound_index(member, field):
            return _core.read_fields(self.tables[member], index.first_rows().tolist(), field, {})
        return list(self._rows_by_value(member, field, is_required=False))

    def check_references(self, member: str, field: str, target: str, *, is_required: bool = True) -> None:
        known = set(self._values(target, "id"))
        if index := self._sound_index(member, field):
            groups = (index.find(value) for value in self._values(member, field) if value not in known)
        else:
            found = self._rows_by_value(member, field, is_required=is_required)
            groups = (rows for value, rows in found.items() if value not in known)
        self.flag("dangling-id", member, sorted(row for rows in groups for row in rows), field)

    def check_shapes(self) -> None:
        annotations, images = self.tables["annotations"], self.tables.get("images")
        for kind, rows in _core.check_shapes(annotations, None if images is None else images.number).items():
            if not (kind.startswith("no-") and len(rows) == len(annotations)):
                field = next((name for word, name in _SHOWN_FIELDS.items() if word in kind), "segmentation")
                self.flag(kind, "annotations", rows, field)

    def check_segments(self) -> None:
        """Those of a panoptic file."""
        known = set(self._values("categories", "id"))
        for row, annotation in enumerate(self.document["annotations"]):
            seen, segments = set(), annotation.get("segments_info") if type(annotation) is dict else None
            if type(segments) is not list or not all(
                type(s) is dict and is_id(s.get("id")) and is_id(s.get("category_id")) for s in segments
            ):
                self.flag("malformed-record", "annotations", [row], "segments_info")
                continue
            for at, segment in enumerate(segments):
                for kind, is_wrong in (
                    ("duplicate-id", segment["id"] in seen),
                    ("dangling-id", segment["category_id"] not in known),
                ):
                    self.flag(kind, "annotations", [row] * is_wrong, f"segments_info[{at}]")
                seen.add(segment["id"])

    def pictures(self, folder: str) -> Iterator[Picture]:
        for row, image in enumerate(self.document.get("images", ())):
            if name := file_name_of(image):
                size = (image["width"], image["height"]) if "width" in image and "height" in image else None
                ids = {"image_id": image["id"]} if is_id(image.get("id")) else {}
                yield Picture(locate(folder, name), size, {"place": f"$.images[{row}]", **ids})
            else:
                self.flag("malformed-record", "images", [row], "file_name")


def file_name_of(image: Any) -> str | None:
    """LVIS 1.0 has only an address, which ends in COCO's folder and name."""
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        name = image.get("file_name") or "/".join(image["coco_url"].split("/")[-2:])
        return name if type(name) is str else None
    return None


def check_coco(path: str, images: str | None, tally: Tally) -> dict[str, int]:
    check = _CocoCheck(path, tally)
    document = check.document
    first: Any = next(iter(document.get("annotations", ())), {})
    is_panoptic, is_captions = (type(first) is dict and key in first for key in ("segments_info", "caption"))
    for member in ("videos", "images", "categories", "annotations"):
        check.check_ids(member, is_required=member != "annotations" or not is_panoptic)
    check.check_references("annotations", "image_id", "images")
    if "videos" in document:
        check.check_references("images", "video_id", "videos", is_required=False)
    if is_panoptic:
        check.check_segments()
    elif not is_captions and document.get("annotations"):
        check.check_references("annotations", "category_id", "categories")
        check.check_shapes()
    if images is not None:
        check_images(check.pictures(images), len(document.get("images", ())), tally)
    return {m: len(document[m]) for m in ("videos", "images", "annotations", "categories") if m in document}
