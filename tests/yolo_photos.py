"""Rewrites the sample COCO set as a YOLO set, for any of Ultralytics' tasks."""

import json
import shutil

import cv2
import numpy as np
import yaml

from sample_sets import SETS

DESCRIPTION = {"train": "images", "val": "images", "names": {label: str(label) for label in range(91)}}
POSE = {"kpt_shape": [3, 3], "flip_idx": [0, 2, 1]}


def _row(annotation, task, size):
    ring = np.reshape(annotation["segmentation"][0], (-1, 2))
    if task == "segment":
        return (ring / size).ravel()
    if task == "obb":
        corners = cv2.boxPoints(cv2.minAreaRect(ring.astype(np.float32))) / size
        return corners.ravel() if corners.min() >= 0 and corners.max() <= 1 else None
    left, top, width, height = annotation["bbox"]
    box = np.array([left + width / 2, top + height / 2, width, height]) / np.tile(size, 2)
    points = np.column_stack([ring[:3] / size, [2, 1, annotation["id"] % 3]])
    return np.concatenate([box, points.ravel()]) if task == "pose" else box


def write_yolo_photos(root, task):
    """Gives the content of its data.yaml."""
    coco = json.loads((SETS / "coco/annotations/instances_train2017.json").read_text())
    for name in ("images", "labels"):
        (root / name).mkdir(parents=True)
    rows = {image["id"]: [] for image in coco["images"]}
    sizes = {image["id"]: np.array([image["width"], image["height"]]) for image in coco["images"]}
    for each in coco["annotations"]:
        if not each["iscrowd"] and (row := _row(each, task, sizes[each["image_id"]])) is not None:
            rows[each["image_id"]].append(
                f"{each['category_id']} {' '.join(f'{value:.6f}' for value in row)}\n"
            )
    for image in coco["images"]:
        shutil.copyfile(SETS / "coco/train2017" / image["file_name"], root / f"images/{image['id']:08}.jpg")
        (root / f"labels/{image['id']:08}.txt").write_text("".join(rows[image["id"]]))
    description = DESCRIPTION | (POSE if task == "pose" else {})
    (root / "data.yaml").write_text(yaml.safe_dump(description))
    return description
