"""onecopy.COCO beside pycocotools, and beside the other fast COCO classes."""

import importlib
import importlib.util
import itertools
import json
import pickle
import random
import statistics
import time
from pathlib import Path
from typing import Any

import onecopy
from harness import (
    Row,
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
    cost = query["onecopy"] / query["pickle"]
    runs = [
        [in_fresh_process(time_evaluation, name, validation) for name in ("onecopy", "pycocotools")]
        for _ in range(3)
    ]
    require_equal("the scores", runs[0][0]["output"], runs[0][1]["output"])
    ours, theirs = (statistics.median(pair[side]["seconds"] for pair in runs) for side in (0, 1))
    return [
        *rows,
        memory,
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
