"""Writes a small nuScenes set, with sensor files, that the devkit can render and evaluate."""

import hashlib
import json

import numpy as np
from PIL import Image

from sample_coco import noise

VERSION = "v1.0-mini"
SCENES = ["scene-0103", "scene-0916"]  # the devkit's mini_val
SAMPLES = 3
CLASSES = ["vehicle.car", "human.pedestrian.adult", "movable_object.barrier"]
SENSORS = {"LIDAR_TOP": ("lidar", "pcd.bin"), "CAM_FRONT": ("camera", "jpg"), "RADAR_FRONT": ("radar", "pcd")}
RADAR_HEADER = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS " + " ".join("abcdefghijklmnopqr") + "\n"
    "SIZE 4 4 4 1 2 4 4 4 4 4 1 1 1 1 1 1 1 1\nTYPE F F F I I F F F F F I I I I I I I I\n"
    "COUNT" + " 1" * 18 + "\nWIDTH 4\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 4\nDATA binary\n"
)


def token(*key):
    return hashlib.md5(repr(key).encode()).hexdigest()


def linked(key, position, count):
    before, after = (token(*key, at) if 0 <= at < count else "" for at in (position - 1, position + 1))
    return {"token": token(*key, position), "prev": before, "next": after}


def write_sensor_file(path, modality, chance):
    path.parent.mkdir(parents=True, exist_ok=True)
    if modality == "camera":
        noise(160, 90).save(path)
    elif modality == "lidar":
        chance.uniform(-20, 20, (50, 5)).astype(np.float32).tofile(path)
    else:
        path.write_bytes(RADAR_HEADER.encode() + chance.integers(0, 64, 4 * 43 + 1, np.uint8).tobytes())


def add_sweeps(tables, root, scene, chance):
    for channel, (modality, ending) in SENSORS.items():
        is_camera = modality == "camera"
        tables["calibrated_sensor"].append({
            "token": token("calibration", scene, channel), "sensor_token": token(channel),
            "translation": [1.0, 0.0, 1.5],
            "rotation": [0.5, -0.5, 0.5, -0.5] if is_camera else [1.0, 0, 0, 0],
            "camera_intrinsic": [[120.0, 0, 80], [0, 120.0, 45], [0, 0, 1]] if is_camera else [],
        })  # fmt: skip
        for i in range(2 * SAMPLES - 1):
            name, own = f"sweeps/{channel}/{scene}-{i}.{ending}", linked((scene, channel), i, 2 * SAMPLES - 1)
            write_sensor_file(root / name, modality, chance)
            pose = {"rotation": [1.0, 0.0, 0.0, 0.0], "translation": [50 + i + chance.random(), 50.0, 0.0]}
            tables["ego_pose"].append({"token": own["token"], "timestamp": 250_000 * i, **pose})
            tables["sample_data"].append({
                **own, "sample_token": token(scene, (i + 1) // 2), "ego_pose_token": own["token"],
                "calibrated_sensor_token": token("calibration", scene, channel), "timestamp": 250_000 * i,
                "is_key_frame": i % 2 == 0, "height": 90 * is_camera, "width": 160 * is_camera,
                "filename": name,
            })  # fmt: skip


def add_boxes(tables, scene, chance):
    for k, name in enumerate(CLASSES):
        tables["instance"].append({
            "token": token("instance", scene, k), "category_token": token(name),
            "first_annotation_token": token("box", scene, k, 0),
        })  # fmt: skip
        tables["sample_annotation"] += ({
            **linked(("box", scene, k), i, SAMPLES), "sample_token": token(scene, i),
            "instance_token": token("instance", scene, k), "visibility_token": "1", "attribute_tokens": [],
            "translation": [62.0 + 3 * i, 47.0 + 3 * k, chance.random()], "size": [1.9, 4.6, 1.7],
            "rotation": [1.0, 0.0, 0.0, 0.0], "num_lidar_pts": 5, "num_radar_pts": 1,
        } for i in range(SAMPLES))  # fmt: skip


def add_point_labels(tables, root, chance):
    keys = [r["token"] for r in tables["sample_data"] if r["is_key_frame"] and "LIDAR" in r["filename"]]
    for task, ending in (("lidarseg", "bin"), ("panoptic", "npz")):
        (root / task / VERSION).mkdir(parents=True)
        tables[task] = [{"token": k, "filename": f"{task}/{VERSION}/{k}.{ending}"} for k in keys]
    for lidarseg, panoptic in zip(tables["lidarseg"], tables["panoptic"], strict=True):
        labels = chance.integers(0, len(CLASSES), 50, np.uint8)
        labels.tofile(root / lidarseg["filename"])
        np.savez(root / panoptic["filename"], data=labels.astype(np.uint16) * 1000)


def write_scenes(root, change=lambda tables: None):
    chance = np.random.default_rng(0)
    tables = {
        name: [] for name in ("instance", "calibrated_sensor", "ego_pose", "sample_data", "sample_annotation")
    }
    tables |= {
        "category": [{"token": token(name), "name": name, "index": 2 - i} for i, name in enumerate(CLASSES)],
        "attribute": [{"token": token("moving"), "name": "vehicle.moving"}],
        "visibility": [{"token": "1", "level": "v0-40"}],
        "sensor": [{"token": token(c), "channel": c, "modality": m} for c, (m, _) in SENSORS.items()],
        "log": [{"token": token("log"), "location": "boston-seaport"}],
        "map": [{"token": token("map"), "filename": "map.png", "log_tokens": [token("log")]}],
        "scene": [
            {"token": token(s), "name": s, "log_token": token("log"), "first_sample_token": token(s, 0)}
            for s in SCENES
        ],
        "sample": [
            {**linked((s,), i, SAMPLES), "timestamp": 500_000 * i, "scene_token": token(s)}
            for s in SCENES
            for i in range(SAMPLES)
        ],
    }
    for scene in SCENES:
        add_sweeps(tables, root, scene, chance)
        add_boxes(tables, scene, chance)
    add_point_labels(tables, root, chance)
    Image.new("L", (1200, 1200), 255).save(root / "map.png")
    change(tables)
    (root / VERSION).mkdir()
    for name, records in tables.items():
        (root / VERSION / f"{name}.json").write_text(json.dumps(records, indent=0))
    return VERSION, str(root), False
