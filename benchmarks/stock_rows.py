"""The memory and CPU time of the frameworks' stock train loaders, plain and under `onecopy run`."""

import concurrent.futures
import contextlib
import statistics
import subprocess
from pathlib import Path
from typing import Any

import psutil

from framework_rows import next_result
from harness import MIB, Row, framework_python, require_equal
from onecopy._os.linux.cgroups import read_figures
from onecopy._os.linux.memory import mapping_totals
from stock_loader import MMDET

PIPELINES = {
    **{f"mmdet {name}": ("mmdet", name) for name in MMDET},
    "detectron2 Mask R-CNN": ("detectron2", "polygon"),
    "detectron2, bit masks": ("detectron2", "bitmask"),
}
_SMALL_BATCHES = ("R-CNN", "DINO", "detectron2")


def job_memory(pid: int) -> int:
    """Shared memory is the whole machine's, since a batch that waits in /dev/shm is mapped by nobody."""
    pids = [pid]
    with contextlib.suppress(psutil.Error):
        pids += [child.pid for child in psutil.Process(pid).children(recursive=True)]
    anonymous = sum(mapping_totals(each).get("Pss_Anon", 0) for each in pids)
    return anonymous + read_figures(Path("/proc/meminfo"))["Shmem"]


def job(title: str, photos: tuple[str, str], *, is_hooked: bool, step_seconds: float) -> dict[str, Any]:
    framework, name = PIPELINES[title]
    python = framework_python(framework)
    batches = 150 if any(word in title for word in _SMALL_BATCHES) else 45
    script = Path(__file__).with_name("stock_loader.py")
    hooks = [python, "-m", "onecopy", "run", "--quiet"] if is_hooked else []
    command = [*hooks, python, str(script), name, *photos, str(batches), str(step_seconds)]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    next_result(child)
    before, samples = job_memory(child.pid), []
    print(file=child.stdin)
    next_result(child)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        result = pool.submit(next_result, child)
        while concurrent.futures.wait([result], timeout=0.037).not_done:
            samples.append(job_memory(child.pid) - before)
    child.communicate("\n")
    return {**result.result(), "mean": statistics.mean(samples), "peak": max(samples), "batches": batches}


def _rows(title: str, photos: tuple[str, str], step_seconds: float) -> tuple[list[Row], float]:
    """And the CPU time of a plain batch."""
    plain, ours = (job(title, photos, is_hooked=each, step_seconds=step_seconds) for each in (False, True))
    require_equal(f"the images of {title}", ours["output"], plain["output"])
    title += ", waiting for the model" if step_seconds else ", flat out"
    sizes = [f"{run['mean'] / MIB:.0f} MiB (peak {run['peak'] / MIB:.0f})" for run in (ours, plain)]
    times = [f"{1000 * run['cpu_seconds']:.1f} ms" for run in (ours, plain)]
    memory, cpu = ours["mean"] / plain["mean"], ours["cpu_seconds"] / plain["cpu_seconds"]
    rows = [
        Row(f"{title}: memory", sizes[0], sizes[1], f"{memory:.2f}x", "1.05x", memory <= 1.05),
        Row(f"{title}: CPU time a sample", times[0], times[1], f"{cpu:.2f}x", "1x", cpu <= 1),
    ]
    return rows, plain["cpu_seconds"] * len(plain["output"]) / plain["batches"]


def measure(photos: tuple[str, str]) -> list[Row]:
    rows = []
    for title in PIPELINES:
        flat_out, batch_seconds = _rows(title, photos, 0)
        # With two workers, a model this slow leaves each idle for about half of the time.
        rows += flat_out + _rows(title, photos, batch_seconds)[0]
    return rows
