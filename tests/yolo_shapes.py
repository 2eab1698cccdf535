"""Writes a small YOLO set of made-up images, and builds Ultralytics' datasets of it."""

import cv2
import numpy as np
from ultralytics.cfg import get_cfg
from ultralytics.data import build_yolo_dataset

from sample_photos import photo, settle

# With these, training moves and recolours nothing.
STILL = {"mosaic": 0, "scale": 0, "translate": 0, "hsv_h": 0, "hsv_s": 0, "hsv_v": 0, "fliplr": 0}
SIZES = (71, 95), (120, 83), (64, 64), (33, 41), (190, 54), (52, 170), (90, 61), (96, 72), (80, 131)
_EMPTY = 5


def _row(task, generator):
    centre, sides = generator.uniform(0.05, 0.95, 2), generator.uniform(0.02, 0.6, 2)
    if task == "segment":
        angles = np.sort(generator.uniform(0, 2 * np.pi, 7))
        rays = np.column_stack([np.cos(angles), np.sin(angles)]) * generator.uniform(0.3, 1, (7, 1))
        return np.clip(centre + rays * sides, 0, 1).ravel()
    if task == "obb":
        return cv2.boxPoints((centre * 0.4 + 0.3, sides * 0.7, generator.uniform(0, 180))).ravel()
    places = np.clip(centre + generator.uniform(-0.5, 0.5, (3, 2)) * sides, 0, 1)
    points = np.column_stack([places, generator.integers(3, size=3)]).ravel()
    return np.concatenate([centre, sides, points if task == "pose" else []])


def write_shapes(root, task):
    """Some of its boxes overhang their images, and one image has none."""
    generator = np.random.default_rng(0)
    for name in ("images", "labels"):
        (root / name).mkdir(parents=True)
    for at, size in enumerate(SIZES):
        photo(*size, at).save(root / f"images/{at}.png")
        rows = [_row(task, generator) for _ in range(0 if at == _EMPTY else 2 + at % 4)]
        lines = [f"{generator.integers(3)} {' '.join(f'{each:.6f}' for each in row)}\n" for row in rows]
        (root / f"labels/{at}.txt").write_text("".join(lines))
    settle()
    return root


def steps_of(compose):
    for step in compose.transforms:
        yield from steps_of(step) if type(step).__name__ == "Compose" else [step]


def step_of(dataset, name):
    return next(step for step in steps_of(dataset.transforms) if type(step).__name__ == name)


def dataset_of(root, task, mode="train", **settings):
    """Its Albumentations step is off, since no seed reaches that."""
    data = {"names": dict(enumerate("abc")), "nc": 3, "channels": 3}
    if task == "pose":
        data |= {"kpt_shape": [3, 3], "flip_idx": [0, 2, 1]}
    cfg = get_cfg(overrides={"task": task, "imgsz": 96, **settings})
    dataset = build_yolo_dataset(cfg, str(root / "images"), 3, data, mode, rect=cfg.rect)
    if mode == "train":
        step_of(dataset, "Albumentations").transform = None
    return dataset
