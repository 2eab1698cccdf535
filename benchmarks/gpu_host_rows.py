"""Measures what the CUDA backend costs the host. It needs no GPU, and leaves out the device's work.

Usage: gpu_host_rows.py [--photos JSON FOLDER] [--only WORD]
"""

import argparse
import itertools
import os
import secrets
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

import gpu_watch
from harness import Row, in_fresh_process, print_table, python_of, require_equal
from onecopy import vision
from photo_sets import write_repeated_sets
from training_program import Settings, loader_of, wait_until_ahead


class Job(NamedTuple):
    loader: str  # as in training_program.Settings
    batch_size: int
    size: int
    timed_batches: int  # in a turn
    target: float  # of the CPU backend's time


_JOBS = {
    "ImageNet": Job("crops", 256, 224, 4, 0.5),
    "Ultralytics' mosaic": Job("mosaics", 64, 640, 3, 0.25),
}
_PIPELINE, _FAST = "`Pipeline`", "`--fast`"
_FILES = 512
_TURNS = 5
_COMPARED_BATCHES, _COMPARED_BATCH_SIZE = 6, 2  # the stand-in's kernel is slow
_MOST_CALLS = 30


def _through_pipeline(job: Job, root: str, batch_size: int, on_gpu: bool) -> Iterator[torch.Tensor]:
    options: Any = {"batch_size": batch_size, "endless": True, "cache_pixels": True}
    if on_gpu:
        options |= {"device": "cuda", "render_on_device": True}
    if job.loader == "crops":
        batches = vision.recipes.imagenet(vision.ImageFolder(f"{root}/classes"), size=job.size, **options)
    else:
        dataset = vision.Detection(f"{root}/detect/data.yaml")
        batches = vision.recipes.ultralytics(dataset, imgsz=job.size, epochs=10_000, **options)
    return (batch.images for batch in batches)


def _through_fast(job: Job, root: str, batch_size: int, on_gpu: bool) -> Iterator[torch.Tensor]:
    os.environ["ONECOPY_GPU"] = "1" if on_gpu else ""
    cores = sorted(os.sched_getaffinity(0))
    loader = loader_of(
        Settings(trainer="", loader=job.loader, root=root, batch_size=batch_size, size=job.size, cores=cores)
    )
    torch.manual_seed(0)
    return (batch[0 if job.loader == "crops" else "img"] for batch in loader)


def _cpu_seconds(batches: Iterator[torch.Tensor], count: int) -> float:
    """Returns the CPU time of all threads for `count` batches. The loader is ahead before and after."""
    started = time.process_time()
    for _ in range(count):
        next(batches)
    polling_started = time.thread_time()
    wait_until_ahead()
    return time.process_time() - started - (time.thread_time() - polling_started)


def time_both(title: str, way: str, root: str) -> dict[str, Any]:
    """Returns each turn's milliseconds an image on both backends, and the most calls to CUDA for a batch."""
    job, start = _JOBS[title], _through_fast if way == _FAST else _through_pipeline
    stand_in = gpu_watch.install_stand_in()

    # The backend checks itself meanwhile, which it could not once the work is left out.
    theirs, ours = (
        [
            each.cpu()
            for each in itertools.islice(start(job, root, _COMPARED_BATCH_SIZE, on), _COMPARED_BATCHES)
        ]
        for on in (False, True)
    )
    require_equal("the backends' images", list(map(torch.equal, ours, theirs)), [True] * _COMPARED_BATCHES)
    wait_until_ahead()
    gpu_watch.checked_counts()
    stand_in.set("skips_work", 1)

    sides = {}
    for on_gpu in (False, True):
        sides[on_gpu] = start(job, root, job.batch_size, on_gpu)
        _cpu_seconds(sides[on_gpu], _FILES // job.batch_size + 2)  # fills the pixel cache and the pools
    os.sync()
    turns: dict[str, list[float]] = {"cpu": [], "gpu": [], "calls": []}
    before = gpu_watch.checked_counts()
    for _ in range(_TURNS):
        for name, on_gpu in (("cpu", False), ("gpu", True)):
            stand_in.set("calls", 0)
            seconds = _cpu_seconds(sides[on_gpu], job.timed_batches)
            turns[name].append(1000 * seconds / (job.timed_batches * job.batch_size))
        turns["calls"].append(stand_in.get("calls") / job.timed_batches)
    made = gpu_watch.checked_counts()["batches"] - before["batches"]
    require_equal("the batches that were timed and that the GPU made", _TURNS * job.timed_batches, made)
    return turns


def _rows(title: str, way: str, root: Path) -> list[Row]:
    job = _JOBS[title]
    python, variables = python_of("libraries" if (job.loader, way) == ("mosaics", _FAST) else None, None)
    if way == _FAST:  # as the command sets them
        run = f"{os.getpid()}-{secrets.token_hex(4)}"
        variables |= {"ONECOPY_RUN": run, "ONECOPY_FAST": "1", "ONECOPY_CACHE_PIXELS": "auto"}
    variables |= {"ONECOPY_CACHE": f"{root}/cache", "ONECOPY_QUIET": "1", "YOLO_CONFIG_DIR": str(root)}
    turns = in_fresh_process(time_both, title, way, str(root), python=python, environment=variables)
    ours, theirs, calls = (statistics.median(turns[name]) for name in ("gpu", "cpu", "calls"))
    share = statistics.median(gpu / cpu for gpu, cpu in zip(turns["gpu"], turns["cpu"], strict=True))
    figures = f"{ours:.3f} ms", f"the CPU backend {theirs:.3f} ms", f"{share:.2f}x", f"{job.target}x"
    name = f"the same: calls to CUDA for a batch of {job.batch_size}"
    return [
        Row(f"{title} through {way}, warm: CPU time an image", *figures, share <= job.target),
        Row(name, f"{calls:.0f}", "", "", f"under {_MOST_CALLS}", calls < _MOST_CALLS),
    ]


def measure(photos: Sequence[str] | None, scratch: Path, only: str = "") -> list[Row]:
    root = write_repeated_sets(photos, scratch, _FILES)
    jobs = [(title, way) for title in _JOBS for way in (_PIPELINE, _FAST) if only in f"{title} {way}"]
    return [row for title, way in jobs for row in _rows(title, way, root)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=os.path.abspath, nargs=2, metavar=("JSON", "FOLDER"))
    parser.add_argument("--only", default="", help="a word of the rows' names, such as mosaic or Pipeline")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table(measure(arguments.photos, Path(folder), arguments.only))
