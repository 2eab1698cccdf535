"""onecopy.COCO beside pycocotools, and beside the other fast COCO classes."""

import importlib
import importlib.util
import itertools
import json
import multiprocessing
import pickle
import random
import statistics
import time
from pathlib import Path
from typing import Any

import onecopy
from harness import (
    MIB,
    Row,
    empty_the_cache,
    in_fresh_process,
    later_opens_row,
    microseconds_each,
    require_equal,
)
from onecopy._os.resources import read_figures

_MODULES = {
    "onecopy": "onecopy",
    "pycocotools": "pycocotools.coco",
    "hotcoco": "hotcoco",
    "faster-coco-eval": "faster_coco_eval",
}
_RANKS, _WORKERS = 8, 4
_VALIDATION_IMAGES = 5000


def _class(name: str) -> Any:
    return importlib.import_module(_MODULES[name]).COCO


def time_opening(name: str, path: str) -> dict[str, Any]:
    coco_class = _class(name)
    started = time.perf_counter()
    coco = coco_class(path)
    seconds = time.perf_counter() - started
    image = min(coco.getImgIds())
    output = sorted((a["id"], *a["bbox"]) for a in coco.loadAnns(coco.getAnnIds(imgIds=[image])))
    return {
        "seconds": seconds,
        "output": output,
        "pickled": len(pickle.dumps(coco)) if name == "onecopy" else 0,
    }


def time_queries(path: str) -> dict[str, Any]:
    coco = onecopy.COCO(path)
    ids = coco.getImgIds()
    pickles = {image: pickle.dumps(coco.loadAnns(coco.getAnnIds(imgIds=image)), 5) for image in ids}
    readers = {
        "onecopy": lambda image: coco.loadAnns(coco.getAnnIds(imgIds=image)),
        "pickle": lambda image: pickle.loads(pickles[image]),
    }
    return microseconds_each(readers, random.Random(0).sample(ids, len(ids)))


def _rank(path: str | None, rank: int, everyone: Any, results: Any) -> None:
    """Each worker reads its share of the images, as in an epoch. All stay until all are measured."""
    coco = onecopy.COCO(path)
    ids = coco.getImgIds()

    def stay(annotations: int) -> None:
        everyone.wait()
        results.put((read_figures(Path("/proc/self/smaps_rollup"))["Pss"], annotations))
        everyone.wait()

    def work(worker: int) -> None:
        share = ids[rank * _WORKERS + worker :: _RANKS * _WORKERS]
        stay(sum(len(coco.loadImgs(i)) * len(coco.loadAnns(coco.getAnnIds(imgIds=i))) for i in share))

    workers = [multiprocessing.get_context("fork").Process(target=work, args=(w,)) for w in range(_WORKERS)]
    for worker in workers:
        worker.start()
    stay(0)


def summed_memory(path: str | None) -> dict[str, Any]:
    context, count = multiprocessing.get_context("spawn"), _RANKS * (_WORKERS + 1)
    everyone, results = context.Barrier(count), context.Queue()
    ranks = [context.Process(target=_rank, args=(path, rank, everyone, results)) for rank in range(_RANKS)]
    for rank in ranks:
        rank.start()
    figures = [results.get(timeout=300) for _ in range(count)]
    for rank in ranks:
        rank.join()
    return {"pss": sum(pss for pss, _ in figures), "annotations": sum(read for _, read in figures)}


def cut_validation_set(path: str, target: str) -> dict[str, Any]:
    coco = onecopy.COCO(path)
    ids = coco.getImgIds()
    chosen = random.Random(0).sample(ids, min(_VALIDATION_IMAGES, len(ids)))
    subset = {"images": coco.loadImgs(chosen), "annotations": coco.loadAnns(coco.getAnnIds(imgIds=chosen))}
    Path(target).write_text(json.dumps({**subset, "categories": coco.dataset["categories"]}))
    return {"annotations": len(coco.anns)}


def time_evaluation(name: str, path: str) -> dict[str, Any]:
    from pycocotools.cocoeval import COCOeval

    chance = random.Random(0)
    detections = [
        {
            "image_id": a["image_id"],
            "category_id": a["category_id"],
            "score": chance.random(),
            "bbox": [side * chance.uniform(0.9, 1.1) for side in a["bbox"]],
        }
        for a in itertools.chain.from_iterable([json.loads(Path(path).read_bytes())["annotations"]] * 2)
    ]
    coco = _class(name)(path)
    started = time.perf_counter()
    evaluation = COCOeval(coco, coco.loadRes(detections), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {"seconds": time.perf_counter() - started, "output": evaluation.stats.tolist()}


def _opening_rows(path: str) -> list[Row]:
    installed = [name for name, module in _MODULES.items() if importlib.util.find_spec(module)]
    peers = {name: in_fresh_process(time_opening, name, path) for name in installed[1:]}
    firsts = []
    for _ in range(3):
        empty_the_cache()
        firsts.append(in_fresh_process(time_opening, "onecopy", path))
    for name, peer in peers.items():
        require_equal(f"the answers of onecopy and {name}", firsts[0]["output"], peer["output"])
    first = statistics.median(run["seconds"] for run in firsts)
    later = statistics.median(in_fresh_process(time_opening, "onecopy", path)["seconds"] for _ in range(3))
    slow, pickled = peers["pycocotools"]["seconds"], firsts[0]["pickled"]
    times = ", ".join(
        f"{name} {peers[name]['seconds']:.1f} s" if name in peers else f"{name} is not installed"
        for name in list(_MODULES)[1:]
    )
    is_ahead = (
        slow / first >= 12 and len(peers) == 3 and all(first < peer["seconds"] for peer in peers.values())
    )
    return [
        Row("first open", f"{first:.2f} s", times, f"{slow / first:.1f}x", "12x, and ahead of all", is_ahead),
        later_opens_row(later, slow),
        Row("pickled size", f"{pickled:,} bytes", "", "", "2 KB", pickled <= 2000),
    ]


def measure(path: str, scratch: str) -> list[Row]:
    rows = _opening_rows(path)
    validation = str(Path(scratch, "validation.json"))
    total = in_fresh_process(cut_validation_set, path, validation)["annotations"]
    full, empty = in_fresh_process(summed_memory, path), in_fresh_process(summed_memory, None)
    require_equal("the annotations read and those in the file", full["annotations"], total)
    memory = (full["pss"] - empty["pss"]) / MIB
    query = in_fresh_process(time_queries, path)
    cost = query["onecopy"] / query["pickle"]
    runs = [
        [in_fresh_process(time_evaluation, name, validation) for name in ("onecopy", "pycocotools")]
        for _ in range(3)
    ]
    require_equal("the scores", runs[0][0]["output"], runs[0][1]["output"])
    ours, theirs = (statistics.median(pair[side]["seconds"] for pair in runs) for side in (0, 1))
    return [
        *rows,
        Row(
            f"memory of {_RANKS} ranks x {_WORKERS} workers after a pass",
            f"{memory:.0f} MiB",
            "not run",
            "",
            "400 MiB",
            memory <= 400,
        ),
        Row(
            "loadAnns(getAnnIds(imgIds=i))",
            f"{query['onecopy']:.1f} us",
            f"pickle.loads {query['pickle']:.1f} us",
            f"{cost:.2f}x the time",
            "2x",
            cost <= 2,
        ),
        Row(
            "COCOeval on 5,000 images",
            f"{ours:.1f} s",
            f"pycocotools {theirs:.1f} s",
            f"{ours / theirs:.2f}x the time",
            "1.15x",
            ours / theirs <= 1.15,
        ),
    ]
