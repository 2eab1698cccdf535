"""The indexes that a CocoVID file has beyond COCO's: from the store where it has them, else real dicts."""

import collections
from typing import Any, NamedTuple

from onecopy import _core
from onecopy._datasets.indexes import by_id, grouped, indexed_rows
from onecopy._store import store_of
from onecopy._store.edits import EditableList, EditableListDict, EditedRows, Groups


class VideoIndexes(NamedTuple):
    videos: Any
    images_by_video: Any
    instances_by_video: Any
    images_by_instance: Any


class _StillImage:
    fields = ("video_id", "frame_id")

    def __call__(self, row: int, image: Any) -> dict[str, Any]:
        return {"video_id": image["id"], "frame_id": 0}


class _StillInstance:
    fields = ("video_id", "instance_id")

    def __call__(self, row: int, annotation: Any) -> dict[str, Any]:
        return {"video_id": annotation["image_id"], "instance_id": annotation["id"]}


def convert_stills(dataset: dict[str, Any]) -> None:
    """Make each image frame 0 of a video with its id, and each annotation an instance of its own."""
    if "images" in dataset:
        videos = ({"id": image["id"], "name": image["file_name"]} for image in dataset["images"])
        if images := indexed_rows(dataset["images"], "id"):
            stored = EditedRows(store_of(videos, indexed=["id"]))
            stored.is_hook_made = images.is_hook_made
            dataset["videos"] = EditableList(stored)
        else:
            dataset["videos"] = list(videos)
    for member, derive in (("images", _StillImage()), ("annotations", _StillInstance())):
        rows = indexed_rows(dataset.get(member), "id")
        if rows and rows.is_pristine():
            rows.derive = derive
        else:
            for row, record in enumerate(dataset.get(member, ())):
                record.update(derive(row, record))


def _still_rows(records: Any, *fields: str) -> EditedRows | None:
    """The rows of converted stills, whose added fields are still copies of these stored ones."""
    rows = indexed_rows(records, *fields)
    return rows if rows and rows.derive and not any(map(rows.has_edits_to, rows.derive.fields)) else None


def _count(rows: EditedRows, field: str) -> int:
    index = _core.field_index(rows.table, field)
    return index.row_count() if index else 0


def _instance_indexes(annotations: Any) -> tuple[Any, Any]:
    if rows := _still_rows(annotations, "id", "image_id"):
        by_video, by_instance = Groups(rows, "image_id", "id", unique=True), Groups(rows, "id", "image_id")
        return EditableListDict(by_video), EditableListDict(by_instance)
    if rows := indexed_rows(annotations, "instance_id", "video_id", "image_id", in_all=False):
        images = EditableListDict(Groups(rows, "instance_id", "image_id"))
        fewest = min(_count(rows, "instance_id"), _count(rows, "video_id"))
        if fewest == 0:
            return collections.defaultdict(list), images
        if fewest == len(rows.table):
            return EditableListDict(Groups(rows, "video_id", "instance_id", unique=True)), images
    images_of, instances_of = collections.defaultdict(list), collections.defaultdict[Any, Any](dict)
    for annotation in annotations:
        if "instance_id" in annotation:
            images_of[annotation["instance_id"]].append(annotation["image_id"])
            if "video_id" in annotation:
                instances_of[annotation["video_id"]][annotation["instance_id"]] = None
    return collections.defaultdict(list, {key: list(ids) for key, ids in instances_of.items()}), images_of


def build_video_indexes(dataset: dict[str, Any], name: str) -> VideoIndexes:
    images = dataset.get("images", [])
    videos = by_id(dataset.get("videos", []), f"{name}: $.videos")
    if stills := _still_rows(images, "id"):
        images_by_video = EditableListDict(Groups(stills, "id"))
    else:
        images_by_video = grouped(images, f"{name}: $.images", "video_id")
    return VideoIndexes(videos, images_by_video, *_instance_indexes(dataset.get("annotations", [])))
