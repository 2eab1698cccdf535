"""COCO, LVIS and CocoVID files. Their lists are read in place, from the store that the drop-ins use."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from onecopy import _core
from onecopy._cache import StoreFile, open_regular
from onecopy._errors import InputError, MissingFileError
from onecopy._formats.contents import OTHER_FORMATS, CocoTables, Contents, Request, absolute, locate
from onecopy._storage import is_url, open_remote_json, shown
from onecopy._store import member_table, open_json, store_of

# Every reader of a file asks for all of these, so that the file is one store. An index on a field that no
# record has is empty.
INDEXES = {
    "videos": ["id"],
    "images": ["id", "video_id"],
    "annotations": ["id", "image_id", "category_id", "instance_id", "video_id"],
}
LISTS = ("videos", "images", "annotations", "categories")
# COCO's keypoints count pixels from their centres, and its boxes from their corners.
KEYPOINT_SHIFT = 0.5
_GZIP = b"\x1f\x8b"
_MARKS_AND_SPACES = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


def detects(path: str) -> bool:
    """A path that cannot be read counts, so that opening it says why."""
    ending = os.path.splitext(path)[1].lower()
    if os.path.isdir(path) or (ending in (".yaml", ".yml") and os.path.exists(path)):
        return False
    if ending == ".json":
        return True
    try:
        with open(open_regular(Path(path)), "rb") as file:
            return file.read(4096).lstrip(_MARKS_AND_SPACES).startswith((b"{", b"[", _GZIP))
    except (OSError, ValueError):
        return True


def open_store(path: str) -> StoreFile:
    """Of any JSON file whose root is an object."""
    store = (open_remote_json if is_url(path) else open_json)(path, INDEXES)
    if not store.root.is_dict:
        hint = " If these are results, pass them to loadRes or LVISResults." if store.root.is_list else ""
        raise InputError(f'{shown(path)}: $: expected an object with "images" and "annotations".{hint}')
    return store


def member(store: StoreFile, key: str) -> Any:
    """As real objects. None if the file has no such member."""
    rows = store.root.find(key)
    return store.root.value(rows[-1]) if rows else None


def _no_list(name: str, key: str) -> InputError:
    return InputError(f"{name}: $.{key}: expected a list of records. Export it in COCO format.")


def list_table(store: StoreFile, name: str, key: str) -> _core.Table | None:
    """One of the indexed lists. None if it is missing or null."""
    table = member_table(store.root, key)
    if table is not None and table.is_list:
        return table
    if table is not None or member(store, key) is not None:
        raise _no_list(name, key)
    return None


def is_id(value: object) -> bool:
    return isinstance(value, int | float | str)


def _label_order(category_id: Any) -> tuple[bool, Any]:
    """Ids in numeric order, written as numbers or as strings, then other strings."""
    if isinstance(category_id, str) and category_id.isascii() and category_id.isdigit():
        number = int(category_id)
        if str(number) == category_id:
            return False, number
    return isinstance(category_id, str), category_id


def listed_categories(store: StoreFile, name: str) -> list[Any]:
    """As the file has them."""
    listed = member(store, "categories")
    if listed is not None and not isinstance(listed, list):
        raise _no_list(name, "categories")
    return listed or []


def in_label_order(categories: list[Any]) -> list[dict[str, Any]]:
    """Those that have an id, each id once."""
    by_id = {
        _label_order(category["id"]): category
        for category in categories
        if isinstance(category, dict) and is_id(category.get("id"))
    }
    return [by_id[key] for key in sorted(by_id)]


def require_category_ids(categories: list[Any], name: str) -> None:
    """One without an id would shift the labels of the others."""
    for row, category in enumerate(categories):
        if not isinstance(category, dict) or not is_id(category.get("id")):
            raise InputError(
                f"{name}: $.categories[{row}].id: expected a number or a string. Give every category an id."
            )


def contents_of(
    store: StoreFile, name: str, image_folder: str | None, categories: list[Any] | None = None
) -> Contents:
    """With the file's own categories, unless others are given."""
    images, annotations = list_table(store, name, "images"), list_table(store, name, "annotations")
    if images is None:
        keys = [store.root.key(row) for row in range(min(len(store.root), 8))]
        raise InputError(
            f'{name}: $: expected a COCO object with an "images" list, found the keys {keys}. '
            f"Give an annotation file such as instances_train2017.json. {OTHER_FORMATS}"
        )
    first = images.value(0) if len(images) else None
    fields = first if isinstance(first, dict) else {}
    format_name = "LVIS" if "neg_category_ids" in fields else "COCO"
    if "video_id" in fields and store.root.find("videos"):
        format_name = "CocoVID"
    return Contents(
        format_name=format_name,
        store=store,
        image_folder=image_folder,
        categories=in_label_order(listed_categories(store, name) if categories is None else categories),
        coco_tables=CocoTables(images.number, None if annotations is None else annotations.number),
        keypoint_shift=KEYPOINT_SHIFT,
        name=name,
    )


def kind_without_boxes(contents: Contents) -> Literal["panoptic", "captions"] | None:
    """COCO has two kinds of file whose annotations are not instances."""
    annotations = member_table(contents.store.root, "annotations") if contents.coco_tables else None
    first = annotations.value(0) if annotations else None
    if not isinstance(first, dict) or "bbox" in first:
        return None
    return "panoptic" if "segments_info" in first else "captions" if "caption" in first else None


def without_annotations(contents: Contents) -> Contents:
    assert contents.coco_tables is not None
    return dataclasses.replace(contents, coco_tables=CocoTables(contents.coco_tables.images, None))


def _records_of_segments(contents: Contents) -> Iterator[dict[str, Any]]:
    records = contents.records()
    for row in range(len(contents)):
        if records.image(row) is not None:
            image = records.record(row)
            lists = [annotation.get("segments_info") for annotation in image["annotations"]]
            segments = [segment for each in lists if isinstance(each, list) for segment in each]
            yield {**image, "annotations": segments}


def with_instances(contents: Contents) -> Contents:
    """For counting and drawing: a panoptic file's segments become instances, and captions are left out."""
    match kind_without_boxes(contents):
        case "panoptic":
            return dataclasses.replace(
                contents, store=store_of(_records_of_segments(contents)), coco_tables=None
            )
        case "captions":
            return without_annotations(contents)
    return contents


def _likely_folders(path: str) -> list[str]:
    """For annotations/instances_train2017.json, these include train2017 and images/train2017."""
    folder, file_name = os.path.split(absolute(path))
    stem = file_name.partition(".")[0]
    split = stem.rpartition("_")[2]
    inner = ["", "images", stem, split, f"images/{stem}", f"images/{split}"]
    return [os.path.join(base, each) for base in (folder, os.path.dirname(folder)) for each in inner]


def find_image_folder(contents: Contents, path: str) -> str:
    """The one folder near the file at `path` that has its first and last image."""
    records, folders = contents.records(), _likely_folders(path)
    images = [records.image(row) for row in (0, len(contents) - 1)] if len(contents) else []
    names = [os.fsdecode(image["file_name"]) for image in images if image is not None]
    if not names:
        return folders[0]
    by_first_image: dict[str, str] = {}
    for folder in folders:
        files = [locate(folder, name) for name in names]
        with contextlib.suppress(ValueError):
            if all(map(os.path.isfile, files)):
                by_first_image.setdefault(os.path.realpath(files[0]), folder)
    found = list(by_first_image.values())
    if len(found) == 1:
        return found[0]
    problem = f"is in both {found[0]} and {found[1]}" if found else "is in no folder near it"
    raise MissingFileError(
        f"{path}: its image {names[0]} {problem}. After the file, give the folder that its file names are "
        "relative to."
    )


def read(request: Request) -> Contents:
    request.refuse_split()
    name, has_images = shown(request.path), request.images is not None or request.storage is not None
    if is_url(request.path) and request.needs_images and not has_images:
        raise InputError(f"{name}: after a URL, give the folder, URL or archives that have its images.")
    store = open_store(request.path)
    if request.needs_images:
        require_category_ids(listed_categories(store, name), name)
    contents = contents_of(store, name, None if request.images is None else absolute(request.images))
    if request.needs_images and not has_images:
        return dataclasses.replace(contents, image_folder=find_image_folder(contents, request.path))
    return contents.with_storage(request.storage)
