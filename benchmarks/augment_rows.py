"""The recipes beside their trainers' own loaders."""

import math
import statistics
from pathlib import Path

from harness import Row, framework_python, in_fresh_process, lead_row, require_equal
from trainer_loaders import time_loader

_ROUNDS = 3
# The environment, the trainer, its variants by name, and the target.
_JOBS = {
    "Ultralytics, detection": ("libraries", "ultralytics", {"its loader": "detect"}, 4),
    "Ultralytics, segmentation": ("libraries", "ultralytics", {"its loader": "segment"}, 6),
    "YOLOX": ("mmdet", "mmdet", {"its loader": "YOLOX"}, 10),
    "RTMDet": ("mmdet", "mmdet", {"its loader": "RTMDet"}, 10),
    "RT-DETR": ("libraries", "rt_detr", {"its loader": ""}, 8),
    "timm with RandAugment": ("libraries", "timm", {"its loader": "float32", "left as uint8": "uint8"}, 3),
}


def _row(title: str, root: str) -> Row:
    environment, trainer, variants, target = _JOBS[title]
    python, first = framework_python(environment), next(iter(variants))
    rounds = [
        {
            name: in_fresh_process(time_loader, trainer, variant, root, name == "ours", python=python)
            for name, variant in {"ours": variants[first], **variants}.items()
        }
        for _ in range(_ROUNDS)
    ]

    def median(name: str, figure: str) -> float:
        return float(statistics.median(each[name][figure] for each in rounds))

    # Their random numbers differ. The tests compare them sample by sample, under the same parameters.
    for figure in ("level", "boxes"):
        ours, theirs = median("ours", figure), median(first, figure)
        is_alike = math.isclose(ours, theirs, rel_tol=0.15, abs_tol=0.1)
        require_equal(f"{title}: the mean {figure}, {ours:.2f} and {theirs:.2f},", is_alike, True)
    row = lead_row(title, median("ours", "rate"), {name: median(name, "rate") for name in variants}, target)
    row.ours += f" ({median('ours', 'cpu'):.1f} ms)"
    row.peers += f" ({min(median(name, 'cpu') for name in variants):.1f} ms)"
    return row


def measure(root: Path) -> list[Row]:
    return [_row(title, str(root)) for title in _JOBS]
