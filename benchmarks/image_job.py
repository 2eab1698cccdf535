"""The detection job as people write it for a DataLoader: decode, shortest edge to 800, flip, pad."""

import os
import random
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision import io
from torchvision.transforms.v2 import functional

from onecopy import vision

SIZE, MAX_SIZE, BATCH_SIZE = 800, 1333, 16


def _opencv(path: str, size: tuple[int, int], flip: bool) -> torch.Tensor:
    decoded: Any = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    pixels = cv2.resize(decoded, size)
    return torch.from_numpy(cv2.flip(pixels, 1) if flip else pixels).permute(2, 0, 1)


def _torchvision(path: str, size: tuple[int, int], flip: bool) -> torch.Tensor:
    pixels: torch.Tensor = functional.resize(io.decode_image(path, io.ImageReadMode.RGB), size[::-1])
    return pixels.flip(-1) if flip else pixels


def _pillow(path: str, size: tuple[int, int], flip: bool) -> torch.Tensor:
    image = Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR)
    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


LIBRARIES: dict[str, Callable[[str, tuple[int, int], bool], torch.Tensor]] = {
    "OpenCV": _opencv,
    "torchvision": _torchvision,
    "Pillow": _pillow,
}


class Photos(torch.utils.data.Dataset[Any]):
    def __init__(self, annotations: str, folder: str, library: str, flip_chance: float = 0.5) -> None:
        cv2.setNumThreads(0)
        self.records = list(vision.Detection(annotations, folder))
        self.folder, self.load, self.flip_chance = folder, LIBRARIES[library], flip_chance

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        record = self.records[index]
        sides = record["width"], record["height"]
        scale = min(SIZE / min(sides), MAX_SIZE / max(sides))
        width, height = (int(side * scale + 0.5) for side in sides)
        flip = random.random() < self.flip_chance
        boxes = np.array([a["bbox"] for a in record["annotations"] if not a["iscrowd"]]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        boxes *= [width / sides[0], height / sides[1]] * 2
        if flip:
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        pixels = self.load(os.path.join(self.folder, record["file_name"]), (width, height), flip)
        return pixels, torch.from_numpy(boxes).float()

    def grouped_batches(self) -> list[list[int]]:
        """Shuffled, with one orientation in a batch, so that no more is padded than in the pipeline."""
        order = random.Random(0).sample(range(len(self)), len(self))
        order.sort(key=lambda index: self.records[index]["width"] > self.records[index]["height"])
        return [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]


def pad(samples: list[tuple[torch.Tensor, torch.Tensor]]) -> tuple[torch.Tensor, list[torch.Tensor]]:
    height, width = (max(pixels.shape[axis] for pixels, _ in samples) for axis in (1, 2))
    images = torch.zeros((len(samples), 3, height, width), dtype=torch.uint8)
    for padded, (pixels, _) in zip(images, samples, strict=True):
        padded[:, : pixels.shape[1], : pixels.shape[2]] = pixels
    return images, [boxes for _, boxes in samples]
