"""Opens the tables of a nuScenes-style folder as one store, and checks what refers to what."""

import functools
import os
from typing import Any

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._errors import InputError, MissingFileError, MissingFolderError, MissingKeyError, warn
from onecopy._store import member_table, open_json_folder

TABLES = (
    *("category", "attribute", "visibility", "instance", "sensor", "calibrated_sensor", "ego_pose"),
    *("log", "scene", "sample", "sample_data", "sample_annotation", "map"),
)
LABEL_TABLES = ("lidarseg", "panoptic")
NUSCENES_EXTRAS = (*LABEL_TABLES, "image_annotations")
LYFT_OPTIONAL = ("instance", "sample_annotation")
POINT_CLOUD_ENDINGS = (".bin", ".pcd")
# Each table's `<other>_token` fields that loading follows.
_REFERENCES = {
    "instance": ["category"],
    "calibrated_sensor": ["sensor"],
    "sample_annotation": ["instance", "sample"],
    "sample_data": ["calibrated_sensor", "sample"],
}


class StoredTable:
    """A table as its file has it, whatever was edited since."""

    def __init__(self, store: StoreFile, name: str) -> None:
        table = member_table(store.root, name)
        # Lyft's test set has no annotations.
        self.table = table if table is not None and len(table) else None
        self.index = functools.cache(self._index)

    def _index(self, field: str) -> _core.FieldIndex:
        assert self.table is not None
        index = _core.field_index(self.table, field)
        assert index is not None
        return index

    def rows(self, field: str, value: Any) -> list[int]:
        return self.index(field).find(value) if self.table else []

    def fields(self, rows: list[int], name: str) -> list[Any]:
        return _core.read_fields(self.table, rows, name, {}) if self.table else []

    def field_of(self, token: Any, name: str) -> Any:
        return self.fields(self.index("token").find_last([token]), name)[0]


def open_folder(folder: str, names: list[str]) -> StoreFile:
    indexed = {name: ["token", *(f"{other}_token" for other in _REFERENCES.get(name, ()))] for name in names}
    store = open_json_folder(folder, names, indexed)
    store.origin = open_folder, (os.path.abspath(folder), names)
    return store


def _index_of_all(table: _core.Table, field: str, file: str) -> _core.FieldIndex:
    index = _core.field_index(table, field)
    assert index is not None
    if index.row_count() == len(table):
        return index
    for row in range(len(table)):
        if type(record := table.value(row)) is not dict or field not in record:
            raise MissingKeyError(
                f'{file}: $[{row}]: expected a record with "{field}". Give each one that key.'
            )
    return index


def _is_followed(store: StoreFile, name: str, other: str, record: Any) -> bool:
    """Whether the devkit would look this reference up. It lets the others dangle."""
    if name == "sample_data":
        return other != "sample" or bool(record.get("is_key_frame"))
    users = [user for user, others in _REFERENCES.items() if name in others]
    return not users or bool(StoredTable(store, users[0]).rows(f"{name}_token", record["token"]))


def _first_dangling(store: StoreFile, name: str, other: str, file: str) -> int | None:
    table, target, field = StoredTable(store, name), StoredTable(store, other), f"{other}_token"
    if table.table is None:
        return None
    index = _index_of_all(table.table, field, file)
    count, first = index.rows_missing_from(target.index("token")) if target.table else (1, 0)
    if not count:
        return None
    for row in range(first, len(table.table)):
        record = table.table.value(row)
        if not target.rows("token", record[field]) and _is_followed(store, name, other, record):
            return row
    return None


def _check(store: StoreFile, folder: str, names: list[str]) -> None:
    files = {name: os.path.join(folder, f"{name}.json") for name in names}
    repeats = []
    for name, file in files.items():
        table = member_table(store.root, name)
        assert table is not None
        if name == "image_annotations":  # its records have no tokens of their own
            continue
        if count := len(table) - _index_of_all(table, "token", file).key_count():
            repeats.append(f"{count} in {name}.json")
    for name, others in reversed(_REFERENCES.items()):
        if name not in files:
            continue
        for other in others:
            if (row := _first_dangling(store, name, other, files[name])) is not None:
                [token] = StoredTable(store, name).fields([row], f"{other}_token")
                raise MissingKeyError(
                    f"{files[name]}: $[{row}].{other}_token: expected a token of {other}.json, found "
                    f"{token!r:.80}. Take all the tables from one release."
                )
    if repeats:
        warn(
            f"{folder}: records repeat an earlier token ({', '.join(repeats)}), and the last with each wins."
        )


def optional_tables(folder: str) -> tuple[str, ...]:
    """For a folder that may be nuScenes' or Lyft's."""
    has_boxes = any(os.path.exists(os.path.join(folder, f"{name}.json")) for name in LYFT_OPTIONAL)
    return NUSCENES_EXTRAS if has_boxes else LYFT_OPTIONAL


def open_unchecked(folder: str, optional: tuple[str, ...]) -> tuple[StoreFile, list[str]]:
    """The 13 tables and any of `optional`, which may be among them; and their names."""
    if not os.path.isdir(folder):
        raise MissingFolderError(
            f"Database version not found: {folder}. Give the folder that has scene.json and the other tables."
        )
    names = []
    for name in dict.fromkeys(TABLES + optional):
        if os.path.exists(file := os.path.join(folder, f"{name}.json")):
            names.append(name)
        elif name not in optional:
            raise MissingFileError(
                f"{file}: expected the table {name}, found no such file. Extract the tables again."
            )
    store = open_folder(folder, names)
    for name in names:
        if (table := member_table(store.root, name)) is None or not table.is_list:
            file = os.path.join(folder, f"{name}.json")
            raise InputError(f"{file}: $: expected a list of {name} records. Extract the tables again.")
    return store, names


def open_tables(path: Any, optional: tuple[str, ...]) -> StoreFile:
    store, names = open_unchecked(os.fsdecode(path), optional)
    _check(store, os.fsdecode(path), names)
    return store
