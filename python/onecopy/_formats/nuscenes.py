"""The key frames of every camera of nuScenes or Lyft. Their boxes are 3-D, so the records have none."""

import os
from collections.abc import Iterator
from typing import Any

from onecopy._cache import StoreFile
from onecopy._formats import scene_tables
from onecopy._formats.contents import Contents, Request, absolute
from onecopy._formats.records import cached_store
from onecopy._store import member_table


def detects(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, f"{name}.json")) for name in ("scene", "sample_data"))


def data_root(request: Request) -> str:
    """Returns the folder that the tables' file names are relative to."""
    return absolute(request.images or os.path.dirname(os.path.abspath(request.path)))


def _camera_records(tables: StoreFile) -> Iterator[dict[str, Any]]:
    sensor_files = member_table(tables.root, "sample_data")
    assert sensor_files is not None
    for record in map(sensor_files.value, range(len(sensor_files))):
        name = record.get("filename")
        if record.get("is_key_frame") and not str(name).endswith(scene_tables.POINT_CLOUD_ENDINGS):
            size = {side: record.get(side) for side in ("width", "height")}
            yield {"id": record["token"], "file_name": name, **size, "annotations": []}


def read(request: Request) -> Contents:
    request.refuse_split()
    tables = scene_tables.open_tables(request.path, scene_tables.optional_tables(request.path))
    return Contents(
        format_name="nuScenes or Lyft",
        store=cached_store("camera images for the image pipeline", tables.identity, _camera_records(tables)),
        image_folder=data_root(request),
        categories=[],
        notes=["Its boxes are 3-D, so the images go without them."],
    )
