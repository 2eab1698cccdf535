"""The frameworks' unmodified loaders: plain, under `onecopy run --fast`, and with a warm pixel cache."""

import math
import os
import secrets
from pathlib import Path
from typing import Any

from cache_rows import empty_the_pixel_cache, median
from harness import Row, framework_python, in_fresh_process, require_equal
from photo_sets import write_label_maps
from trainer_loaders import time_unmodified

# The environment, the trainer and its variant, and the targets without and with the cache.
_JOBS = {
    "detectron2 Mask R-CNN": ("detectron2", "detectron2", "", 7, 12),
    "mmdetection Faster R-CNN": ("mmdet", "mmdet", "Faster R-CNN", 3.5, 8),
    "mmdetection Mask R-CNN": ("mmdet", "mmdet", "Mask R-CNN", 6, 10),
    "mmdetection YOLOv3": ("mmdet", "mmdet", "YOLOv3", 8, 16),
    "mmdetection YOLOX": ("mmdet", "mmdet", "YOLOX", 8, 16),
    "mmdetection RTMDet": ("mmdet", "mmdet", "RTMDet", 8, 16),
    "mmsegmentation PSPNet": ("mmdet", "mmseg", "", 3.5, 8),
    "Ultralytics detection": ("libraries", "ultralytics", "detect", 3.5, 8),
    "Ultralytics segmentation": ("libraries", "ultralytics", "segment", 5, 10),
    "torchvision's ImageNet recipe": ("libraries", "imagenet", "", 2.5, 8),
}
_ROUNDS = 2
_MOST_OF_OWN_THREAD = 0.5  # ms a sample


def _rows(title: str, root: Path) -> list[Row]:
    environment, trainer, variant, *targets = _JOBS[title]
    fast = {
        "ONECOPY_RUN": f"{os.getpid()}-{secrets.token_hex(4)}",
        "ONECOPY_FAST": "1",
    }  # as the command sets them
    modes = {"plain": {}, "--fast": fast, "warm": {**fast, "ONECOPY_CACHE_PIXELS": "auto"}}
    epoch = len(os.listdir(root / "classes/all"))

    def run(mode: str) -> dict[str, Any]:
        arguments = trainer, variant, str(root), epoch if mode == "warm" else 0
        return in_fresh_process(
            time_unmodified, *arguments, python=framework_python(environment), environment=modes[mode]
        )

    runs = [{mode: run(mode) for mode in modes} for _ in range(_ROUNDS)]
    rows, plain = [], median(runs, "plain")
    for mode, target in zip(("--fast", "warm"), targets, strict=True):
        for figure in ("level", "boxes"):
            pair = median(runs, mode, figure), median(runs, "plain", figure)
            require_equal(
                f"{title}: the mean {figure}, {pair},", math.isclose(*pair, rel_tol=0.15, abs_tol=0.1), True
            )
        rate, own = median(runs, mode), median(runs, mode, "own thread")
        ours = f"{rate:,.0f} ({median(runs, mode, 'cpu'):.2f} ms; the trainer's thread {own:.2f})"
        is_met = rate / plain >= target and own < _MOST_OF_OWN_THREAD
        rows.append(
            Row(f"{title}, {mode}", ours, f"plain {plain:,.0f}", f"{rate / plain:.1f}x", f"{target}x", is_met)
        )
    return rows


def measure(root: Path) -> list[Row]:
    write_label_maps(root)
    rows, environment = [], None
    for title, job in _JOBS.items():
        if job[0] != environment or job[1] != "mmdet":  # those share their pixels
            empty_the_pixel_cache()
        environment = job[0]
        rows += _rows(title, root)
    return rows
