"""Writes stores and batches on one system, and checks them on another. Usage: exchange.py write|check
FOLDER"""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import onecopy
from onecopy import vision

RECIPES = ["mask_rcnn", "yolov3", "yolox", "rtmdet", "ultralytics", "detr", "rt_detr", "rf_detr"]
ROWS = [
    {"name": "çà 猫\r\n\x1a", "large": 2**40, "huge": -(2**70), "small": 5e-324, "box": [0.1, 2.25]},
    {"array": np.arange(6, dtype=np.int64).reshape(2, 3), "bytes": bytes(range(256)), "pair": (1, None)},
]


def digest_of(pipeline):
    digest = hashlib.sha256()
    for _ in range(2):
        for batch in pipeline:
            for part in (batch.images, batch.matrices, *batch.boxes, *batch.labels, *(batch.masks or ())):
                digest.update(np.ascontiguousarray(part).tobytes())
    return digest.hexdigest()


def digests(folder):
    options = {"batch_size": 4, "seed": 5, "output": "numpy"}
    boxes = vision.Detection(folder / "annotations.json", folder / "images")
    found = {name: digest_of(getattr(vision.recipes, name)(boxes, **options)) for name in RECIPES}
    found["pixel cache"] = digest_of(vision.recipes.yolov3(boxes, cache_pixels=True, **options))
    turns = [vision.RandomAffine(degrees=30, shear=5), vision.RandomFlip()]
    found["turns"] = digest_of(vision.Pipeline(boxes, turns, **options))
    for name in ("imagenet", "timm"):
        batches = getattr(vision.recipes, name)(vision.ImageFolder(folder / "classes"), **options)
        found[name] = hashlib.sha256(b"".join(batch.images.tobytes() for batch in batches)).hexdigest()
    return found


def write(folder):
    drawing = Path(__file__).parents[2] / "examples" / "draw_shapes.py"
    subprocess.run([sys.executable, drawing, folder, "--count", "16"], check=True)
    noise = np.random.default_rng(0)
    for number, ending in enumerate(["jpg", "png", "webp", "jpg"] * 4):
        path = folder / "classes" / "ab"[number % 2] / f"{number}.{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise.integers(0, 256, (300, 260 + number, 3), dtype=np.uint8)).save(path)
    onecopy.SharedList(ROWS).save(folder / "rows.onecopy")
    (folder / "digests.json").write_text(json.dumps(digests(folder)))


def check(folder):
    assert repr(list(onecopy.SharedList.open(folder / "rows.onecopy"))) == repr(ROWS)
    onecopy.SharedList(ROWS).save(folder / "again.onecopy")
    assert (folder / "again.onecopy").read_bytes() == (folder / "rows.onecopy").read_bytes()
    theirs, ours = json.loads((folder / "digests.json").read_text()), digests(folder)
    assert ours == theirs, f"these differ: {[name for name in theirs if ours[name] != theirs[name]]}"
    return len(ours)


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        print(f"The store and the batches of {check(Path(sys.argv[2]))} pipelines are the same bytes here.")
