"""`COCO`, `LVIS` and `CocoVID` objects, ours or the libraries' own, with the edits made to them so far."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._errors import ArgumentTypeError, InputError
from onecopy._formats import coco
from onecopy._formats.contents import Contents, absolute, spelling
from onecopy._formats.records import as_json
from onecopy._store import member_table, store_of
from onecopy._store.edits import EditableDict, stored_rows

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
# In a COCO file these are the user's own, and in a canonical record they have a meaning.
_RESERVED_FIELDS = frozenset(
    {"label", "label_map", "binary", "reduce_zero_label", "source", "fault", "line", "oriented_box"}
)

_Index = Mapping[Any, Any]


def _edited_index(dataset: Any, attribute: str, member: str, name: str) -> _Index | None:
    """The index, if its entries were changed and not those of the list that it was made from."""
    index = getattr(dataset, attribute, None)
    if not isinstance(index, Mapping) or (isinstance(index, EditableDict) and not index.has_edits()):
        return None
    listed = dataset.dataset.get(member) or ()
    if isinstance(index, EditableDict) or stored_rows(listed):
        return index
    # Of a real list and a real dict, nothing tells which was changed.
    is_grouped = attribute not in ("imgs", "anns")
    indexed = sum(map(len, index.values())) if is_grouped else len(index)
    if indexed < len(listed) and (is_grouped or indexed < len({record.get("id") for record in listed})):
        raise InputError(
            f'{name}: dataset["{member}"] has records that {attribute} has not, so which to read is unclear. '
            f'To leave them out, remove them from dataset["{member}"]. Then call createIndex().'
        )
    return None


def _unedited_store(document: Mapping[str, Any]) -> StoreFile | None:
    """The store behind one of our objects, if that still says what the object's lists say."""
    stores = set()
    for member, fields in _FIELDS_READ.items():
        rows = stored_rows(document.get(member))
        if rows is None or any(map(rows.has_edits_to, fields)):
            return None
        table = member_table(rows.store.root, member)
        if table is None or table.number != rows.table.number:
            return None
        # An object that an earlier release pickled may have fewer indexes.
        if member == "images" and _core.field_index(table, "video_id") is None:
            return None
        stores.add(rows.store)
    return stores.pop() if len(stores) == 1 else None


def _unreserved(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: as_json(value) for key, value in record.items() if key not in _RESERVED_FIELDS}


def _canonical_records(
    document: Mapping[str, Any], images: _Index | None, annotations: _Index | None, by_image: _Index | None
) -> Iterator[dict[str, Any]]:
    """Where an edited index is given, it decides, as it does in the object's own queries."""
    listed: Sequence[Any] = document.get("annotations") or []
    rows_by_image = collections.defaultdict(list)
    if by_image is None:
        for row, annotation in enumerate(listed):
            rows_by_image[spelling(annotation["image_id"])].append(row)
    for image in document["images"] if images is None else images.values():
        if by_image is None:
            own = [listed[row] for row in rows_by_image.get(spelling(image["id"]), ())]
        else:
            own = by_image.get(image["id"], [])
        if annotations is not None:
            own = [annotations[each["id"]] for each in own if each.get("id") in annotations]
        yield {**_unreserved(image), "annotations": list(map(_unreserved, own))}


def read_coco_object(dataset: Any, image_folder: str) -> Contents:
    document = getattr(dataset, "dataset", None)
    if not isinstance(document, Mapping) or "images" not in document:
        raise ArgumentTypeError(
            f"annotations must be a path, or a COCO, LVIS or CocoVID object with images, not "
            f"{type(dataset).__name__}. For a list of records, use vision.Records."
        )
    name = getattr(dataset, "_name", "the dataset")
    categories = as_json(list(document.get("categories") or ()))
    coco.require_category_ids(categories, name)
    grouped = "imgToAnns" if hasattr(dataset, "imgToAnns") else "img_ann_map"
    images = _edited_index(dataset, "imgs", "images", name)
    annotations = _edited_index(dataset, "anns", "annotations", name)
    by_image = _edited_index(dataset, grouped, "annotations", name)
    if images is None and annotations is None and by_image is None and (store := _unedited_store(document)):
        return coco.contents_of(store, name, absolute(image_folder), categories)
    records = _canonical_records(document, images, annotations, by_image)
    return Contents(
        format_name="COCO",
        store=store_of(records, indexed=coco.INDEXES["images"]),
        image_folder=absolute(image_folder),
        categories=coco.in_label_order(categories),
        keypoint_shift=coco.KEYPOINT_SHIFT,
        name=name,
    )
