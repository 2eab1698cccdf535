"""The lidars' key frames in the tables of nuScenes or Lyft, whose boxes are in the world's frame."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy._errors import InputError
from onecopy._formats import nuscenes, scene_tables
from onecopy._formats.contents import Request, locate
from onecopy._formats.lidar.frames import Box, Frame, Lidar

COLUMNS = 5

_Tables = dict[str, scene_tables.StoredTable]


def _records(table: scene_tables.StoredTable, field: str, value: Any) -> list[dict[str, Any]]:
    return [table.table.value(row) for row in table.rows(field, value)] if table.table else []


def _pose(record: dict[str, Any]) -> NDArray[np.float64]:
    """Returns the 4 x 4 matrix from the record's own frame to the one that it stands in."""
    w, x, y, z = map(float, record["rotation"])
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 / (w * w + x * x + y * y + z * z) * (w * cross + cross @ cross)
    matrix[:3, 3] = record["translation"]
    return matrix


def _boxes(tables: _Tables, token: str) -> list[Box]:
    def referred(record: dict[str, Any], name: str) -> dict[str, Any]:
        return _records(tables[name], "token", record[f"{name}_token"])[-1]

    scan, boxes = _records(tables["sample_data"], "token", token)[-1], []
    try:
        to_lidar = np.linalg.inv(
            _pose(referred(scan, "ego_pose")) @ _pose(referred(scan, "calibrated_sensor"))
        )
        for each in _records(tables["sample_annotation"], "sample_token", scan["sample_token"]):
            name = str(referred(referred(each, "instance"), "category")["name"])
            pose = to_lidar @ _pose(each)
            width, length, height = map(float, each["size"])
            yaw = math.atan2(pose[1, 0], pose[0, 0])
            boxes.append(Box.around(name, pose[:3, 3].tolist(), (length, width, height), yaw))
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        raise InputError(
            f"sample_data.json: the pose or a box of {token} cannot be read. Run `onecopy check`."
        ) from None
    return boxes


def read(request: Request) -> Lidar:
    store = scene_tables.open_tables(request.path, scene_tables.optional_tables(request.path))
    tables = {name: scene_tables.StoredTable(store, name) for name in scene_tables.TABLES}
    root, frames = nuscenes.data_root(request), []
    sensors = [table.value(row) for row in range(len(table))] if (table := tables["sensor"].table) else []
    lidars = [sensor for sensor in sensors if sensor.get("modality") == "lidar"]
    # Lyft's other two hang upside down, so their frames would be seen from below.
    for sensor in [each for each in lidars if each.get("channel") == "LIDAR_TOP"] or lidars:
        for mounting in _records(tables["calibrated_sensor"], "sensor_token", sensor["token"]):
            for scan in _records(tables["sample_data"], "calibrated_sensor_token", mounting["token"]):
                if scan.get("is_key_frame") and isinstance(name := scan.get("filename"), str):
                    path = locate(root, name.encode(errors="surrogatepass"))
                    boxes = functools.partial(_boxes, tables, scan["token"])
                    frames.append(Frame(scan["token"], path, COLUMNS, boxes, scan["sample_token"]))
    return Lidar(frames, has_images=any(sensor.get("modality") == "camera" for sensor in sensors))
