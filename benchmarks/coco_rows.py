"""onecopy.COCO beside pycocotools, and beside the other fast COCO classes."""

import gc
import importlib
import importlib.util
import itertools
import json
import os
import pickle
import random
import statistics
import time
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

import onecopy
from harness import (
    MIB,
    Row,
    anonymous_memory,
    in_fresh_process,
    microseconds_each,
    opening_rows,
    require_equal,
)
from summed_memory import Pass, memory_row

_MODULES = {
    "onecopy": "onecopy",
    "pycocotools": "pycocotools.coco",
    "hotcoco": "hotcoco",
    "faster-coco-eval": "faster_coco_eval",
}
_VALIDATION_IMAGES = 5000
_DRAWS = 20_000
_SMALL_FILES = 1000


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
        "pickled": len(ForkingPickler.dumps(coco)) if name == "onecopy" else 0,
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


def time_class_draws(name: str, path: str) -> dict[str, Any]:
    coco = _class(name)(path)
    classes = random.Random(0).choices(sorted(coco.catToImgs), k=_DRAWS)
    random.seed(0)
    started = time.process_time()
    drawn = [random.choice(coco.catToImgs[category]) for category in classes]
    return {"microseconds": 1e6 * (time.process_time() - started) / _DRAWS, "output": drawn[:500]}


def time_small_files(scratch: str) -> dict[str, Any]:
    """All stay open, as in a ConcatDataset. Each end is the median of 30, since one open is mostly noise."""
    folder = Path(scratch, "small files")
    folder.mkdir()
    os.environ["ONECOPY_CACHE"] = str(folder)
    coco_class, opened, seconds = onecopy.COCO, [], []
    for i in range(_SMALL_FILES):
        box = {"id": 1, "image_id": i, "category_id": 1}
        path = folder / f"{i}.json"
        path.write_text(json.dumps({"images": [{"id": i}], "annotations": [box], "categories": [{"id": 1}]}))
        started = time.process_time()
        opened.append(coco_class(path))
        seconds.append(time.process_time() - started)
    return {"first": statistics.median(seconds[:30]), "last": statistics.median(seconds[-30:])}


def open_for_a_pass(path: str | None) -> Pass:
    coco = onecopy.COCO(path)
    return coco.getImgIds(), lambda i: len(coco.loadImgs(i)) * len(coco.loadAnns(coco.getAnnIds(imgIds=i)))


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


def memory_after_evaluation(name: str, path: str) -> dict[str, Any]:
    from pycocotools.cocoeval import COCOeval

    coco_class, before = _class(name), anonymous_memory()
    coco = coco_class(path)
    loaded = anonymous_memory() - before
    detection = {"image_id": coco.getImgIds()[0], "category_id": 1, "score": 1, "bbox": [1, 2, 3, 4]}
    COCOeval(coco, coco.loadRes([detection]), "bbox").evaluate()
    gc.collect()
    return {"loaded": loaded, "evaluated": anonymous_memory() - before}


def _evaluation_memory_row(path: str) -> Row:
    ours = in_fresh_process(memory_after_evaluation, "onecopy", path)["evaluated"]
    theirs = in_fresh_process(memory_after_evaluation, "pycocotools", path)["loaded"]
    return Row(
        "private memory after a COCOeval",
        f"{ours / MIB:.0f} MiB",
        f"pycocotools' copy {theirs / MIB:.0f} MiB",
        f"{ours / theirs:.2f}x",
        "0.33x",
        3 * ours < theirs,
    )


def _cost_row(name: str, ours: float, peer: str, theirs: float, unit: str, target: float) -> Row:
    times, cost = (f"{ours:.1f} {unit}", f"{peer} {theirs:.1f} {unit}"), ours / theirs
    return Row(name, *times, f"{cost:.2f}x the time", f"{target}x", cost <= target)


def _class_draws_row(path: str) -> Row:
    runs = [in_fresh_process(time_class_draws, name, path) for name in ("onecopy", "pycocotools")]
    require_equal("the draws", runs[0]["output"], runs[1]["output"])
    ours, theirs = (run["microseconds"] for run in runs)
    return _cost_row("random.choice(catToImgs[c])", ours, "pycocotools", theirs, "us", 10)


def _small_files_row(scratch: str) -> Row:
    seconds = in_fresh_process(time_small_files, scratch)
    first, last = 1000 * seconds["first"], 1000 * seconds["last"]
    return _cost_row("opening the 1,000th small file", last, "the first", first, "ms", 1.5)


def _opening_rows(path: str) -> list[Row]:
    installed = [name for name, module in _MODULES.items() if importlib.util.find_spec(module)]
    peers = {name: in_fresh_process(time_opening, name, path) for name in installed[1:]}
    return opening_rows(lambda: in_fresh_process(time_opening, "onecopy", path), peers, list(_MODULES)[1:])


def measure(path: str, scratch: str) -> list[Row]:
    rows = _opening_rows(path)
    validation = str(Path(scratch, "validation.json"))
    total = in_fresh_process(cut_validation_set, path, validation)["annotations"]
    memory = memory_row(open_for_a_pass, path, total, 400)
    query = in_fresh_process(time_queries, path)
    runs = [
        [in_fresh_process(time_evaluation, name, validation) for name in ("onecopy", "pycocotools")]
        for _ in range(3)
    ]
    require_equal("the scores", runs[0][0]["output"], runs[0][1]["output"])
    ours, theirs = (statistics.median(pair[side]["seconds"] for pair in runs) for side in (0, 1))
    return [
        *rows,
        memory,
        _cost_row(
            "loadAnns(getAnnIds(imgIds=i))", query["onecopy"], "pickle.loads", query["pickle"], "us", 2
        ),
        _cost_row("COCOeval on 5,000 images", ours, "pycocotools", theirs, "s", 1.15),
        _evaluation_memory_row(validation),
        _class_draws_row(path),
        _small_files_row(scratch),
    ]
