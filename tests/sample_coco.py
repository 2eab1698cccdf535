"""Writes small COCO files and their images."""

import json

import numpy as np
from PIL import Image


def noise(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8))


def write_coco(folder, images, annotations=(), categories=({"id": 1, "name": "thing"},)):
    path = folder / "coco.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def draw_coco(folder, count):
    """Small PNGs, every third a portrait, with ids from 100 and one box each."""
    images, annotations = [], []
    for i in range(count):
        width, height = (20, 30 + i % 4) if i % 3 == 0 else (30 + i % 5, 20)
        noise(width, height, i).save(folder / f"{i}.png")
        images.append({"id": 100 + i, "file_name": f"{i}.png", "width": width, "height": height})
        annotations.append({"id": i, "image_id": 100 + i, "category_id": 1, "bbox": [1, 2, 3 + i % 9, 4]})
    return write_coco(folder, images, annotations)
