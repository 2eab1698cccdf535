"""Draws a small detection data set, in COCO format: OUT/annotations.json and OUT/images/."""

import argparse
import json
import math
import random
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

SHAPES = ["ellipse", "rectangle", "triangle"]


def outline(shape: str, box: list[int]) -> list[float]:
    """As x0, y0, x1, y1 and so on."""
    x, y, width, height = box
    turns = [step * math.tau / 48 for step in range(48)]
    corners: dict[str, list[tuple[float, float]]] = {
        "ellipse": [(0.5 + math.cos(turn) / 2, 0.5 + math.sin(turn) / 2) for turn in turns],
        "rectangle": [(0, 0), (1, 0), (1, 1), (0, 1)],
        "triangle": [(0, 1), (0.5, 0), (1, 1)],
    }
    return [round(at, 2) for across, down in corners[shape] for at in (x + across * width, y + down * height)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=400)
    options = parser.parse_args()
    (options.out / "images").mkdir(parents=True, exist_ok=True)

    rng = random.Random(0)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id in range(1, options.count + 1):
        width, height = rng.choice([(640, 480), (640, 427), (480, 640)])
        image = Image.new("RGB", (width, height), tuple(rng.randrange(100) for _ in "rgb"))
        for _ in range(rng.randint(1, 4)):
            sides = [rng.randint(60, 220), rng.randint(60, 220)]
            box = [rng.randrange(width - sides[0]), rng.randrange(height - sides[1]), *sides]
            kind = rng.randrange(len(SHAPES))
            polygon = outline(SHAPES[kind], box)
            ImageDraw.Draw(image).polygon(polygon, fill=tuple(rng.randrange(110, 256) for _ in "rgb"))
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": kind + 1}
            annotations.append({**ids, "bbox": box, "area": math.prod(sides), "segmentation": [polygon]})
        image.save(options.out / "images" / f"{image_id}.jpg", quality=90)
        images.append({"id": image_id, "file_name": f"{image_id}.jpg", "width": width, "height": height})

    categories = [{"id": kind + 1, "name": name} for kind, name in enumerate(SHAPES)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (options.out / "annotations.json").write_text(json.dumps(coco))


if __name__ == "__main__":
    main()
