"""The fields that the nuScenes devkit adds to its big tables, worked out when a record is read."""

import functools
import itertools
from typing import Any, ClassVar

from onecopy._cache import StoreFile
from onecopy._formats import scene_tables


class _Join:
    fields: ClassVar[tuple[str, ...]]

    def __init__(self, store: StoreFile) -> None:
        self._store = store
        self._table = functools.cache(functools.partial(scene_tables.StoredTable, store))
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
