"""The image pipeline beside torch's DataLoader, SPDL and DALI."""

import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from harness import MIB, Row, anonymous_memory, framework_python, in_fresh_process, lead_row, require_equal
from image_jobs import CROP_SIZE, MAX_SIZE, MEAN, SIZE, STD, Job, measured
from onecopy import _core, vision
from onecopy._os.resources import usable_cores
from threaded_peers import run_dali, run_spdl
from torch_peers import LIBRARIES, run_data_loader

_ROUNDS = 3
_TARGETS = {"detection": (4, 1.5), "imagenet": (2, 1.3)}
THREADED = {"SPDL with FFmpeg": run_spdl, "SPDL with OpenCV": run_spdl, "DALI": run_dali}


def run_pipeline(
    interpolation: Literal["pillow", "opencv"], job_arguments: list[Any], output: str, cores: int = 0
) -> dict[str, Any]:
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    job = Job(*job_arguments)
    flip = vision.RandomFlip(job.flip_chance)
    if job.is_detection:
        transforms = [vision.ResizeShortestEdge(SIZE, max_size=MAX_SIZE), flip]
        records = job.records
    else:
        crop = vision.RandomResizedCrop(CROP_SIZE, scale=job.scale, ratio=job.ratio)
        transforms = [crop, flip, vision.Normalize(list(MEAN), list(STD))]
        records = [{"file_name": path, "label": row} for row, path in enumerate(job.paths)]
    pipeline = vision.Pipeline(
        vision.Records(records, job.folder),
        transforms,
        batch_size=job.batch_size,
        shuffle=not job.is_check,
        interpolation=interpolation,
        then=lambda batch: (batch.images.permute(0, 2, 3, 1), batch.boxes),
    )
    return measured(job, lambda: pipeline, output)


def time_decoding(job_arguments: list[Any]) -> dict[str, Any]:
    """From memory, on one thread, by the faster of our libjpeg-turbo and OpenCV's."""
    files = [Path(path).read_bytes() for path in Job(*job_arguments).paths]
    seconds = []
    for decode in (
        lambda file: _core.decode_bytes(np.frombuffer(file, np.uint8), False, False),
        lambda file: cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR_RGB),
    ):
        started = time.thread_time()
        for file in files:
            decode(file)
        seconds.append(time.thread_time() - started)
    return {"cpu": 1000 * min(seconds) / len(files)}


def watch_memory(annotations: str, folder: str) -> dict[str, Any]:
    """The highest in each 20,000 images, with sizes and masks that vary from batch to batch."""
    pipeline = vision.recipes.mask_rcnn(
        vision.Detection(annotations, folder), batch_size=16, endless=True, output="numpy"
    )
    peaks = [0] * 5
    for step, _ in zip(range(100_000 // 16), pipeline, strict=False):
        peaks[step * 16 // 20_000] = max(peaks[step * 16 // 20_000], anonymous_memory())
    return {"peaks": peaks}


def run_peer(name: str, job: list[Any], output: str = "") -> dict[str, Any]:
    if name not in THREADED:
        return in_fresh_process(run_data_loader, name, job, output)
    python = framework_python("peers")
    finds_ffmpeg = {"LD_LIBRARY_PATH": str(Path(python).parents[1] / "lib")}
    return in_fresh_process(
        THREADED[name], name.split()[-1], job, output, python=python, environment=finds_ffmpeg
    )


def _check_outputs(job: list[Any], scratch: str) -> None:
    path = os.path.join(scratch, "batch.npz")
    ours = {}
    for interpolation in ("pillow", "opencv"):
        in_fresh_process(run_pipeline, interpolation, job, path)
        ours[interpolation] = dict(np.load(path))
    for name in [*LIBRARIES, *THREADED]:
        run_peer(name, job, path)
        theirs, own = np.load(path), ours["opencv" if "OpenCV" in name else "pillow"]
        require_equal(f"the shapes of onecopy and {name}", own["images"].shape, theirs["images"].shape)
        levels = np.abs(own["images"].astype(np.float32) - theirs["images"]) * (
            1 if job[0] == "detection" else STD
        )
        # FFmpeg and DALI decode and filter in ways of their own. torchvision is itself a level from Pillow.
        is_alike = (
            levels.mean() < 2
            if name in ("SPDL with FFmpeg", "DALI")
            else levels.max() < 1.01 + (name == "torchvision")
        )
        require_equal(f"{name}'s pixels, {levels.mean():.1f} levels off on average,", bool(is_alike), True)
        require_equal(f"{name}'s boxes", np.allclose(own["boxes"], theirs["boxes"], atol=0.05), True)


def _slowly(job: list[Any], library: str) -> dict[str, Any]:
    slow = {"LD_PRELOAD": library, "SLOW_FOLDER": os.path.realpath(job[2]), "SLOW_MICROSECONDS": "5000"}
    return in_fresh_process(run_pipeline, "pillow", job, "", environment=slow)


def _job_rows(name: str, annotations: str, folder: str, scratch: str, slow_library: str) -> list[Row]:
    _check_outputs([name, annotations, folder, True], scratch)
    job = [name, annotations, folder, False]
    rounds = [
        {
            "ours": in_fresh_process(run_pipeline, "pillow", job, ""),
            "slow": _slowly(job, slow_library),
            "one": in_fresh_process(run_pipeline, "pillow", job, "", 1),
            "two": in_fresh_process(run_pipeline, "pillow", job, "", 2) if usable_cores() > 2 else None,
            "decoding": in_fresh_process(time_decoding, job) if name == "detection" else None,
            **{peer: run_peer(peer, job) for peer in [*LIBRARIES, *THREADED]},
        }
        for _ in range(_ROUNDS)
    ]

    def median(run: str, figure: str = "rate") -> float:
        return float(statistics.median((each[run] or each["ours"] or {})[figure] for each in rounds))

    rate, gain, kept = median("ours"), median("two") / median("one"), median("slow") / median("ours")
    rows = [
        lead_row(
            f"{name}, images/s",
            rate,
            {f"DataLoader with {each}": median(each) for each in LIBRARIES},
            _TARGETS[name][0],
        ),
        lead_row("the same", rate, {each: median(each) for each in THREADED}, _TARGETS[name][1]),
        Row(
            "two threads against one",
            f"{median('two'):.0f} against {median('one'):.0f}",
            "",
            f"{gain:.2f}x",
            "1.9x",
            gain >= 1.9,
        ),
        Row("5 ms on every read", f"{median('slow'):.0f}", "", f"{kept:.0%}", "90%", kept >= 0.9),
    ]
    if name == "detection":
        cpu, alone = median("ours", "cpu"), median("decoding", "cpu")
        rows.append(
            Row(
                "CPU time per image",
                f"{cpu:.2f} ms",
                f"decoding alone {alone:.2f} ms",
                f"{cpu / alone:.2f}x",
                "1.35x",
                cpu / alone <= 1.35,
            )
        )
    return rows


def measure(annotations: str, folder: str, scratch: str) -> list[Row]:
    library = os.path.join(scratch, "slow_storage.so")
    source = Path(__file__).with_name("slow_storage.cpp")
    subprocess.run(["c++", "-std=c++20", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    return [row for name in _TARGETS for row in _job_rows(name, annotations, folder, scratch, library)]


def measure_memory(annotations: str, folder: str) -> list[Row]:
    peaks = in_fresh_process(watch_memory, annotations, folder)["peaks"]
    growth = max(peaks[1:]) / peaks[0] - 1
    figures = ", ".join(f"{peak / MIB:,.0f}" for peak in peaks)
    return [
        Row(
            "memory over 100,000 images",
            f"{figures} MiB",
            "",
            f"{growth:+.0%}",
            "flat: within 10%",
            growth <= 0.1,
        )
    ]
