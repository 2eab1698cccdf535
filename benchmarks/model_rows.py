"""Trains real models with random weights on a GPU, and prints each mode's speed as a share of the ceiling.

It needs torchvision, and Ultralytics for YOLO. With `--device cpu` it rehearses, at a tiny size.
"""

import argparse
import contextlib
import importlib.util
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness import Row, print_table
from photo_sets import write_repeated_sets
from training_program import Settings
from training_turns import (
    CACHED,
    FAST,
    GPU_CACHED,
    GPU_DECODING,
    GPU_MODES,
    MODES,
    Figures,
    Mode,
    median_of,
    share_rows,
    started,
    turns_of,
)

_LOADER_ALONE = "rate"


class Job(NamedTuple):
    model: str
    batch_size: int
    cores: int
    targets: dict[str, float]  # on an H100, by mode: shares of the ceiling, or images a second with no model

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
_GPU_JOBS = [
    Job("resnet50", 256, 2, {GPU_CACHED: 0.97, GPU_DECODING: 0.85}),
    Job("yolo11n", 64, 2, {GPU_CACHED: 0.97, GPU_DECODING: 0.85}),
    Job("resnet18", 256, 4, {GPU_CACHED: 0.92, GPU_DECODING: 0.75}),
    Job(_LOADER_ALONE, 256, 16, {GPU_CACHED: 40_000, GPU_DECODING: 21_000}),
]
_SCALES = {"cuda": Scale(2048, 1, (640, 224), 2.0, 3), "cpu": Scale(64, 64, (64, 32), 0.0, 1)}


def _settings(job: Job, root: Path, device: str, cores: list[int]) -> Settings:
    scale = _SCALES[device]
    return Settings(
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


def _rate_rows(title: str, results: Mapping[str, list[Figures]], targets: Mapping[str, float]) -> list[Row]:
    rows = []
    for mode, turns in results.items():
        rate, target = median_of(turns, "rate"), targets.get(mode, 0)
        rows.append(
            Row(
                f"{title}: {mode}",
                f"{rate:,.0f} images/s",
                "",
                "",
                f"{target:,}" if target else "",
                rate >= target,
            )
        )
    return rows


def _rows(job: Job, settings: Settings, results: Mapping[str, list[Figures]]) -> list[Row]:
    cores, is_alone = len(settings.cores), job.model == _LOADER_ALONE
    title = f"{'the loader alone' if is_alone else job.model}, batch {settings.batch_size} on {cores} cores"
    targets = job.targets if settings.device == "cuda" and cores == job.cores else {}
    rows = (_rate_rows if is_alone else share_rows)(title, results, targets)
    for row, (mode, turns) in zip(rows, results.items(), strict=True):
        if mode == GPU_DECODING:
            share = turns[-1]["decoded"] / (turns[-1]["batches"] * settings.batch_size)
            row.ours += f", with {share:.2f} photos a sample from nvJPEG"
    return rows


def _measure(jobs: list[Job], modes: Mapping[str, Mode], root: Path, device: str) -> Iterator[str]:
    """Prints a table for each job, and yields the failures, none of which stops the other jobs.

    All programs start at once, on different cores where there are enough. Then only one runs at a time.
    """
    cores = sorted(os.sched_getaffinity(0))
    next_cores = itertools.cycle(cores)
    settings = {
        (number, mode): _settings(job, root, device, sorted(next(next_cores) for _ in cores[: job.cores]))
        for number, job in enumerate(jobs)
        for mode in modes
    }
    with contextlib.ExitStack() as stack:
        with ThreadPoolExecutor(max(len(cores) // 2, 1)) as pool:
            starts = {
                (number, mode): pool.submit(stack.enter_context, started(None, modes[mode], own))
                for (number, mode), own in settings.items()
            }
        for number, job in enumerate(jobs):
            results: dict[str, list[Figures]] = {}
            programs = {}
            for mode in modes:
                try:
                    programs[mode] = starts[number, mode].result()
                except SystemExit as error:
                    yield f"{job.model}, {mode}: {error}"
            try:
                results = turns_of(programs, _SCALES[device].turns)
            except SystemExit as error:
                yield f"{job.model}: {error}"
            if results:
                print_table(_rows(job, settings[number, mode], results))
            # In a rehearsal the model is so slow that the cores may keep up.
            if device == "cuda" and GPU_DECODING in results and not results[GPU_DECODING][-1]["decoded"]:
                yield f"{job.model}, {GPU_DECODING}: nvJPEG decoded nothing."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=_SCALES, default="cuda")
    parser.add_argument("--gpu", action="store_true", help="measure `--gpu`, in place of the CPU's modes")
    parser.add_argument(
        "--photos", type=os.path.abspath, nargs=2, metavar=("JSON", "FOLDER"), help="in place of drawn ones"
    )
    parser.add_argument("--jobs", type=int, nargs="+", help="their numbers, from 1; by default all")
    options = parser.parse_args()
    jobs, modes = (_GPU_JOBS, GPU_MODES) if options.gpu else (_JOBS, MODES)
    if not all(1 <= number <= len(jobs) for number in options.jobs or ()):
        parser.error(f"--jobs takes numbers from 1 to {len(jobs)}")
    chosen, failed = [], False
    for job in [jobs[number - 1] for number in options.jobs] if options.jobs else jobs:
        if importlib.util.find_spec(library := "ultralytics" if job.is_yolo else "torchvision"):
            chosen.append(job)
        else:
            print(f"{job.model} is left out. Install {library} beside torch.", file=sys.stderr)
            failed = True
    with tempfile.TemporaryDirectory() as scratch:
        root = write_repeated_sets(options.photos, Path(scratch), _SCALES[options.device].files)
        # The CPU's modes have too many workers for all jobs to start at once.
        for group in [chosen] if options.gpu else [[job] for job in chosen]:
            for failure in _measure(group, modes, root, options.device):
                print(failure, file=sys.stderr)
                failed = True
    if failed:
        raise SystemExit("Some rows were not measured. The reasons are above.")


if __name__ == "__main__":
    main()
