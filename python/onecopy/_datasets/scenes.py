"""What the nuScenes and Lyft drop-ins have in common.

The original's constructor runs, and calls our two loading steps in place of its own.
"""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy._cache import StoreFile
from onecopy._datasets import point_clouds, queries
from onecopy._datasets.base import copy_shallowly
from onecopy._datasets.scene_fields import DERIVATIONS
from onecopy._errors import InputError, MissingKeyError
from onecopy._formats import coco, locate, scene_tables
from onecopy._store import member_table, same_exactly
from onecopy._store.edits import EditableDict, EditableList, EditedRows, LastRows, stored_rows

# These have a few dozen records, and are real lists.
_SMALL = ("category", "attribute", "visibility", "sensor", "log", "map")
# The added fields are made from these.
_JOINED = ("category", "sensor", "instance", "calibrated_sensor", *DERIVATIONS)
LEFT_TO_THE_ORIGINAL = [
    *("__make_reverse_index__", "box_velocity", "get_box", "get_boxes", "get_sample_data"),
    *(f"list_{what}" for what in ("attributes", "categories", "sample", "scenes")),
    *(f"render_{what}" for what in ("annotation", "egoposes_on_map", "instance", "pointcloud_in_image")),
    *(f"render_{what}" for what in ("sample", "sample_data", "scene", "scene_channel")),
]


class TablesAlone:
    """The originals' lookups, for where they are not installed."""

    table_names: list[str]
    _token2ind: dict[str, Any]

    def _load(self: Any, extra: list[str]) -> None:
        self.table_names = [*scene_tables.TABLES, *extra]
        for name in self.table_names:
            setattr(self, name, self.__load_table__(name))
        self.__make_reverse_index__(False)

    def get(self, table_name: str, token: str) -> Any:
        return getattr(self, table_name)[self.getind(table_name, token)]

    def getind(self, table_name: str, token: str) -> Any:
        return self._token2ind[table_name][token]


def _add_map_tokens(logs: list[Any], maps: list[Any], folder: str) -> None:
    if not maps or any("log_tokens" not in record for record in maps):
        raise InputError(
            f'{folder}/map.json: $: expected records with "log_tokens". Use release 1.0 or later.'
        )
    map_of = {log: record["token"] for record in maps for log in record["log_tokens"]}
    for row, log in enumerate(logs):
        if log["token"] not in map_of:
            raise MissingKeyError(
                f"{folder}/log.json: $[{row}]: no map lists this log. Add its token to map.json."
            )
        log["map_token"] = map_of[log["token"]]


def _token_index(records: Any) -> Any:
    if rows := stored_rows(records):
        return EditableDict(LastRows(rows, "token"))
    return {record["token"]: row for row, record in enumerate(records)}


class StoredScenes:
    table_names: list[str]
    log: list[Any]
    map: list[Any]
    _store: StoreFile | None = None
    _folder = ""

    def __load_table__(self, table_name: str, *arguments: Any, **options: Any) -> Any:
        table = member_table(self._store.root, table_name) if self._store else None
        if self._store and table is None and table_name in scene_tables.TABLES:  # one that may be missing
            return []
        if not self._store or table is None:  # a subclass's own
            return super().__load_table__(table_name, *arguments, **options)  # type: ignore[misc]
        return table.whole() if table_name in _SMALL else EditableList(EditedRows(self._store, table.number))

    def _is_as_loaded(self, name: str) -> bool:
        """Whether a table is as its file has it, or as the reverse index left it."""
        records = vars(self).get(name)
        table = member_table(self._store.root, name) if self._store else None
        if table is None:
            return type(records) is list and not records and name in scene_tables.TABLES
        if rows := stored_rows(records):
            return rows.store is self._store and rows.table.number == table.number and rows.is_pristine()
        return name in _SMALL and same_exactly(records, table.whole())

    def __make_reverse_index__(self, verbose: bool) -> None:
        tables = {name: getattr(self, name) for name in self.table_names}
        proxies = [name for name, records in tables.items() if stored_rows(records)]
        if not self._store or not all(map(self._is_as_loaded, {*_JOINED, *proxies})):
            # Somebody has changed the tables, so the store's indexes are not true of them.
            super().__make_reverse_index__(verbose)  # type: ignore[misc]
            return
        self._token2ind = {name: _token_index(records) for name, records in tables.items()}
        self._derive_fields(list(DERIVATIONS))
        _add_map_tokens(self.log, self.map, self._folder)

    def _derive_fields(self, names: list[str]) -> None:
        for name in names:
            if rows := stored_rows(getattr(self, name)):
                rows.derive = DERIVATIONS[name](self._store)

    def field2token(self, table_name: str, field: str, query: Any) -> list[str]:
        """The tokens of the table's records whose `field` equals `query`."""
        records = queries.select_all(getattr(self, table_name))
        return records.where(field, lambda value: value == query).field("token")

    def load_points(self, sample_data_token: str) -> NDArray[np.float32]:
        """A sweep with one point to a row: 5 columns for a lidar, 18 for a radar. None is filtered out."""
        path = locate("", os.fspath(self.get_sample_data_path(sample_data_token)))  # type: ignore[attr-defined]
        if path.endswith(".pcd"):
            return point_clouds.read_pcd(path)
        if not path.endswith(".bin"):
            raise InputError(
                f"{path}: expected a point cloud, .bin or .pcd. Give a lidar's or a radar's token."
            )
        return point_clouds.read_floats(path, 5)

    def _loaded_records(self, name: str, masks: list[Any]) -> list[Any]:
        assert self._store
        records: list[Any] = coco.member(self._store, name)
        if name == "log":
            _add_map_tokens(records, coco.member(self._store, "map"), self._folder)
        elif name == "map":
            for record, mask in zip(records, masks, strict=False):
                record["mask"] = mask
        return records

    def _can_be_loaded_again(self, name: str, index: Any, masks: list[Any]) -> bool:
        """Whether a table and its index of tokens are still as loading made them."""
        records = vars(self).get(name)
        if rows := stored_rows(records):
            entries = index.stored_entries() if type(index) is EditableDict else None
            is_its_index = getattr(entries, "rows", None) is rows and not index.has_additions()
            return is_its_index and self._is_as_loaded(name)
        if name not in _SMALL:
            return False
        fresh = self._loaded_records(name, masks)
        return same_exactly([records, index], [fresh, _token_index(fresh)])

    def __getstate__(self) -> dict[str, Any]:
        """Tables that are as they were loaded are left out, to keep pickles small."""
        state = dict(vars(self))
        if not self._store or type(state.get("_token2ind")) is not dict:
            return state
        masks = [record["mask"] for record in self.map if "mask" in record]
        indexes = state["_token2ind"] = dict(state["_token2ind"])
        left_out = [name for name, index in indexes.items() if self._can_be_loaded_again(name, index, masks)]
        for name in left_out:
            indexes[name] = None
            del state[name]
        return {**state, "_left_out": (left_out, masks)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        names, masks = vars(self).pop("_left_out", ([], []))
        for name in names:
            if name in _SMALL:
                records = self._loaded_records(name, masks)
            else:
                records = StoredScenes.__load_table__(self, name)
            setattr(self, name, records)
            self._token2ind[name] = _token_index(records)
        self._derive_fields([name for name in names if name in DERIVATIONS])

    __copy__ = copy_shallowly
