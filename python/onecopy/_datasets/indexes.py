"""The indexes of a COCO-style dataset: from the store while its lists are as stored, else real dicts."""

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

from onecopy import _core
from onecopy._errors import MissingKeyError
from onecopy._store.edits import (
    Columns,
    EditableDict,
    EditableListDict,
    EditedRows,
    Groups,
    LastRecords,
    stored_rows,
)

_ROWS_AT_ONCE = 4096


class Indexes(NamedTuple):
    images: Any
    annotations: Any
    categories: dict[Any, Any]
    annotations_by_image: Any
    images_by_category: Any


def indexed_rows(records: Any, *fields: str, in_all: bool = True) -> EditedRows | None:
    """The rows behind `records`, if the store's indexes on these fields are still true of them.

    With `in_all`, every record must have the fields.
    """
    rows = stored_rows(records)
    if rows is None:
        return None
    for field in fields:
        index = _core.field_index(rows.table, field)
        if index is None or (in_all and index.row_count() != len(rows.table)):
            return None
        if (rows.derive and field in rows.derive.fields) or rows.has_edits_to(field):
            return None
    return rows


def _keyed(records: Iterable[Any], field: str, where: str) -> Iterable[tuple[Any, Any]]:
    for position, record in enumerate(records):
        try:
            yield record[field], record
        except (KeyError, TypeError):
            raise MissingKeyError(
                f'{where}[{position}]: expected a record with "{field}". Give each one that key.'
            ) from None


def by_id(records: Any, where: str) -> Any:
    rows = indexed_rows(records, "id")
    return EditableDict(LastRecords(rows, "id")) if rows else dict(_keyed(records, "id", where))


def grouped(records: Any, where: str, field: str, column: str | None = None) -> Any:
    if rows := indexed_rows(records, field, column or field):
        return EditableListDict(Columns(rows, field, column) if column else Groups(rows, field))
    groups = collections.defaultdict(list)
    for key, record in _keyed(records, field, where):
        groups[key].append(record[column] if column else record)
    return groups


def is_panoptic(dataset: dict[str, Any]) -> bool:
    """A panoptic annotation is an image's list of segments, with no id or category of its own."""
    first = next(iter(dataset.get("annotations", [])), None)
    return isinstance(first, dict) and "segments_info" in first and "id" not in first


def build_indexes(dataset: dict[str, Any], name: str) -> Indexes:
    """`name` is the file's, for messages."""
    annotations, where = dataset.get("annotations", []), f"{name}: $.annotations"
    first = next(iter(annotations), None)
    is_caption = isinstance(first, dict) and "caption" in first and "category_id" not in first
    has_categories = "categories" in dataset and not is_caption
    by_image = grouped(annotations, where, "image_id")
    singles = [] if is_panoptic(dataset) else annotations
    return Indexes(
        annotations_by_image=by_image,
        annotations=by_id(singles, where),
        images=by_id(dataset.get("images", []), f"{name}: $.images"),
        categories=by_id(dataset.get("categories", []), f"{name}: $.categories"),
        images_by_category=grouped(singles if has_categories else [], where, "category_id", "image_id"),
    )


def _stored_index(dataset: dict[str, Any], member: str, field: str) -> _core.FieldIndex | None:
    rows = stored_rows(dataset.get(member))
    return _core.field_index(rows.table, field) if rows else None


def _orphans(dataset: dict[str, Any]) -> tuple[int, int]:
    """How many stored annotations belong to no image, and the row of the first."""
    images, owners = _stored_index(dataset, "images", "id"), _stored_index(dataset, "annotations", "image_id")
    return owners.rows_missing_from(images) if images and owners else (0, 0)


def first_orphan(dataset: dict[str, Any]) -> Any:
    count, row = _orphans(dataset)
    return dataset["annotations"][row] if count else None


def has_only_integers(records: Any, field: str) -> bool:
    """Whether every record surely has that field as an int, and not as 1.0, True or "1"."""
    rows = indexed_rows(records, field)
    if rows is None:
        return not records
    everything = range(len(records))
    parts = (everything[start : start + _ROWS_AT_ONCE] for start in everything[::_ROWS_AT_ONCE])
    return all(set(map(type, rows.stored_fields(part, field))) == {int} for part in parts)


def oddities(dataset: dict[str, Any]) -> str:
    """All that the original takes in silence, but that is rarely meant."""
    found = []
    for member in ("images", "annotations"):
        if (ids := _stored_index(dataset, member, "id")) and (repeats := ids.row_count() - ids.key_count()):
            found.append(f"{repeats} of $.{member} repeat an earlier id, and the last with each id wins")
    count, row = _orphans(dataset)
    if count:
        found.append(f"{count} annotations, the first being $.annotations[{row}], belong to no image")
    return "; ".join(found)
