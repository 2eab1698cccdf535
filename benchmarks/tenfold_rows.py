"""An annotation file of ten times the size, beside one of the usual size."""

import random
import statistics
import time
from typing import Any

from annotations_rows import first_import, open_with_onecopy
from harness import MIB, Row, in_fresh_process
from onecopy import vision

_OPENS = 25


def time_reads(path: str, tenfold: str) -> dict[str, Any]:
    """Microseconds for one of 100,000 records from anywhere, once their pages are mapped and checked."""
    datasets = {name: vision.Detection(name, ".") for name in (path, tenfold)}
    orders = {name: random.Random(0).sample(range(len(each)), 100_000) for name, each in datasets.items()}
    seconds: dict[str, list[float]] = {name: [] for name in datasets}
    for name in [*datasets] * 4:
        started = time.perf_counter()
        for index in orders[name]:
            datasets[name][index]
        seconds[name].append(time.perf_counter() - started)
    return {name: 10 * statistics.median(each[1:]) for name, each in seconds.items()}


def _opening_rows(path: str, tenfold: str) -> list[Row]:
    # In turns, so that a slow spell of the machine falls on both alike.
    turns = [[in_fresh_process(open_with_onecopy, name) for name in (path, tenfold)] for _ in range(_OPENS)]
    counts = [run["annotations"] for run in turns[0]]
    names = {
        "seconds_without_record": "its later opens",
        "seconds": f"with the first record, of {counts[1]} annotations against {counts[0]}",
    }
    rows = []
    for figure, name in names.items():
        usual, large = (1000 * statistics.median(turn[size][figure] for turn in turns) for size in (0, 1))
        peers, result = f"{usual:.1f} ms at the usual size", f"{large / usual:.2f}x the time"
        rows.append(Row(name, f"{large:.1f} ms", peers, result, "unchanged", large / usual <= 1.25))
    return rows


def measure(path: str, tenfold: str) -> list[Row]:
    first = statistics.median(first_import(path)["seconds"] for _ in range(5))
    first_import(tenfold)  # brings the text into the page cache
    large = first_import(tenfold)
    seconds, peak = large["seconds"], large["peak_private"] / MIB
    reads = in_fresh_process(time_reads, path, tenfold)
    growth = {"import": seconds / first, "reads": reads[tenfold] / reads[path]}
    # Within a quarter, which is what times vary by.
    return [
        Row(
            "ten times the size: first import",
            f"{seconds:.1f} s",
            "not run",
            f"{growth['import']:.1f}x the time",
            "linear",
            growth["import"] <= 12.5,
        ),
        Row("its peak private memory", f"{peak:.0f} MiB", "", "", "900 MiB", peak <= 900),
        *_opening_rows(path, tenfold),
        Row(
            "one of its records",
            f"{reads[tenfold]:.1f} us",
            "",
            f"{growth['reads']:.2f}x the time",
            "unchanged",
            growth["reads"] <= 1.25,
        ),
    ]
