"""A COCO-style file as a real dict, whose big lists are proxies over one store."""

import os
from typing import Any

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._formats import coco
from onecopy._store import member_table
from onecopy._store.edits import EditableList, EditedRows


def proxy_table(store: StoreFile, key: str) -> _core.Table | None:
    """The table behind a member that opens as a proxy. None for one that opens as a real object."""
    table = member_table(store.root, key)
    # Categories are few, and are often sorted, edited or dumped whole.
    return table if table is not None and table.is_list and key != "categories" else None


def open_document(path: Any) -> tuple[StoreFile, dict[str, Any]]:
    store = coco.open_store(os.fsdecode(path))
    document = {}
    for key in map(store.root.key, range(len(store.root))):
        table = proxy_table(store, key)
        if table is None:
            document[key] = coco.member(store, key)
        else:
            document[key] = EditableList(EditedRows(store, table.number))
    return store, document
