"""Rewrites the lidar samples of mmdetection3d's pickles as plain records, with their boxes in one form."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from onecopy._formats import kitti, openmmlab
from onecopy._formats.lidar import of_kitti, of_tables
from onecopy._formats.lidar.frames import UNLISTED, Box
from onecopy._formats.records import Record, as_json

_INDOORS = ("scannet", "sunrgbd", "s3dis")  # their points are a depth camera's, in other frames
_WITH_CENTRES = ("nuscenes", "lyft")  # in the others, a box's z is that of its bottom


def _from_camera(name: str, values: list[float], to_camera: Any) -> Box:
    """mmdetection3d takes the heading from the usual mounting, whatever the calibration says."""
    box = of_kitti.box_from_camera(name, values, np.linalg.inv(to_camera))
    return box._replace(yaw=-values[6] - math.pi / 2)


def _numbers(box: Any) -> list[float]:
    """Leaves out a velocity."""
    return [float(box[at]) for at in range(7)]


def _boxes_of_instances(sample: Record, dataset: str, names: list[str]) -> Iterator[Box]:
    camera = (sample.get("images") or {}).get(openmmlab.KITTI_CAMERA)
    for each in sample.get("instances") or ():
        if "bbox_3d" not in each:
            continue
        label, values = each["bbox_label_3d"], _numbers(each["bbox_3d"])
        name = UNLISTED if label < 0 else names[label] if label < len(names) else str(label)
        if camera:
            if values[3:6] != [-1, -1, -1]:  # the sides of DontCare
                yield _from_camera(name, values, camera["lidar2cam"])
        elif dataset in _WITH_CENTRES or (not dataset and "token" in sample):
            yield Box.around(name, values[:3], values[3:6], values[6])
        else:
            yield Box(name, *values)


def _boxes_of_older_kitti(sample: Record) -> Iterator[Box]:
    if not (columns := sample.get("annos")):
        return
    to_camera = of_kitti.lidar_to_camera(sample["calib"]["R0_rect"], sample["calib"]["Tr_velo_to_cam"])
    for at, name in enumerate(map(str, columns["name"])):
        if name != "DontCare":
            values = [*columns["location"][at], *columns["dimensions"][at], columns["rotation_y"][at]]
            yield _from_camera(name, _numbers(values), to_camera)


def _named_boxes(sample: Record) -> Iterator[tuple[str, list[float]]]:
    for name, box in zip(sample.get("gt_names", ()), sample.get("gt_boxes", ()), strict=True):
        yield str(name), _numbers(box)


def _has_width_first(boxes: Iterator[tuple[str, list[float]]]) -> bool:
    """Whether the file predates mmdetection3d 1.0. No key says so, but cars are longer than wide."""
    return sum(1 if box[3] < box[4] else -1 for name, box in boxes if name.lower() == "car") > 0


def _length_first(box: list[float], has_width_first: bool) -> list[float]:
    x, y, z, first, second, height, yaw = box
    return [x, y, z, second, first, height, -yaw - math.pi / 2] if has_width_first else box


def _record(row: int, path: Any, columns: Any, boxes: list[Box], sweeps: list[Any]) -> dict[str, Any]:
    # Only nuScenes names its files so, and some info files give them 4 columns by mistake.
    columns = of_tables.COLUMNS if str(path).endswith(".pcd.bin") else int(columns)
    if columns < 3:
        raise ValueError(f"expected points of at least 3 numbers, found {columns}")
    return {
        "id": row,
        "path": str(path),
        "columns": columns,
        "boxes": as_json(boxes),
        "sweeps": list(map(str, sweeps)),
    }


def frame_records(content: Any, samples: list[Record]) -> Iterator[dict[str, Any]]:
    """Yields one for each sample of an info file that names a point file."""
    metainfo = content.get("metainfo", {}) if isinstance(content, Mapping) else {}
    dataset = str(metainfo.get("dataset") or metainfo.get("DATASET") or "").lower()
    if dataset in _INDOORS:
        return
    names = openmmlab.class_names(content, samples) or list(kitti.TYPES if dataset == "kitti" else ())
    older = (sample for sample in samples if sample.get("lidar_path"))
    has_width_first = _has_width_first(box for sample in older for box in _named_boxes(sample))
    for row, sample in enumerate(samples):
        if path := (sample.get("lidar_points") or {}).get("lidar_path"):
            columns = sample["lidar_points"].get("num_pts_feats", of_kitti.COLUMNS)
            boxes = list(_boxes_of_instances(sample, dataset, names))
            sweeps = [each["lidar_points"]["lidar_path"] for each in sample.get("lidar_sweeps") or ()]
        elif path := (sample.get("point_cloud") or {}).get("velodyne_path"):
            columns = sample["point_cloud"].get("num_features", of_kitti.COLUMNS)
            boxes = list(_boxes_of_older_kitti(sample))
            sweeps = [each["velodyne_path"] for each in sample.get("sweeps") or ()]
        elif path := sample.get("lidar_path"):
            columns = sample.get("num_features", of_tables.COLUMNS)
            turned = [(name, _length_first(box, has_width_first)) for name, box in _named_boxes(sample)]
            boxes = [Box.around(name, box[:3], box[3:6], box[6]) for name, box in turned]
            # Some projects list their cameras' sweeps here instead.
            sweeps = [each["data_path"] for each in sample.get("sweeps") or () if "data_path" in each]
        else:
            continue
        yield {
            **_record(row, path, columns, boxes, sweeps),
            "token": as_json(sample.get("token")),
            "has_images": openmmlab.names_images(sample),
        }


def is_object_database(content: Any) -> bool:
    """Whether it lists objects for pasting by their class, as kitti_dbinfos_train.pkl does."""
    if not isinstance(content, Mapping) or not all(isinstance(each, list) for each in content.values()):
        return False
    firsts = [objects[0] for objects in content.values() if objects]
    return bool(firsts) and all(isinstance(each, Mapping) and "box3d_lidar" in each for each in firsts)


def object_records(content: Mapping[Any, list[Record]]) -> Iterator[dict[str, Any]]:
    """Yields one for each object, whose points are measured from the centre of its box's bottom."""
    objects = [(str(name), each) for name, of_class in content.items() for each in of_class]
    has_width_first = _has_width_first((name, _numbers(each["box3d_lidar"])) for name, each in objects)
    for row, (name, each) in enumerate(objects):
        box = Box(name, 0, 0, 0, *_length_first(_numbers(each["box3d_lidar"]), has_width_first)[3:])
        # Only nuScenes' boxes have a velocity.
        columns = of_tables.COLUMNS if len(each["box3d_lidar"]) > 7 else of_kitti.COLUMNS
        yield {
            **_record(row, each["path"], columns, [box], []),
            "count": int(each.get("num_points_in_gt", 0)),
        }
