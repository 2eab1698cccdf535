"""The image pipeline beside torch's DataLoader."""

import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from harness import Row, in_fresh_process, require_equal, tree_cpu_seconds
from image_job import BATCH_SIZE, LIBRARIES, MAX_SIZE, SIZE, Photos, pad
from onecopy import _core, vision
from onecopy._os.resources import usable_cores

_ROUNDS = 3


def _pipeline(annotations: str, folder: str, flip_chance: float, **options: Any) -> vision.Pipeline:
    transforms = [vision.ResizeShortestEdge(SIZE, max_size=MAX_SIZE), vision.RandomFlip(flip_chance)]
    return vision.Pipeline(
        vision.Detection(annotations, folder), transforms, batch_size=BATCH_SIZE, **options
    )


def check_outputs(annotations: str, folder: str) -> dict[str, Any]:
    ours = next(iter(_pipeline(annotations, folder, 1.0)))
    for library in LIBRARIES:
        photos = Photos(annotations, folder, library, flip_chance=1.0)
        images, boxes = pad([photos[index] for index in range(len(ours))])
        require_equal(f"the shapes of onecopy and {library}", ours.images.shape, images.shape)
        # The other two are themselves up to a level away from Pillow.
        allowed = 1 if library == "Pillow" else 2
        require_equal(f"{library}'s pixels", int((ours.images.short() - images).abs().gt(allowed).sum()), 0)
        require_equal(
            f"{library}'s boxes", torch.allclose(torch.cat(ours.boxes), torch.cat(boxes), atol=0.05), True
        )
    return {}


def time_second_epoch(loader: Iterable[Any], images: int) -> dict[str, Any]:
    for _ in loader:
        pass
    started, cpu_started = time.perf_counter(), tree_cpu_seconds()
    for _ in loader:
        pass
    seconds, cpu_seconds = time.perf_counter() - started, tree_cpu_seconds() - cpu_started
    return {"rate": images / seconds, "cpu": 1000 * cpu_seconds / images}


def time_pipeline(annotations: str, folder: str) -> dict[str, Any]:
    pipeline = _pipeline(annotations, folder, 0.5, shuffle=True, threads=usable_cores())
    return time_second_epoch(pipeline, len(vision.Detection(annotations, folder)))


def time_data_loader(annotations: str, folder: str, library: str) -> dict[str, Any]:
    photos = Photos(annotations, folder, library)
    loader = torch.utils.data.DataLoader(
        photos,
        batch_sampler=photos.grouped_batches(),
        collate_fn=pad,
        num_workers=usable_cores(),
        persistent_workers=True,
    )
    return time_second_epoch(loader, len(photos))


def time_decoding(annotations: str, folder: str) -> dict[str, Any]:
    """From memory, on one thread, by the faster of our libjpeg-turbo and OpenCV's."""
    files = [
        Path(folder, record["file_name"]).read_bytes() for record in vision.Detection(annotations, folder)
    ]
    seconds = []
    for decode in (
        _core.decode_and_discard,
        lambda file: cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR_RGB),
    ):
        started = time.thread_time()
        for file in files:
            decode(file)
        seconds.append(time.thread_time() - started)
    return {"cpu": 1000 * min(seconds) / len(files)}


def measure(annotations: str, folder: str) -> list[Row]:
    in_fresh_process(check_outputs, annotations, folder)
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in ["onecopy", "decoding", *LIBRARIES]}
    for _ in range(_ROUNDS):
        runs["onecopy"].append(in_fresh_process(time_pipeline, annotations, folder))
        runs["decoding"].append(in_fresh_process(time_decoding, annotations, folder))
        for library in LIBRARIES:
            runs[library].append(in_fresh_process(time_data_loader, annotations, folder, library))

    def median(name: str, figure: str) -> float:
        return float(statistics.median(run[figure] for run in runs[name]))

    rate, cpu, decoding = median("onecopy", "rate"), median("onecopy", "cpu"), median("decoding", "cpu")
    lead = rate / max(median(library, "rate") for library in LIBRARIES)
    rates = ", ".join(f"{library} {median(library, 'rate'):.0f}" for library in LIBRARIES)
    best_cpu = min(median(library, "cpu") for library in LIBRARIES)
    cpus = f"decoding alone {decoding:.2f} ms, the best peer {best_cpu:.1f} ms"
    return [
        Row(
            "images/s", f"{rate:.0f}", f"torch's DataLoader with {rates}", f"{lead:.1f}x", "3.5x", lead >= 3.5
        ),
        Row(
            "CPU time per image",
            f"{cpu:.2f} ms",
            cpus,
            f"{cpu / decoding:.2f}x decoding",
            "1.6x",
            cpu / decoding <= 1.6,
        ),
    ]
