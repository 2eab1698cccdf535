"""Writes the inputs of benchmarks/digests.py into a folder, from the sets that the tests draw."""

import shutil
import sys
from pathlib import Path

from sample_photos import settle
from sample_scenes import write_scenes
from sample_sets import SETS
from sample_videos import write_moving_boxes
from yolo_photos import write_yolo_photos


def write_inputs(root):
    shutil.copytree(SETS / "coco", root / "coco")
    shutil.copytree(SETS / "semantic/ade20k", root / "ade20k")
    for task in ("detect", "segment", "pose", "obb"):
        write_yolo_photos(root / task, task)
    for at, path in enumerate(sorted((SETS / "coco/train2017").iterdir())):
        (root / f"classes/{at % 3}").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, root / f"classes/{at % 3}/{path.name}")
    (root / "videos").mkdir()
    write_moving_boxes(root / "videos")
    write_scenes(root / "scenes")
    settle()


if __name__ == "__main__":
    write_inputs(Path(sys.argv[1]))
