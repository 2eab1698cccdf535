"""The two jobs that every loader does, and what their versions have in common.

Detection: decode, shortest edge to 800, flip, pad into batches of one orientation; with boxes.
ImageNet: decode, random resized crop to 224, flip, normalise to float32.
"""

import itertools
import math
import os
import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness import tree_cpu_seconds
from onecopy import vision

SIZE, MAX_SIZE, CROP_SIZE = 800, 1333, 224
BATCH_SIZES = {"detection": 16, "imagenet": 32}
MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
_NORMALISED = ((np.arange(256)[:, None, None] - MEAN) / STD).astype(np.float32)


@dataclass
class Work:
    """What to make of one photo."""

    path: str
    crop: tuple[int, int, int, int]  # left, top, width, height
    size: tuple[int, int]  # width, height
    flip: bool
    boxes: Any


class Job:
    """With `is_check` nothing is left to chance, so that the loaders' outputs can be compared."""

    def __init__(self, name: str, annotations: str, folder: str, is_check: bool) -> None:
        cv2.setNumThreads(0)
        self.name, self.annotations, self.folder, self.is_check = name, annotations, folder, is_check
        self.is_detection, self.batch_size = name == "detection", BATCH_SIZES[name]
        self.flip_chance = 1.0 if is_check else 0.5
        self.scale, self.ratio = ((1.0, 1.0), (4 / 3, 4 / 3)) if is_check else ((0.08, 1.0), (3 / 4, 4 / 3))
        self.records = list(vision.Detection(annotations, folder))
        if is_check:
            self.records = [each for each in self.records if (each["width"], each["height"]) == (640, 480)]
            del self.records[self.batch_size :]
        else:
            random.Random(0).shuffle(self.records)
            # One orientation in a batch, so that nobody pads more than the pipeline does.
            self.records.sort(key=lambda each: self.is_detection and each["width"] > each["height"])
        self.paths = [os.path.join(folder, record["file_name"]) for record in self.records]

    def batches(self) -> list[list[int]]:
        rows = list(range(len(self.records)))
        return [rows[start : start + self.batch_size] for start in rows[:: self.batch_size]]

    def _drawn_crop(self, width: int, height: int) -> tuple[int, int, int, int]:
        for _ in range(10):
            area = width * height * random.uniform(*self.scale)
            aspect = math.exp(random.uniform(*map(math.log, self.ratio)))
            w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if w <= width and h <= height:
                return random.randint(0, width - w), random.randint(0, height - h), w, h
        return 0, 0, width, height

    def work(self, row: int) -> Work:
        record, flip = self.records[row], random.random() < self.flip_chance
        sides = record["width"], record["height"]
        if not self.is_detection:
            return Work(self.paths[row], self._drawn_crop(*sides), (CROP_SIZE, CROP_SIZE), flip, row)
        scale = min(SIZE / min(sides), MAX_SIZE / max(sides))
        width, height = (int(side * scale + 0.5) for side in sides)
        boxes = np.array([a["bbox"] for a in record["annotations"] if not a["iscrowd"]]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        boxes *= [width / sides[0], height / sides[1]] * 2
        if flip:
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        return Work(self.paths[row], (0, 0, *sides), (width, height), flip, boxes.astype(np.float32))


def normalised(pixels: Any, out: Any = None) -> Any:
    """By a table, which is the quickest way that NumPy, OpenCV or torch has."""
    return cv2.LUT(pixels, _NORMALISED, out)


def by_opencv(work: Work) -> Any:
    decoded: Any = cv2.imread(work.path, cv2.IMREAD_COLOR_RGB)
    left, top, width, height = work.crop
    pixels = cv2.resize(decoded[top : top + height, left : left + width], work.size)
    return cv2.flip(pixels, 1) if work.flip else pixels


def measured(job: Job, epoch: Callable[[], Iterable[tuple[Any, Any]]], output: str) -> dict[str, Any]:
    """`epoch()` gives batches of images (N, H, W, 3) and boxes. A check saves the first of them."""
    if job.is_check:
        images, boxes = next(iter(epoch()))
        np.savez(output, images=np.asarray(images), boxes=np.concatenate(boxes) if job.is_detection else [])
        return {}
    return time_epochs(epoch, len(job.records))


def time_epochs(epoch: Callable[[], Iterable[Any]], images: int) -> dict[str, Any]:
    """Whole epochs for three seconds or more, after some batches to warm up."""
    for _ in itertools.islice(epoch(), 8):
        pass
    started, cpu_started, done = time.perf_counter(), tree_cpu_seconds(), 0
    while (seconds := time.perf_counter() - started) < 3:
        for _ in epoch():
            pass
        done += images
    return {"rate": done / seconds, "cpu": 1000 * (tree_cpu_seconds() - cpu_started) / done}
