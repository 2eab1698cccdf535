"""What `onecopy check` and `top` cost, and how well `doctor` predicts."""

import copy
import importlib
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import coco_rows
from harness import MIB, Row, empty_the_cache, in_fresh_process, require_equal
from onecopy import _core
from onecopy._diagnose import prediction
from onecopy._diagnose.check.images import ImageFile, check_images
from onecopy._diagnose.check.kinds import Tally
from onecopy._formats import Request
from onecopy._os.resources import usable_cores
from summed_memory import run_job, stay_until_measured

_ONECOPY = [sys.executable, "-m", "onecopy"]
_RANKS, _WORKERS = 2, 3
_WATCHED, _WATCHED_SECONDS = 40, 60
# Each has 400 MiB mapped, as a worker with torch loaded has.
_JOB = f"""
import os, time
pages = [b"x" * 4000 + bytes([i % 256]) for i in range(100_000)]
if all(os.fork() for _ in range({_WATCHED} - 1)):
    print(flush=True)
time.sleep({_WATCHED_SECONDS} + 20)
"""


def _annotations_row(path: str) -> Row:
    seconds = []
    for _ in range(3):
        empty_the_cache()
        started = time.perf_counter()
        subprocess.run([*_ONECOPY, "check", path], check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - started)
    ours, theirs = (
        statistics.median(seconds),
        in_fresh_process(coco_rows.time_opening, "pycocotools", path)["seconds"],
    )
    figures = f"{ours:.1f} s", f"pycocotools loads it in {theirs:.1f} s", f"{ours / theirs:.2f} of that"
    return Row("check: annotations, with an empty cache", *figures, "0.2", ours / theirs < 0.2)


def time_images(annotations: str, folder: str) -> dict[str, Any]:
    images = json.loads(Path(annotations).read_bytes())["images"]
    pictures = [
        ImageFile(os.path.join(folder, i["file_name"]), (i["width"], i["height"]), {}) for i in images
    ]
    contents = [np.fromfile(picture.path, np.uint8) for picture in pictures]
    cores, tally = usable_cores(), Tally()

    def decode_share(core: int) -> None:
        for content in contents[core::cores]:
            _core.decode_bytes(content, False, False)

    def decode() -> None:
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(decode_share, range(cores)))

    def check() -> None:
        check_images(pictures, len(pictures), tally)

    seconds: dict[str, list[float]] = {"check": [], "decode": []}
    for name, work in [("check", check), ("decode", decode)] * 7:
        started = time.perf_counter()
        work()
        seconds[name].append((time.perf_counter() - started) / len(pictures))
    require_equal("the faults found and none", tally.findings(), [])
    return {name: statistics.median(times) for name, times in seconds.items()}


def _top_row() -> Row:
    job = subprocess.Popen([sys.executable, "-c", _JOB], stdout=subprocess.PIPE, start_new_session=True)
    try:
        assert job.stdout
        job.stdout.readline()
        command = [*_ONECOPY, "top", "--json", f"--seconds={_WATCHED_SECONDS + 10}", str(job.pid)]
        top = subprocess.Popen(command, stdout=subprocess.PIPE)
        time.sleep(5)
        before = sum(psutil.Process(top.pid).cpu_times()[:2])
        time.sleep(_WATCHED_SECONDS)
        share = (sum(psutil.Process(top.pid).cpu_times()[:2]) - before) / _WATCHED_SECONDS
        require_equal(
            "the processes seen and started", len(json.loads(top.communicate()[0])["processes"]), _WATCHED
        )
    finally:
        os.killpg(job.pid, 9)
    return Row(f"top: {_WATCHED} processes", f"{share:.1%} of a core", "", "", "2%", share < 0.02)


def _read_everything(coco: Any, ids: list[Any], everyone: Any, results: Any) -> None:
    for image in ids:
        # As a mapper does, this touches every number.
        for record in coco.loadAnns(coco.getAnnIds(image)):
            copy.deepcopy(record["bbox"])
            [max(polygon) for polygon in record["segmentation"] if type(polygon) is list]
        copy.deepcopy(coco.loadImgs(image))
    stay_until_measured(everyone, results)


def _rank(module: str, path: str | None, method: str, _number: int, everyone: Any, results: Any) -> None:
    coco = importlib.import_module(module).COCO(path)
    context: Any = multiprocessing.get_context(method)
    ids = coco.getImgIds()
    for _ in range(_WORKERS):
        context.Process(target=_read_everything, args=(coco, ids, everyone, results)).start()
    _read_everything(coco, [], everyone, results)


def job_memory(module: str, path: str | None, method: str) -> dict[str, Any]:
    return run_job(_rank, (module, path, method), _RANKS, _WORKERS)


def _prediction_rows(path: str) -> list[Row]:
    predicted, rows = prediction.predict(Request(path=path), _RANKS, _WORKERS), []
    for key, module in (("plain", "pycocotools.coco"), ("with_onecopy", "onecopy")):
        for method in ("fork", "spawn"):
            full, empty = (
                in_fresh_process(job_memory, module, given, method)["pss"] for given in (path, None)
            )
            error = predicted[key] / (full - empty) - 1
            figures = (
                f"{predicted[key] / MIB:,.0f} MiB",
                f"measured {(full - empty) / MIB:,.0f} MiB",
                f"{error:+.0%}",
            )
            rows.append(
                Row(f"doctor: {key.replace('_', ' ')}, {method}", *figures, "25%", abs(error) <= 0.25)
            )
    return rows


def measure(full: str, quarter: str, photos: tuple[str, str]) -> list[Row]:
    times = in_fresh_process(time_images, *photos)
    cost = times["check"] / times["decode"]
    figures = (
        f"{1000 * times['check']:.2f} ms",
        f"decoding alone {1000 * times['decode']:.2f} ms",
        f"{cost:.2f}x",
    )
    return [
        _annotations_row(full),
        Row("check: an image", *figures, "1.2x", cost <= 1.2),
        _top_row(),
        *_prediction_rows(quarter),
    ]
