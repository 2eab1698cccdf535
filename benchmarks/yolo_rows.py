"""Opening a YOLO set with polygons, beside Ultralytics' scan and its cache."""

import collections
import json
import os
import shutil
import statistics
import time
from pathlib import Path
from typing import Any

from harness import (
    MIB,
    Row,
    anonymous_memory,
    empty_the_cache,
    framework_python,
    in_fresh_process,
    require_equal,
)

_CLASSES = 91
_LINKS_PER_FILE = 30_000  # a file system allows only so many


def write_set(annotations: str, photos: str, root: str) -> dict[str, Any]:
    """The polygons of a COCO file, each image's in a label file. The images are links to real photos."""
    coco, folder = json.loads(Path(annotations).read_bytes()), Path(root)
    polygons = collections.defaultdict(list)
    for annotation in coco["annotations"]:
        if not annotation["iscrowd"]:
            polygons[annotation["image_id"]].append(
                (annotation["category_id"], annotation["segmentation"][0])
            )
    for name in ("images", "labels", "photos"):
        (folder / name).mkdir(parents=True)
    originals = sorted(Path(photos).glob("*.jpg"))
    for row, image in enumerate(coco["images"]):
        original = originals[row % len(originals)]
        copy = folder / f"photos/{row // _LINKS_PER_FILE}-{original.name}"
        if not copy.exists():
            shutil.copyfile(original, copy)
        os.link(copy, folder / f"images/{row:06}.jpg")
        sides = image["width"], image["height"]
        lines = (
            f"{label} {' '.join(f'{value / sides[at % 2]:.6f}' for at, value in enumerate(ring))}\n"
            for label, ring in polygons[image["id"]]
        )
        (folder / f"labels/{row:06}.txt").write_text("".join(lines))
    (folder / "data.yaml").write_text(f"train: images\nnc: {_CLASSES}\n")
    return {"images": len(coco["images"])}


def open_ours(root: str) -> dict[str, Any]:
    from onecopy import vision

    memory, started = anonymous_memory(), time.perf_counter()
    dataset = vision.Detection(f"{root}/data.yaml")
    seconds = time.perf_counter() - started
    classes = points = 0
    for record in dataset:
        classes += sum(each["category_id"] for each in record["annotations"])
        points += sum(len(each["segmentation"][0]) // 2 for each in record["annotations"])
    return {
        "seconds": seconds,
        "memory": anonymous_memory() - memory,
        "output": [len(dataset), classes, points],
    }


def open_ultralytics(root: str) -> dict[str, Any]:
    from ultralytics.data import YOLODataset

    data = {"names": dict(enumerate(map(str, range(_CLASSES))))}
    memory, started = anonymous_memory(), time.perf_counter()
    labels = YOLODataset(img_path=f"{root}/images", data=data, task="segment", augment=False).labels
    seconds = time.perf_counter() - started
    classes = sum(int(label["cls"].sum()) for label in labels)
    points = sum(len(ring) for label in labels for ring in label["segments"])
    return {
        "seconds": seconds,
        "memory": anonymous_memory() - memory,
        "output": [len(labels), classes, points],
    }


def _speed_row(name: str, ours: float, theirs: float, target: int) -> Row:
    return Row(
        name,
        f"{ours:.2f} s",
        f"Ultralytics {theirs:.1f} s",
        f"{theirs / ours:.1f}x",
        f"{target}x",
        theirs / ours >= target,
    )


def measure(annotations: str, photos: str, scratch: str) -> list[Row]:
    root = f"{scratch}/yolo"
    count = in_fresh_process(write_set, annotations, photos, root)["images"]
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": scratch, "YOLO_VERBOSE": "0"}
    scan, *cached = (
        in_fresh_process(open_ultralytics, root, python=framework_python("libraries"), environment=offline)
        for _ in range(4)
    )
    firsts = []
    for _ in range(3):
        empty_the_cache()
        firsts.append(in_fresh_process(open_ours, root))
    laters = [in_fresh_process(open_ours, root) for _ in range(3)]
    for run in firsts + laters + cached:
        require_equal("the labels of onecopy and Ultralytics", run["output"], scan["output"])
    first, later, with_cache = (
        statistics.median(run["seconds"] for run in runs) for runs in (firsts, laters, cached)
    )
    kept = max(run["memory"] for run in firsts + laters) / MIB
    return [
        _speed_row(f"first open of {count:,} label files", first, scan["seconds"], 5),
        _speed_row("later opens", later, with_cache, 2),
        Row(
            "private memory that a process keeps",
            f"{kept:.1f} MiB",
            f"Ultralytics {cached[0]['memory'] / MIB:,.0f} MiB",
            "",
            "10 MiB",
            kept <= 10,
        ),
    ]
