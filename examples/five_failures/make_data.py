"""Writes made-up annotations with a quarter of the counts of COCO train, ImageNet VID and nuScenes."""

import json
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

_PHOTOS, _WIDTH, _HEIGHT = 16, 96, 64
_CATEGORIES = [{"id": 1, "name": "thing"}]


def _image(number: int) -> dict[str, Any]:
    return {"id": number, "file_name": f"{number % _PHOTOS}.jpg", "width": _WIDTH, "height": _HEIGHT}


def _box(number: int, image: int) -> dict[str, Any]:
    box = [number % 40, number % 20, 10 + number % 31, 10 + number % 17]
    return {
        "id": number,
        "image_id": image,
        "category_id": 1,
        "bbox": box,
        "area": box[2] * box[3],
        "iscrowd": 0,
    }


def _coco(chance: np.random.Generator) -> dict[str, Any]:
    images, boxes = 29_572, 215_000
    polygons = chance.uniform(0, _HEIGHT, (boxes, 56)).round(2).tolist()
    owners = chance.integers(0, images, boxes).tolist()
    return {
        "categories": _CATEGORIES,
        "images": [_image(number) for number in range(images)],
        "annotations": [{**_box(n, owners[n]), "segmentation": [polygons[n]]} for n in range(boxes)],
    }


def _videos() -> dict[str, Any]:
    videos, length = 965, 290
    frames = range(videos * length)
    return {
        "categories": _CATEGORIES,
        "videos": [{"id": video, "name": str(video)} for video in range(videos)],
        "images": [
            {**_image(n), "video_id": n // length, "frame_id": n % length, "is_vid_train_frame": n % 20 == 0}
            for n in frames
        ],
        "annotations": [
            {**_box(2 * n + k, n), "video_id": n // length, "instance_id": 2 * (n // length) + k}
            for n in frames
            for k in range(1 + n // length % 2)
        ],
    }


def _lidar_infos(chance: np.random.Generator, points: Path) -> dict[str, Any]:
    boxes = 34
    infos = [
        {
            "token": f"{number:032x}",
            "timestamp": number,
            "lidar_path": str(points),
            "sweeps": [{"data_path": str(points), "sensor2lidar_rotation": np.eye(3)} for _ in range(10)],
            "gt_boxes": chance.uniform(1, 9, (boxes, 7)),
            "gt_names": np.array(["car"] * boxes),
            "gt_velocity": chance.normal(size=(boxes, 2)),
            "num_lidar_pts": chance.integers(0, 9, boxes),
        }
        for number in range(7032)
    ]
    return {"infos": infos, "metadata": {"version": "v1.0-trainval"}}


def make_data(folder: Path, name: str) -> None:
    chance = np.random.default_rng(0)
    for number in range(_PHOTOS):
        pixels = chance.integers(0, 256, (_HEIGHT, _WIDTH, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg")
    if name == "infos.pkl":
        chance.uniform(-50, 50, (1000, 5)).astype(np.float32).tofile(folder / "points.bin")
        (folder / name).write_bytes(pickle.dumps(_lidar_infos(chance, folder / "points.bin"), 4))
    else:
        (folder / name).write_text(json.dumps(_videos() if name == "vid.json" else _coco(chance)))


if __name__ == "__main__":
    make_data(Path(sys.argv[1]), sys.argv[2])
