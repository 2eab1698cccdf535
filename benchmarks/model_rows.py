"""Trains real models with random weights on a GPU, and prints each mode's speed as a share of the ceiling.

It needs torchvision, and Ultralytics for YOLO. With `--device cpu` it rehearses, at a tiny size.
"""

import argparse
import importlib.util
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import print_table
from photo_sets import draw_photos, repeat_photos, write_sets
from training_program import Settings
from training_turns import CACHED, FAST, MODES, share_rows, take_turns


class Job(NamedTuple):
    model: str
    batch_size: int
    cores: int
    targets: dict[str, float]  # shares of the ceiling on an H100, by mode

    @property
    def is_yolo(self) -> bool:
        return self.model.startswith("yolo")


class Scale(NamedTuple):
    files: int
    divisor: int  # of the batch sizes
    sides: tuple[int, int]  # of a mosaic and of a crop
    seconds: float  # of each timed stretch
    turns: int


_JOBS = [
    Job("yolo11n", 64, 16, {FAST: 0.96}),
    Job("yolo11n", 16, 8, {FAST: 0.96}),
    Job("yolo11n", 64, 4, {CACHED: 0.95}),
    Job("resnet50", 256, 16, {FAST: 0.93}),
    Job("resnet50", 256, 4, {CACHED: 0.93}),
    Job("resnet18", 256, 16, {CACHED: 0.85}),
]
_SCALES = {"cuda": Scale(4096, 1, (640, 224), 2.0, 3), "cpu": Scale(64, 16, (64, 32), 0.0, 1)}


def _measure(job: Job, root: Path, device: str) -> None:
    scale, cores = _SCALES[device], sorted(os.sched_getaffinity(0))[: job.cores]
    settings = Settings(
        trainer=job.model,
        loader="mosaics" if job.is_yolo else "crops",
        root=str(root),
        batch_size=max(job.batch_size // scale.divisor, 2),
        size=scale.sides[0] if job.is_yolo else scale.sides[1],
        cores=cores,
        device=device,
        skipped=scale.files,
        seconds=scale.seconds,
    )
    results = take_turns(None, MODES, settings, scale.turns)
    targets = job.targets if device == "cuda" and len(cores) == job.cores else {}
    print_table(
        share_rows(f"{job.model}, batch {settings.batch_size} on {len(cores)} cores", results, targets)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=_SCALES, default="cuda")
    parser.add_argument(
        "--photos", type=os.path.abspath, nargs=2, metavar=("JSON", "FOLDER"), help="in place of drawn ones"
    )
    parser.add_argument(
        "--jobs", type=int, nargs="+", choices=range(1, len(_JOBS) + 1), help="their numbers; by default all"
    )
    options = parser.parse_args()
    jobs = [_JOBS[number - 1] for number in options.jobs] if options.jobs else _JOBS
    lacking = set()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        annotations, folder = options.photos or (draw_photos(scratch / "drawn"), f"{scratch}/drawn")
        repeated = repeat_photos(Path(annotations), scratch / "photos.json", _SCALES[options.device].files)
        write_sets(repeated, folder, scratch / "sets")
        for job in jobs:
            if importlib.util.find_spec(library := "ultralytics" if job.is_yolo else "torchvision"):
                _measure(job, scratch / "sets", options.device)
            else:
                lacking.add(library)
    if lacking:
        raise SystemExit(
            f"Some models were not trained. Install {' and '.join(sorted(lacking))} beside torch."
        )


if __name__ == "__main__":
    main()
