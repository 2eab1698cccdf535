"""The fields that the nuScenes devkit adds to its big tables, worked out when a record is read."""

import functools
import itertools
from typing import Any, ClassVar

from onecopy import _core
from onecopy._store.json_import import member_table
from onecopy._store.store_file import StoreFile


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


class _Join:
    fields: ClassVar[tuple[str, ...]]

    def __init__(self, store: StoreFile) -> None:
        self._store = store
        self._table = functools.cache(functools.partial(StoredTable, store))
        # Neighbouring rows mostly refer to the same few records.
        self._follow = functools.lru_cache(256)(self._follow_uncached)

    def _follow_uncached(self, token: Any, table: str, next_table: str, names: tuple[str, ...]) -> list[Any]:
        next_token = self._table(table).field_of(token, f"{next_table}_token")
        return [self._table(next_table).field_of(next_token, name) for name in names]

    def _sensor(self, calibration: Any) -> list[Any]:
        return self._follow(calibration, "calibrated_sensor", "sensor", ("modality", "channel"))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._store,)


class _Category(_Join):
    fields = ("category_name",)

    def __call__(self, row: int, record: Any) -> dict[str, Any]:
        return {"category_name": self._follow(record["instance_token"], "instance", "category", ("name",))[0]}


class _Sensor(_Join):
    fields = ("sensor_modality", "channel")

    def __call__(self, row: int, record: Any) -> dict[str, Any]:
        modality, channel = self._sensor(record["calibrated_sensor_token"])
        return {"sensor_modality": modality, "channel": channel}


class _Contents(_Join):
    fields = ("data", "anns")

    def __call__(self, row: int, record: Any) -> dict[str, Any]:
        token = record["token"]
        if self._table("sample").rows("token", token)[-1:] != [row]:  # a later sample has taken its token
            return {"data": {}, "anns": []}
        sweeps, boxes = self._table("sample_data"), self._table("sample_annotation")
        rows = sweeps.rows("sample_token", token)
        rows = list(itertools.compress(rows, sweeps.fields(rows, "is_key_frame")))
        channels = [self._sensor(token)[1] for token in sweeps.fields(rows, "calibrated_sensor_token")]
        return {
            "data": dict(zip(channels, sweeps.fields(rows, "token"), strict=True)),
            "anns": boxes.fields(boxes.rows("sample_token", token), "token"),
        }


DERIVATIONS: dict[str, Any] = {"sample_annotation": _Category, "sample_data": _Sensor, "sample": _Contents}
