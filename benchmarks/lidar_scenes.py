"""Writes nuScenes and KITTI as mmdetection3d prepares them, from one real frame each. The tests use it too.

Each frame is the real scan, turned and jittered, so no two files are equal. `real` is a folder with
nuscenes/keyframe and kitti, as the README describes. Without one, the scan is drawn.
"""

import copy
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Record = dict[str, Any]
Size = tuple[float, float, float]

# The usual length, width and height of each class, in the order of its labels.
_NUSCENES_SIZES = {
    "car": (4.6, 1.9, 1.7),
    "truck": (6.9, 2.5, 2.8),
    "trailer": (12.3, 2.9, 3.9),
    "bus": (11.2, 2.9, 3.5),
    "construction_vehicle": (6.4, 2.8, 3.2),
    "bicycle": (1.7, 0.6, 1.3),
    "motorcycle": (2.1, 0.8, 1.5),
    "pedestrian": (0.7, 0.7, 1.8),
    "traffic_cone": (0.4, 0.4, 1.1),
    "barrier": (0.5, 2.5, 1.0),
}
_KITTI_SIZES = {
    "Pedestrian": (0.8, 0.6, 1.7),
    "Cyclist": (1.8, 0.6, 1.7),
    "Car": (3.9, 1.6, 1.6),
    "Van": (5.1, 1.9, 2.2),
}
_KITTI_SHARES = (0.12, 0.05, 0.75, 0.08)
_UNTHINNED = 12  # points that thinning leaves an object, so that the stock filters keep it
_SWEEPS = 10
_SWEEP_SECONDS = 0.05
_KITTI_HALF_VIEW = np.radians(40.5)  # of the camera, to which the reduced clouds are cut


def _turn(angle: float) -> Array:
    """Returns the matrix by which rows are multiplied to turn them about z."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def _drawn_scan(count: int, columns: int) -> Array:
    random = np.random.default_rng(0)
    scan = random.random((count, columns), np.float32)
    distance, bearing = 0.5 + random.exponential(13, count), random.uniform(-np.pi, np.pi, count)
    scan[:, 0], scan[:, 1] = distance * np.cos(bearing), distance * np.sin(bearing)
    scan[:, 2] = random.exponential(1, count) - 1.7
    return scan


def _varied(scan: Array, angle: float, random: np.random.Generator) -> Array:
    cloud = scan.copy()
    cloud[:, :3] = cloud[:, :3] @ _turn(angle) + 0.01 * random.standard_normal((len(cloud), 3), np.float32)
    return cloud


def _boxes_on(cloud: Array, sizes: list[Size], random: np.random.Generator) -> Array:
    """Returns a box of about each size around one of the points. Far ones are few, so they weigh more."""
    distance = np.hypot(cloud[:, 0], cloud[:, 1]).astype(np.float64)
    weights = distance**2 * (distance < 60) * (cloud[:, 2] < 0.5)
    places = cloud[random.choice(len(cloud), len(sizes), p=weights / weights.sum()), :3]
    extents = np.reshape(sizes, (-1, 3)) * random.uniform(0.85, 1.15, (len(sizes), 3))
    places[:, 2] -= extents[:, 2] * random.uniform(0.1, 0.6, len(sizes))
    return np.column_stack([places, extents, random.uniform(-np.pi, np.pi, len(sizes))]).astype(np.float32)


def _cut_out(cloud: Array, boxes: Array) -> Iterator[Array]:
    """Yields the points in each box, measured from the centre of its bottom."""
    cloud = cloud[np.argsort(cloud[:, 0])]
    xs = cloud[:, 0].copy()
    for box in boxes:
        reach = np.float32(np.hypot(box[3], box[4]) / 2)
        near = cloud[xs.searchsorted(box[0] - reach) : xs.searchsorted(box[0] + reach)].copy()
        near[:, :3] -= box[:3]
        aligned = near[:, :3] @ _turn(-box[6]) - (0, 0, box[5] / 2)
        yield near[(np.abs(aligned) < box[3:6] / 2).all(axis=1)]


def _write_points(path: Path, points: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    points.astype(np.float32).tofile(path)


class _Database:
    """Collects the objects of one set. The classes take turns, so that even a small database has them all."""

    def __init__(self, root: Path, prefix: str, sizes: dict[str, Size], thinning: int) -> None:
        self._root, self._prefix, self._sizes, self._thinning = root, prefix, sizes, thinning
        self._objects: dict[str, list[Record]] = {name: [] for name in sizes}
        self._count = 0

    def fill_to(self, count: int, frame: int, cloud: Array, random: np.random.Generator) -> None:
        """Cuts objects out of the cloud. A cloud with a fifth column gives them velocities."""
        names = [list(self._sizes)[at % len(self._sizes)] for at in range(self._count, count)]
        boxes = _boxes_on(cloud, [self._sizes[name] for name in names], random)
        if cloud.shape[1] == 5:
            boxes = np.column_stack([boxes, random.normal(0, 2, (len(boxes), 2))]).astype(np.float32)
        for index, (name, box, points) in enumerate(zip(names, boxes, _cut_out(cloud, boxes), strict=True)):
            path = f"{self._prefix}_gt_database/{frame}_{name}_{index}.bin"
            points = points[:: np.clip(len(points) // _UNTHINNED, 1, self._thinning)]
            _write_points(self._root / path, points)
            record = {"name": name, "path": path, "image_idx": frame, "gt_idx": index, "box3d_lidar": box}
            record["num_points_in_gt"] = len(points)
            record["difficulty"] = np.int32(-1 if self._count % 23 == 22 else self._count % 3)
            self._objects[name].append(record | {"group_id": self._count})
            self._count += 1

    def write_index(self) -> None:
        (self._root / f"{self._prefix}_dbinfos_train.pkl").write_bytes(pickle.dumps(self._objects))


def _write_infos(root: Path, prefix: str, classes: list[str], records: list[Record], visits: int) -> None:
    metainfo = {"categories": {name: label for label, name in enumerate(classes)}, "dataset": prefix}
    metainfo |= {"version": "v1.0-mini", "info_version": "1.1"}
    # The framework edits each record as it parses it, so none may be listed twice.
    revisited = [pickle.loads(pickle.dumps(each)) for _ in range(visits) for each in records]
    for split, listed in {"train": records, "val": revisited}.items():
        content = {"metainfo": metainfo, "data_list": listed}
        (root / f"{prefix}_infos_{split}.pkl").write_bytes(pickle.dumps(content))


def _first_record(path: Path) -> Record:
    record: Record = pickle.loads(path.read_bytes())["data_list"][0]
    return record


def _nuscenes_frame(real: Path | None) -> tuple[Array, Record]:
    if real is None:
        lidar = {"num_pts_feats": 5, "lidar2ego": np.eye(4).tolist()}
        record: Record = {"timestamp": 1.5e9, "ego2global": np.eye(4).tolist(), "lidar_points": lidar}
        return _drawn_scan(34_688, 5), record | {"images": {}, "instances": []}
    [info] = (real / "nuscenes/keyframe").glob("*.pkl")
    record = _first_record(info)
    return np.fromfile(info.with_name(record["lidar_points"]["lidar_path"]), "f4").reshape(-1, 5), record


def _nuscenes_instances(
    real_ones: list[Record], angle: float, labels: list[int], cloud: Array, random: np.random.Generator
) -> list[Record]:
    """Returns some of the real frame's boxes, turned with it, and one more for each of `labels`."""
    share = random.uniform(0.2, 1)
    instances = [copy.deepcopy(each) for each in real_ones if random.random() < share]
    for instance in instances:
        box = instance["bbox_3d"]
        box[:3], box[6] = (box[:3] @ _turn(angle)).tolist(), box[6] + angle
    boxes = _boxes_on(cloud, [list(_NUSCENES_SIZES.values())[label] for label in labels], random)
    boxes[:, 2] += boxes[:, 5] / 2  # nuScenes gives a box's middle
    for label, box in zip(labels, boxes.tolist(), strict=True):
        velocity = [np.nan, np.nan] if random.random() < 0.2 else random.normal(0, 2, 2).tolist()
        instance = {"bbox_label": label, "bbox_3d": box, "bbox_3d_isvalid": True, "bbox_label_3d": label}
        instances.append(instance | {"num_lidar_pts": 9, "num_radar_pts": 0, "velocity": velocity})
    return instances


def _sweep_record(key_frame: Record, path: str, age: int, random: np.random.Generator) -> Record:
    pose = np.eye(4, dtype=np.float32)
    pose[:3, :3] = _turn(age * random.normal(0, 0.005)) + random.normal(0, 1e-4, (3, 3))
    pose[:3, 3] = age * random.normal((0, 0.3, 0), 0.02)
    lidar2ego = copy.deepcopy(key_frame["lidar_points"]["lidar2ego"])
    return {
        "lidar_points": {
            "lidar_path": f"./data/nuscenes/{path}",
            "lidar2ego": lidar2ego,
            "lidar2sensor": pose.tolist(),
        },
        "ego2global": copy.deepcopy(key_frame["ego2global"]),
        "timestamp": key_frame["timestamp"] - age * _SWEEP_SECONDS + random.normal(0, 1e-4),
        "sample_data_token": random.bytes(16).hex(),
    }


def write_nuscenes(
    root: Path, real: Path | None, *, frames: int, objects: int, thinning: int = 1, visits: int = 1
) -> Path:
    """Writes a set whose clouds have every `thinning`-th point. Validation lists each frame `visits` times.

    Frame 1 of each 40 has no sweeps, as at the start of a scene. Frame 2 has three, and frame 3 has no boxes.
    """
    random = np.random.default_rng(0)
    scan, real_record = _nuscenes_frame(real)
    database, records = _Database(root, "nuscenes", _NUSCENES_SIZES, thinning), []
    for frame in range(frames):
        angle, record = random.uniform(-np.pi, np.pi), copy.deepcopy(real_record)
        record |= {"sample_idx": frame, "token": random.bytes(16).hex()}
        record["timestamp"] += frame * _SWEEPS * _SWEEP_SECONDS
        record["lidar_points"]["lidar_path"] = f"{frame:06}.pcd.bin"
        clouds = [_varied(scan, angle, random) for _ in range(1 + _SWEEPS)]
        _write_points(root / f"samples/LIDAR_TOP/{frame:06}.pcd.bin", clouds[0][::thinning])
        for age in range(1, 1 + {1: 0, 2: 3}.get(frame % 40, _SWEEPS)):
            # The oldest sweep is the key frame before, so it lies in the other folder.
            path = f"{'samples' if age == _SWEEPS else 'sweeps'}/LIDAR_TOP/{frame:06}-{age}.pcd.bin"
            _write_points(root / path, clouds[age][::thinning])
            record.setdefault("lidar_sweeps", []).append(_sweep_record(record, path, age, random))
        # Class balancing fails unless some frame holds each class.
        labels = [-1, *(random.integers(10, size=3).tolist() if frame else range(10))]
        instances = _nuscenes_instances(record["instances"], angle, labels, clouds[0], random)
        records.append(record | {"instances": [] if frame % 40 == 3 else instances})
        for age, cloud in enumerate(clouds):
            cloud[:, 4] = age * _SWEEP_SECONDS
        database.fill_to(objects * (frame + 1) // frames, frame, np.concatenate(clouds), random)
    database.write_index()
    _write_infos(root, "nuscenes", list(_NUSCENES_SIZES), records, visits)
    return root


def _kitti_frame(real: Path | None) -> tuple[Array, Record]:
    if real is None:
        axes = [[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
        camera = {"img_path": "000000.png", "cam2img": np.eye(4).tolist(), "lidar2cam": axes}
        record = {"images": {"CAM2": camera}, "lidar_points": {"num_pts_feats": 4}}
        return _drawn_scan(90_000, 4), record | {"instances": [{"bbox": [0.0, 0, 9, 9], "num_lidar_pts": 9}]}
    scan = np.fromfile(real / "kitti/training/velodyne/000000.bin", "f4").reshape(-1, 4)
    # The lowest beams pass under the camera's view.
    scan = scan[scan[:, 2] > -0.27 * np.hypot(scan[:, 0], scan[:, 1])]
    return scan, _first_record(real / "kitti/mmdet3d/kitti_infos_train.pkl")


def _kitti_instances(record: Record, cloud: Array, random: np.random.Generator) -> list[Record]:
    """Returns a few boxes in the camera's axes, and a DontCare region."""
    labels = [2, *random.choice(len(_KITTI_SHARES), random.integers(9), p=_KITTI_SHARES).tolist()]
    boxes = _boxes_on(cloud, [list(_KITTI_SIZES.values())[label] for label in labels], random)
    to_camera = np.array(record["images"]["CAM2"]["lidar2cam"])
    places = boxes[:, :3] @ to_camera[:3, :3].T + to_camera[:3, 3]
    rows = np.column_stack([places, boxes[:, [3, 5, 4]], -boxes[:, 6] - np.pi / 2]).round(2).tolist()
    dont_care = [-1000.0, -1000.0, -1000.0, -1.0, -1.0, -1.0, -10.0]
    return [
        copy.deepcopy(record["instances"][0]) | {"bbox_label": label, "bbox_label_3d": label, "bbox_3d": row}
        for label, row in zip([*labels, -1], [*rows, dont_care], strict=True)
    ]


def write_kitti(
    root: Path, real: Path | None, *, frames: int, objects: int, thinning: int = 1, visits: int = 1
) -> Path:
    """Writes a set of reduced clouds with ground planes, as write_nuscenes does. Frame 3 has no boxes."""
    random = np.random.default_rng(0)
    scan, real_record = _kitti_frame(real)
    database, records = _Database(root, "kitti", _KITTI_SIZES, thinning), []
    for frame in range(frames):
        cloud = _varied(scan, random.uniform(-np.pi, np.pi), random)
        cloud = cloud[np.abs(np.arctan2(cloud[:, 1], cloud[:, 0])) < _KITTI_HALF_VIEW]
        _write_points(root / f"training/velodyne_reduced/{frame:06}.bin", cloud[::thinning])
        record = copy.deepcopy(real_record)
        record["lidar_points"]["lidar_path"] = f"{frame:06}.bin"
        record["plane"] = random.normal((0, -1, 0, 1.65), (0.01, 1e-4, 0.01, 0.05)).tolist()
        instances = [] if frame % 40 == 3 else _kitti_instances(record, cloud, random)
        records.append(record | {"sample_idx": frame, "instances": instances})
        database.fill_to(objects * (frame + 1) // frames, frame, cloud, random)
    database.write_index()
    _write_infos(root, "kitti", list(_KITTI_SIZES), records, visits)
    return root
