"""What a forked worker gains in memory, and spends in time, by reading its dataset's own list once."""

import copy
import gc
import os
import pathlib
import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from harness import MIB, Row, in_forked_child, in_fresh_process, print_table, require_equal
from onecopy._inherited import protect
from onecopy._os.memory import private_memory

_BATCH_SIZE = 64
_TARGET_BYTES = 8 * MIB


def _yolo_label(number: int) -> Any:
    return {
        "im_file": f"/data/images/{number:012}.jpg",
        "shape": (480, 640),
        "cls": np.full((7, 1), number % 80, np.float32),
        "bboxes": np.full((7, 4), 0.5, np.float32),
        "segments": [np.full((24, 2), 0.5, np.float32) for _ in range(7)],
    }


def _detectron2_record(number: int) -> Any:
    boxes = [{"bbox": [number + side / 3 for side in range(4)], "category_id": box} for box in range(7)]
    return {"file_name": f"/data/images/{number:012}.jpg", "image_id": number, "annotations": boxes}


def _video(number: int) -> Any:
    return [{"file": f"/data/{number}/{frame}.jpg", "time": frame / 30} for frame in range(500)]


# How to make an item, how many there are, and what a sample does with one.
_LISTS: dict[str, tuple[Callable[[int], Any], int, Callable[[Any], Any]]] = {
    "60,000 YOLO labels": (_yolo_label, 60_000, copy.deepcopy),
    "40,000 detectron2 records": (_detectron2_record, 40_000, copy.deepcopy),
    "500,000 (path, label) pairs": (lambda number: (f"/data/{number:012}.jpg", number % 1000), 500_000, list),
    "100,000 pathlib paths": (lambda number: pathlib.Path(f"/data/{number:012}.jpg"), 100_000, str),
    "400 videos of 500 frames": (_video, 400, lambda frames: [dict(frame) for frame in frames]),
}


def one_epoch(name: str) -> dict[str, Any]:
    make, count, use = _LISTS[name]
    records = [make(number) for number in range(count)]
    order = np.array(random.Random(0).sample(range(count), count))

    def work(roots: dict[str, Any]) -> dict[str, Any]:
        gc.freeze()
        started = time.process_time()
        protection = protect(roots)
        protected = time.process_time()
        before = private_memory(os.getpid())
        for position, index in enumerate(order):
            sample = use(records[index])
            if position % _BATCH_SIZE == 0:
                protection.sweep()
        return {
            "start": protected - started,
            "seconds": time.process_time() - protected,
            "gain": private_memory(os.getpid()) - before,
            "output": repr(sample),
        }

    return {
        "plain": in_forked_child(lambda: work({})),
        "ours": in_forked_child(lambda: work({"dataset": records})),
    }


def measure() -> list[Row]:
    rows = []
    for name, (_, count, _) in _LISTS.items():
        runs = in_fresh_process(one_epoch, name)
        ours, plain = runs["ours"], runs["plain"]
        require_equal("the last samples", ours["output"], plain["output"])
        extra = 1e6 * (ours["seconds"] - plain["seconds"]) / count
        rows.append(
            Row(
                f"a worker's gain from {name}",
                f"{ours['gain'] / MIB:.1f} MiB",
                f"a plain fork {plain['gain'] / MIB:.1f} MiB",
                f"{extra:+.1f} µs a sample, {1000 * ours['start']:.1f} ms to start",
                "8 MiB",
                ours["gain"] <= _TARGET_BYTES,
            )
        )
    return rows


if __name__ == "__main__":
    print_table(measure())
