"""A COCO-style file as a real dict, whose big lists are stand-ins over one store."""

import os
from typing import Any

from onecopy import _core
from onecopy._errors import InputError
from onecopy._store.editable import EditableList
from onecopy._store.edits import EditedRows
from onecopy._store.json_import import member_table, open_json
from onecopy._store.store_file import StoreFile

COCO_INDEXES = {"images": ["id"], "annotations": ["id", "image_id", "category_id"]}


def stored_member(store: StoreFile, key: str) -> Any:
    return store.root.value(store.root.find(key)[-1])


def stand_in_table(store: StoreFile, key: str) -> _core.Table | None:
    """The table behind a member that opens as a stand-in. None for one that opens as a real object."""
    table = member_table(store.root, key)
    # Categories are few, and are often sorted, edited or dumped whole.
    return table if table is not None and table.is_list and key != "categories" else None


def open_document(path: Any, indexed: dict[str, list[str]]) -> tuple[StoreFile, dict[str, Any]]:
    name = os.fsdecode(path)
    store = open_json(name, indexed)
    if not store.root.is_dict:
        hint = "If these are results, pass them to loadRes or LVISResults." if store.root.is_list else ""
        raise InputError(f'{name}: $: expected an object with "images" and "annotations". {hint}'.strip())
    document = {}
    for key in map(store.root.key, range(len(store.root))):
        table = stand_in_table(store, key)
        document[key] = (
            stored_member(store, key) if table is None else EditableList(EditedRows(store, table.number))
        )
    return store, document


def require_coco_members(document: dict[str, Any], path: str) -> None:
    if not {"images", "annotations"} & set(document):
        raise InputError(f'{path}: $: expected "images" or "annotations". Give a COCO, LVIS or CocoVID file.')
