"""Real mmdetection and detectron2, plain and under `onecopy run`."""

import concurrent.futures
import contextlib
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import psutil

import onecopy
from harness import MIB, Row, empty_the_cache, framework_python, proportional_memory, require_equal

_RANKS, _WORKERS = 4, 2


def next_result(rank: "subprocess.Popen[str]") -> Any:
    for line in rank.stdout or ():
        if line.startswith("RESULT"):
            return json.loads(line.removeprefix("RESULT"))
    raise SystemExit(f"{rank.args!r} failed")


def _summed_pss(ranks: list["subprocess.Popen[str]"]) -> int:
    pids = [rank.pid for rank in ranks]
    for rank in ranks:
        with contextlib.suppress(psutil.Error):
            pids += [child.pid for child in psutil.Process(rank.pid).children(recursive=True)]
    return sum(map(proportional_memory, pids))


def _job(framework: str, path: str, is_hooked: bool, count: int, workers: int) -> tuple[int, list[Any]]:
    """The peak of the summed PSS, if there are workers, and each rank's result."""
    python = framework_python(framework)
    command = [python, "-m", "onecopy", "run"] * is_hooked + [
        python,
        str(Path(__file__).with_name("framework_rank.py")),
    ]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    ranks = [
        subprocess.Popen([*command, framework, path, *map(str, (r, count, workers))], **pipes)
        for r in range(count)
    ]
    list(map(next_result, ranks))
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        for rank in ranks:
            print(file=rank.stdin)
        results, peak, is_last = [pool.submit(next_result, rank) for rank in ranks], 0, False
        while workers and not is_last:
            is_last = all(result.done() for result in results)
            peak = max(peak, _summed_pss(ranks))
            time.sleep(0.05)
    for rank in ranks:
        rank.communicate("\n")
    return peak, [result.result() for result in results]


def _write_few_images(path: str, target: Path) -> str:
    coco = onecopy.COCO(path)
    ids = coco.getImgIds()[:100]
    few = {"images": coco.loadImgs(ids), "annotations": coco.loadAnns(coco.getAnnIds(ids))}
    target.write_text(json.dumps({**few, "categories": coco.dataset["categories"]}))
    return str(target)


def _rows(framework: str, path: str, few: str) -> list[Row]:
    bare = {is_hooked: _job(framework, few, is_hooked, _RANKS, _WORKERS)[0] for is_hooked in (False, True)}
    empty_the_cache()
    plain, cold, warm = (
        _job(framework, path, is_hooked, _RANKS, _WORKERS) for is_hooked in (False, True, True)
    )
    theirs, rows = (plain[0] - bare[False]) / MIB, []
    for name, (peak, results), target in (("with a warm cache", warm, 20), ("on the first run", cold, 2.5)):
        require_equal("the samples", [r["output"] for r in results], [r["output"] for r in plain[1]])
        ours = (peak - bare[True]) / MIB
        figures = f"{ours:,.0f} MiB", f"{theirs:,.0f} MiB", f"{theirs / ours:.1f}x less", f"{target}x"
        rows.append(Row(f"{framework}: peak memory {name}", *figures, theirs / ours >= target))
    slow, fast = (
        statistics.median(_job(framework, path, is_hooked, 1, 0)[1][0]["seconds"] for _ in range(3))
        for is_hooked in (False, True)
    )
    figures = f"{1000 * fast:.0f} ms", f"{slow:.1f} s", f"{slow / fast:.0f}x less", "50x"
    return [*rows, Row(f"{framework}: time to build the dataset, warm", *figures, slow / fast >= 50)]


def measure(path: str, scratch: str) -> list[Row]:
    few = _write_few_images(path, Path(scratch, "few.json"))
    return [row for framework in ("mmdet", "detectron2") for row in _rows(framework, path, few)]
