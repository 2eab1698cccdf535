"""vision.resize beside OpenCV and torchvision, on one thread, each in the mode that matches it."""

import functools
import os
import statistics
import time
from typing import Any

import cv2
import numpy as np
import torch
from torchvision.transforms.v2 import functional

from harness import Row, in_fresh_process, require_equal
from onecopy import vision

_CASES = [
    ((480, 640), (800, 1067)),
    ((480, 640), (224, 224)),
    ((900, 1600), (396, 704)),
    ((900, 1600), (750, 1333)),
]


def time_resizes(path: str, before: list[int], after: tuple[int, int]) -> dict[str, Any]:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    pixels = cv2.resize(vision.decode(path), before[::-1])
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)  # as decode_image gives it, and the quicker layout
    calls = {
        "OpenCV": functools.partial(cv2.resize, pixels, after[::-1]),
        "ours as OpenCV": functools.partial(vision.resize, pixels, after, interpolation="opencv"),
        "torchvision": functools.partial(functional.resize, tensor, after),
        "ours as torchvision": functools.partial(vision.resize, tensor, after),
    }
    # torchvision is itself up to a level away from Pillow.
    for peer, allowed in (("OpenCV", 1), ("torchvision", 2)):
        difference = np.asarray(calls[peer]()).astype(int) - np.asarray(calls[f"ours as {peer}"]())
        require_equal(f"{peer}'s pixels", int((np.abs(difference) > allowed).sum()), 0)
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for name in [name for _ in range(10) for name in calls for _ in range(20)]:
        started = time.perf_counter()
        calls[name]()
        seconds[name].append(time.perf_counter() - started)
    return {name: 1000 * statistics.median(each) for name, each in seconds.items()}


def measure(annotations: str, folder: str) -> list[Row]:
    path, rows = os.path.join(folder, vision.Detection(annotations, folder)[0]["file_name"]), []
    for before, after in _CASES:
        times = in_fresh_process(time_resizes, path, before, after)
        pairs = {peer: (times[f"ours as {peer}"], times[peer]) for peer in ("OpenCV", "torchvision")}
        rows.append(
            Row(
                "resize {1} x {0} to {3} x {2}".format(*before, *after),
                ", ".join(f"{ours:.2f} ms" for ours, _ in pairs.values()),
                ", ".join(f"{peer} {theirs:.2f} ms" for peer, (_, theirs) in pairs.items()),
                ", ".join(f"{theirs / ours:.1f}x" for ours, theirs in pairs.values()),
                "ahead of both",
                all(ours < theirs for ours, theirs in pairs.values()),
            )
        )
    return rows
