"""Checks the ids of a COCO, LVIS or CocoVID file, on which pycocotools depends more than the pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._diagnose.check.kinds import Tally
from onecopy._formats import Contents, coco, spelling


class _IdCheck:
    def __init__(self, contents: Contents, tally: Tally) -> None:
        self.tally = tally
        tables = {member: coco.list_table(contents.store, contents.name, member) for member in coco.INDEXES}
        self.tables = {member: table for member, table in tables.items() if table is not None}
        self.categories = coco.listed_categories(contents.store, contents.name)

    def count(self, member: str) -> int:
        return len(self.categories if member == "categories" else self.tables.get(member, ()))

    def record(self, member: str, row: int) -> dict[str, Any]:
        found = self.categories[row] if member == "categories" else self.tables[member].value(row)
        return found if isinstance(found, dict) else {}

    def flag(self, kind: str, member: str, rows: Sequence[int], field: str) -> None:
        def describe(row: int) -> dict[str, Any]:
            record, place = self.record(member, row), {"place": f"$.{member}[{row}].{field}"}
            ids = {key: record[key] for key in ("id", "image_id") if coco.is_id(record.get(key))}
            if member == "images" and "id" in ids:
                ids = {"image_id": ids["id"]}
            return place | ids | ({"detail": f"{record[field]!r:.70}"} if field in record else {})

        self.tally.add_many(kind, len(rows), map(describe, rows))

    def _rows_by_value(self, member: str, field: str, *, is_required: bool) -> dict[Any, list[int]]:
        """By reading every record, for the small lists and for those that are wrong."""
        found: dict[Any, list[int]] = {}
        lacking = []
        for row in range(self.count(member)):
            if coco.is_id(value := self.record(member, row).get(field)):
                found.setdefault(value, []).append(row)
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

    def check_references(self, member: str, field: str, target: str, *, flags_dangling: bool) -> None:
        """The validator reports the dangling ids of instances, and so those are not flagged twice."""
        known = set(self._values(target, "id"))
        if index := self._sound_index(member, field):
            unknown = {
                value: index.find(value) for value in self._values(member, field) if value not in known
            }
        else:
            found = self._rows_by_value(member, field, is_required=flags_dangling and member == "annotations")
            unknown = {value: rows for value, rows in found.items() if value not in known}
        spellings = set(map(spelling, known)) if unknown else set()
        mixed: list[int] = []
        dangling: list[int] = []
        for value, rows in unknown.items():
            (mixed if spelling(value) in spellings else dangling).extend(rows)
        self.flag("mixed-ids", member, sorted(mixed), field)
        if flags_dangling:
            self.flag("dangling-id", member, sorted(dangling), field)

    def check_segments(self) -> None:
        """Those of a panoptic file."""
        known = set(self._values("categories", "id"))
        for row in range(self.count("annotations")):
            seen, segments = set(), self.record("annotations", row).get("segments_info")
            if type(segments) is not list or not all(
                type(s) is dict and coco.is_id(s.get("id")) and coco.is_id(s.get("category_id"))
                for s in segments
            ):
                self.flag("malformed-record", "annotations", [row], "segments_info")
                continue
            for at, segment in enumerate(segments):
                if segment["id"] in seen:
                    self.flag("duplicate-id", "annotations", [row], f"segments_info[{at}]")
                if segment["category_id"] not in known:
                    self.flag("dangling-id", "annotations", [row], f"segments_info[{at}]")
                seen.add(segment["id"])


def check_coco_ids(contents: Contents, tally: Tally) -> dict[str, int]:
    """Returns the length of each list that the file has."""
    check, kind = _IdCheck(contents, tally), coco.kind_without_boxes(contents)
    check.check_ids("videos")
    check.check_ids("categories")
    check.check_ids("annotations", is_required=kind != "panoptic")
    check.check_references("annotations", "image_id", "images", flags_dangling=kind is not None)
    if "videos" in check.tables:
        check.check_references("images", "video_id", "videos", flags_dangling=True)
    if kind == "panoptic":
        check.check_segments()
    elif kind is None:
        check.check_references("annotations", "category_id", "categories", flags_dangling=False)
    return {member: check.count(member) for member in coco.LISTS if contents.store.root.find(member)}
