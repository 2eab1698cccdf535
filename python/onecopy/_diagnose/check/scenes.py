"""Checks the tables of nuScenes or Lyft."""

import math
import os
from collections.abc import Iterator
from typing import Any

from onecopy import _core
from onecopy._diagnose.check.images import ImageFile, check_images
from onecopy._diagnose.check.kinds import Tally
from onecopy._diagnose.check.points import PointFile, check_point_files
from onecopy._formats import Request, locate, nuscenes, scene_tables
from onecopy._formats.lidar import of_tables
from onecopy._store import member_table

_ALIASES = {
    "first_sample": "sample",
    "last_sample": "sample",
    "first_annotation": "sample_annotation",
    "last_annotation": "sample_annotation",
}


def _target_of(table: str, field: str) -> str | None:
    if field in ("prev", "next"):
        return table
    stem = field.removesuffix("s").removesuffix("_token")
    return _ALIASES.get(stem, stem) if field.endswith(("_token", "_tokens")) else None


def _box_fault(record: dict[str, Any]) -> str | None:
    parts = [record.get(field) for field in ("size", "translation", "rotation")]
    for part, length in zip(parts, (3, 3, 4), strict=True):
        if (
            type(part) is not list
            or len(part) != length
            or not all(isinstance(n, int | float) and abs(n) < math.inf for n in part)
        ):
            return "malformed-record"
    smallest = min(record["size"])
    return "negative-box" if smallest < 0 else "empty-box" if smallest == 0 else None


def _faults(
    name: str, row: int, record: Any, indexes: dict[str, _core.FieldIndex]
) -> Iterator[tuple[str, str]]:
    if type(record) is not dict or type(record.get("token")) is not str:
        yield "malformed-record", "token"
        return
    if indexes[name].find_first(record["token"]) != row:
        yield "duplicate-id", "token"
    for field, value in record.items():
        if value and (target := _target_of(name, field)) in scene_tables.TABLES:
            for token in value if type(value) is list else [value]:
                if (
                    type(token) is not str
                    or target not in indexes
                    or indexes[target].find_first(token) is None
                ):
                    yield "dangling-id", field
    if name == "sample_annotation" and (fault := _box_fault(record)):
        yield fault, "size"


def _sensor_files(sweeps: _core.Table, root: str, *, of_points: bool) -> Iterator[ImageFile]:
    for row in range(len(sweeps)):
        record = sweeps.value(row)
        if type(record) is not dict or type(name := record.get("filename")) is not str:
            continue
        if name.endswith(scene_tables.POINT_CLOUD_ENDINGS) == of_points:
            yield ImageFile(
                locate(root, name.encode(errors="surrogatepass")),
                (record["width"], record.get("height")) if record.get("width") else None,
                {"place": f"sample_data.json: $[{row}]", "id": str(record.get("token"))},
            )


def _check_sensor_files(sweeps: _core.Table, request: Request, tally: Tally) -> None:
    root = request.images or nuscenes.data_root(request)
    clouds = [
        PointFile(file.path, of_tables.COLUMNS if file.path.endswith(".bin") else None, file.place)
        for file in _sensor_files(sweeps, root, of_points=True)
    ]
    # Tables are often kept apart from their files, and then only a given root says where those should be.
    if request.images is not None or any(os.path.isfile(file.path) for file in clouds):
        has_images = len(clouds) < len(sweeps)
        check_point_files([each for each in clouds if each.columns], tally, is_optional=has_images)
        check_point_files([each for each in clouds if not each.columns], tally, is_optional=True)
    if request.images is not None:
        check_images(_sensor_files(sweeps, root, of_points=False), len(sweeps) - len(clouds), tally)


def check_scenes(request: Request, tally: Tally) -> dict[str, int]:
    folder = request.path
    store, names = scene_tables.open_unchecked(folder, scene_tables.optional_tables(folder))
    tables = {
        name: table
        for name in names
        if (table := member_table(store.root, name)) and name != "image_annotations"
    }
    indexes = {name: index for name, table in tables.items() if (index := _core.field_index(table, "token"))}
    for name, table in tables.items():
        for row in range(len(table)):
            record = table.value(row)
            for kind, field in _faults(name, row, record, indexes):
                about = (
                    {"id": str(record.get("token")), "detail": f"{record.get(field)!r:.70}"}
                    if type(record) is dict
                    else {}
                )
                tally.add(kind, {"place": f"{name}.json: $[{row}].{field}", **about})
    if sweeps := tables.get("sample_data"):
        _check_sensor_files(sweeps, request, tally)
    return {
        name: len(tables.get(name, ())) for name in ("scene", "sample", "sample_data", "sample_annotation")
    }
