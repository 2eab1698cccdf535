"""Lists and dicts over a store that a program can edit, as it would real ones."""

from onecopy._pickling import tag_loaded_classes
from onecopy._store.edits.by_field import Groups, LastRecords, LastRows
from onecopy._store.edits.columns import Columns
from onecopy._store.edits.editable_dict import EditableDict, EditableListDict
from onecopy._store.edits.editable_list import EditableList, stored_rows
from onecopy._store.edits.held_lists import HeldLists
from onecopy._store.edits.proxies import (
    MAX_ARRAY_BYTES,
    MAX_OBJECTS_IN_A_RECORD,
    MIN_RECORDS,
    mapped_like,
    proxy_like,
    store_like,
    values_of,
)
from onecopy._store.edits.row_views import GroupedRowView, RowView
from onecopy._store.edits.rows import EditedRows

__all__ = [
    "MAX_ARRAY_BYTES",
    "MAX_OBJECTS_IN_A_RECORD",
    "MIN_RECORDS",
    "Columns",
    "EditableDict",
    "EditableList",
    "EditableListDict",
    "EditedRows",
    "GroupedRowView",
    "Groups",
    "HeldLists",
    "LastRecords",
    "LastRows",
    "RowView",
    "mapped_like",
    "proxy_like",
    "store_like",
    "stored_rows",
    "values_of",
]

tag_loaded_classes()
