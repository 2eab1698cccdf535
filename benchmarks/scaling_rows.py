"""How the pipeline's rate grows with its threads, up to 16. It makes its own photos, and needs no peer."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from harness import Row, print_table, require_equal
from onecopy import vision
from onecopy._os.resources import usable_cores
from photo_sets import DRAWN_PHOTOS, draw_photos

_THREADS = (1, 2, 4, 8, 16)
_BATCH_SIZE = 32
_CHECKED_BATCHES = 8
_SECONDS = 3.0
_EFFICIENCY = 0.7


def _rate_and_output(dataset: Any, threads: int, device: str) -> tuple[float, list[int]]:
    batches = iter(
        vision.recipes.imagenet(dataset, batch_size=_BATCH_SIZE, endless=True, threads=threads, device=device)
    )
    output = [hash(next(batches).images.cpu().numpy().tobytes()) for _ in range(_CHECKED_BATCHES)]
    # What was made ahead meanwhile would count as speed.
    for _ in range(_CHECKED_BATCHES):
        next(batches)
    count, started = 0, time.perf_counter()
    while time.perf_counter() - started < _SECONDS:
        count += len(next(batches))
    if device != "cpu":
        torch.cuda.synchronize()
    return count / (time.perf_counter() - started), output


def measure(device: str) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        draw_photos(Path(folder))
        records = [
            {"file_name": f"{row % DRAWN_PHOTOS}.jpg", "label": row} for row in range(50 * DRAWN_PHOTOS)
        ]
        dataset = vision.Records(records, folder)
        places = dict.fromkeys(["cpu", device])
        results = {
            (at, threads): _rate_and_output(dataset, threads, at) for at in places for threads in _THREADS
        }
    rows, cores = [], usable_cores()
    for (place, threads), (rate, output) in results.items():
        require_equal(f"the batches of 1 and {threads} threads", output, results["cpu", 1][1])
        gain, target = rate / results[place, 1][0], _EFFICIENCY * min(threads, cores)
        name = f"images a second to {place}, {threads} threads on {cores} cores"
        rows.append(Row(name, f"{rate:,.0f}", "", f"{gain:.1f}x", f"{target:.1f}x", gain >= target))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    print_table(measure(parser.parse_args().device))
