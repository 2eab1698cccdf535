"""Single steps: the warp and HSV beside OpenCV, and what a Python function costs the trainer's thread."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from harness import Row, in_fresh_process, require_equal
from onecopy import vision
from onecopy._os.resources import usable_cores
from onecopy.vision._engine import Driver

Pixels = NDArray[np.uint8]
_IMAGES = 200
_BATCH_SIZE = 8
_STEP_OPERATIONS = 4000


def _warped(pixels: Pixels, matrix: Any, _: Any) -> Any:
    if matrix[2, :2].any():
        return cv2.warpPerspective(pixels, matrix, (640, 640))
    return cv2.warpAffine(pixels, matrix[:2], (640, 640))


def _shifted(pixels: Pixels, _: Any, drawn: Any) -> Any:
    values, (turn, saturation, value) = np.arange(256), drawn
    tables = np.stack([(values + turn) % 180, values * saturation, values * value], 1).clip(0, 255)
    hsv = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), tables.astype(np.uint8)[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


_KERNELS: dict[str, tuple[Any, Callable[[Pixels, Any, Any], Any]]] = {
    "affine warp to 640 x 640": (vision.RandomAffine(30, scale=(1.2, 2), size=640), _warped),
    "the same with perspective": (
        vision.RandomAffine(30, scale=(1.2, 2), perspective=3e-4, size=640),
        _warped,
    ),
    "HSV of a photo": (vision.RandomHSV(), _shifted),
}


def time_kernel(name: str, annotations: str, folder: str) -> dict[str, Any]:
    """Ours is the pipeline's whole transform stage, so it also has two copies that OpenCV's lacks."""
    cv2.setNumThreads(0)
    step, by_opencv = _KERNELS[name]
    options: Any = {"threads": 1, "interpolation": "opencv", "channels_last": True, "output": "numpy"}
    pipeline = vision.Pipeline(vision.Detection(annotations, folder), [step], **options)
    Driver.keeps_draws = True
    feed = pipeline._feed(pipeline._schedule(0), 0, False)
    ours, theirs = list[float](), list[float]()
    while len(ours) < _IMAGES and (fed := feed.take()):
        batch = fed.rendered
        pixels = vision.decode(batch.paths[0])
        started = time.perf_counter()
        expected = by_opencv(pixels, batch.matrices[0], batch.parameters[0]["draws"][0][1])
        theirs.append(time.perf_counter() - started)
        ours.append(batch.seconds[2])
        difference = cv2.absdiff(batch.images.numpy()[0].transpose(1, 2, 0), expected)
        require_equal(f"OpenCV's pixels of the {name}", int((difference > 1).sum()), 0)
    return {"ours": 1000 * statistics.median(ours), "OpenCV": 1000 * statistics.median(theirs)}


def _nothing(sample: vision.Sample, rng: np.random.Generator) -> None:
    pass


def _blur(sample: vision.Sample, rng: np.random.Generator) -> None:
    sample.image = np.asarray(cv2.GaussianBlur(sample.image, (5, 5), 0))


def _pure_python(sample: vision.Sample, rng: np.random.Generator) -> None:
    started = time.thread_time()
    while time.thread_time() - started < 0.001:
        pass


_FUNCTIONS = {
    "that does nothing": _nothing,
    "with OpenCV's blur": _blur,
    "with 1 ms of pure Python": _pure_python,
}


def _step_seconds(batches: Iterator[Any]) -> float:
    """Many small operations, like a GPU's kernel launches: each lets the GIL go, and takes it back."""
    value = torch.zeros(8)
    next(batches)
    started = time.perf_counter()
    for _ in range(_STEP_OPERATIONS):
        value = (value + 1).relu().mul(0.5).tanh().sub(1).abs()
    return time.perf_counter() - started


def time_trainer(annotations: str, folder: str) -> dict[str, Any]:
    """One core is left to the trainer, so that it waits only for the GIL. The pipelines take turns."""
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    dataset, resize = vision.Detection(annotations, folder), vision.Resize(640)
    options: Any = {"batch_size": _BATCH_SIZE, "threads": max(usable_cores() - 1, 1), "endless": True}
    lists: Any = {"none": [resize], **{name: [resize, function] for name, function in _FUNCTIONS.items()}}
    streams = {name: iter(vision.Pipeline(dataset, steps, **options)) for name, steps in lists.items()}
    rounds = [{name: _step_seconds(batches) for name, batches in streams.items()} for _ in range(150)]
    return {name: 1000 * statistics.median(each[name] for each in rounds) for name in streams}


def measure(annotations: str, folder: str) -> list[Row]:
    rows = []
    for name in _KERNELS:
        times = in_fresh_process(time_kernel, name, annotations, folder)
        lead = times["OpenCV"] / times["ours"]
        figures = f"{times['ours']:.2f} ms", f"OpenCV {times['OpenCV']:.2f} ms"
        rows.append(Row(name, *figures, f"{lead:.1f}x", "ahead", lead > 1))
    steps = in_fresh_process(time_trainer, annotations, folder)
    for name in _FUNCTIONS:
        figures = f"{steps[name]:.1f} ms", f"with none {steps['none']:.1f} ms"
        cost = f"{(steps[name] - steps['none']) / _BATCH_SIZE:+.2f} ms a sample"
        rows.append(Row(f"a trainer's step, beside a function {name}", *figures, cost, "", True))
    return rows
