"""Measures mmdetection3d's unedited loaders: plain, and under `onecopy run --fast`.

Usage: lidar_rows.py [--frames FOLDER] [--only WORD]
"""

import argparse
import hashlib
import itertools
import math
import os
import secrets
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness import Row, in_fresh_process, print_table, python_of, require_equal, tree_cpu_seconds
from lidar_scenes import write_kitti, write_nuscenes


class Job(NamedTuple):
    config: str  # as in lidar_loaders.CONFIGS
    split: str
    samples: int  # that are timed. They lie within one epoch, since a real epoch's start counts for nothing
    target: int


_JOBS = {
    "CenterPoint, nuScenes, training": Job("CenterPoint", "train", 120, 12),
    "CenterPoint, nuScenes, validation": Job("CenterPoint", "val", 200, 4),
    "PointPillars, KITTI, training": Job("PointPillars", "train", 480, 8),
    "PointPillars, KITTI, validation": Job("PointPillars", "val", 1000, 4),
}
_WARM_UP = 36  # samples
_KEY_FRAME_POINTS = 10_000  # the first of a validation sample, on which the choice of sweeps has no effect
_MOST_OF_PYTHON = 0.2  # ms a sample


def _python_seconds() -> float:
    """Returns the CPU time of this process's Python threads."""
    clocks = [time.pthread_getcpuclockid(thread.ident) for thread in threading.enumerate() if thread.ident]
    return sum(map(time.clock_gettime, clocks))


def _seconds_of_others_when_idle() -> float:
    """Returns the CPU time of all but this thread, once the loader has read as far ahead as it will."""
    before = -1.0
    while (now := tree_cpu_seconds() - time.thread_time()) - before > 0.002:
        before = now
        time.sleep(0.2)
    return now


def _describe(batches: Iterator[Any], batch_size: int, split: str) -> dict[str, Any]:
    """Reads the first samples. Their `exact` figures must be equal with `--fast`, and their `means` close."""
    exact, counts = [], []
    for batch in itertools.islice(batches, _WARM_UP // batch_size):
        for points, data in zip(batch["inputs"]["points"], batch["data_samples"], strict=True):
            counts.append((len(points), len(data.gt_instances_3d)))
            exact.append([sorted(data.all_keys()), str(points.dtype), points.shape[1]])
            if split == "val":
                sums = points[:_KEY_FRAME_POINTS].double().sum(0).tolist()
                exact.append([data.lidar_path, sums, data.eval_ann_info["gt_bboxes_3d"].tensor.tolist()])
    digest = hashlib.md5(repr(exact).encode()).hexdigest()
    return {"exact": digest, "means": [statistics.mean(each) for each in zip(*counts, strict=True)]}


def _time_job(job: Job, root: Path) -> dict[str, Any]:
    from lidar_loaders import build_loader, stock_settings

    loader = build_loader(stock_settings(job.config, job.split, root))
    loader.dataset[0]  # numba compiles now, and the workers inherit its code
    batches = iter(loader)
    figures = _describe(batches, loader.batch_size, job.split)
    others = _seconds_of_others_when_idle()
    own, python = time.thread_time(), _python_seconds()
    for _ in range(job.samples // loader.batch_size):
        next(batches)
    own, python = time.thread_time() - own, _python_seconds() - python
    others = _seconds_of_others_when_idle() - others
    return figures | {"cpu": 1000 * (own + others) / job.samples, "python": 1000 * python / job.samples}


def time_jobs(titles: list[str], root: str) -> dict[str, Any]:
    """Times each loader. Whether `--fast` is on is up to the environment."""
    return {title: _time_job(_JOBS[title], Path(root)) for title in titles}


def _rows(title: str, ours: dict[str, Any], plain: dict[str, Any]) -> list[Row]:
    require_equal(f"{title}: the samples", ours["exact"], plain["exact"])
    for pair in zip(ours["means"], plain["means"], strict=True):
        require_equal(f"{title}: the mean counts, {pair},", math.isclose(*pair, rel_tol=0.1), True)
    lead, target, python = plain["cpu"] / ours["cpu"], _JOBS[title].target, ours["python"]
    figures = f"{ours['cpu']:.2f} ms", f"plain {plain['cpu']:.2f} ms", f"{lead:.1f}x", f"{target}x"
    threads = f"{python:.3f} ms", f"plain {plain['python']:.3f} ms", "", f"{_MOST_OF_PYTHON} ms"
    return [
        Row(f"{title}: CPU time a sample", *figures, lead >= target),
        Row("the same: the trainer's Python threads", *threads, python <= _MOST_OF_PYTHON),
    ]


def measure(frames: Path | None, root: Path, only: str = "") -> list[Row]:
    titles = [title for title in _JOBS if only in title]
    if any("nuScenes" in title for title in titles) and not (root / "nuscenes").exists():
        write_nuscenes(root / "nuscenes", frames, frames=60, objects=6000, visits=5)
    if any("KITTI" in title for title in titles) and not (root / "kitti").exists():
        write_kitti(root / "kitti", frames, frames=400, objects=6000, visits=3)
    os.sync()
    python, variables = python_of("mmdet", None)
    variables |= {"OMP_NUM_THREADS": "1", "ONECOPY_CACHE": f"{root}/cache"}
    fast = {
        "ONECOPY_RUN": f"{os.getpid()}-{secrets.token_hex(4)}",
        "ONECOPY_FAST": "1",
    }  # as the command does
    ours, plain = (
        in_fresh_process(time_jobs, titles, str(root), python=python, environment=variables | more)
        for more in (fast, {})
    )
    return [row for title in titles for row in _rows(title, ours[title], plain[title])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, help="a folder with the real frames that the README lists")
    parser.add_argument("--only", default="", help="a word of the rows' names, such as KITTI or training")
    parser.add_argument(
        "--keep", type=os.path.abspath, help="a folder in which the scenes stay for later runs"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table(measure(arguments.frames, Path(arguments.keep or folder), arguments.only))
