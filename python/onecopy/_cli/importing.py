"""`onecopy import PATH`."""

import argparse
import collections
import shutil
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

import onecopy
from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._cli.dataset_options import PATH_HELP, add_dataset_options, request_of
from onecopy._formats import Contents, Detected, Task, UnreadableSplit, coco, detect_all, scene_tables
from onecopy._os.resources import usable_cores
from onecopy._sizes import format_size
from onecopy._store import member_table
from onecopy._terminal import printable

_SHOWN_IMAGES = 5


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("import", help="fill the cache from a dataset, and say what is in it")
    parser.add_argument("annotations", metavar="PATH", help=PATH_HELP)
    add_dataset_options(parser)
    parser.set_defaults(run=run)


def _print_counts(title: str, counts: Iterable[tuple[Any, int]]) -> None:
    cells = [(printable(str(name))[:40], f"{count:,}") for name, count in counts]
    if not cells:
        return
    name_width, count_width = (max(map(len, column)) for column in zip(*cells, strict=True))
    across = max(1, shutil.get_terminal_size().columns // (name_width + count_width + 5))
    print(f"{title}:")
    for start in range(0, len(cells), across):
        print(
            " ".join(
                f"  {name:<{name_width}}  {count:>{count_width}}"
                for name, count in cells[start : start + across]
            )
        )


def _name_images(contents: Contents, rows: list[int]) -> str:
    """The first few: by id in a COCO file, and by file name elsewhere."""
    field = "id" if contents.format_name in ("COCO", "LVIS", "CocoVID") else "file_name"
    images = map(contents.image_table.value, rows[:_SHOWN_IMAGES])
    names = [ascii(image.get(field) if isinstance(image, dict) else image) for image in images]
    if len(rows) > _SHOWN_IMAGES:
        names.append("...")
    return f" ({'ids ' if field == 'id' else ''}{', '.join(names)})" if rows else ""


def _report_instances(contents: Contents) -> None:
    no_sizes = np.zeros((0, 2), np.int32)
    found, _ = contents.records().validate_for_check(_core.WantedLabels(), no_sizes, 0, usable_cores())
    bare, counts = found.rows_without_usable_box(), found.usable_boxes
    print(f"Images without usable annotations: {len(bare):,}{_name_images(contents, bare)}")
    labels = sorted({*range(len(contents.categories)), *counts})
    _print_counts(
        "Usable instances", ((contents.class_name(label), counts.get(label, 0)) for label in labels)
    )
    if found.spoiled_annotations or found.spoiled_images:
        print(
            f"With faults: {found.spoiled_annotations:,} annotations and {found.spoiled_images:,} images. "
            "`onecopy check` lists them."
        )


def _report_contents(contents: Contents, task: Task) -> None:
    counts = {"images": len(contents), "categories": len(contents.categories)}
    if contents.coco_tables is not None:
        store, name = contents.store, contents.name
        tables = {member: coco.list_table(store, name, member) for member in coco.INDEXES}
        counts = {member: len(table) for member, table in tables.items() if table is not None}
        counts["categories"] = len(contents.categories)
    title = contents.format_name if contents.split is None else f"{contents.format_name}, {contents.split}"
    print(printable(f"{title}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}"))
    for note in (*contents.notes, *contents.losses):
        print(printable(note))
    if task is Task.CLASSIFICATION:
        labels = collections.Counter(contents.image_table.value(row)["label"] for row in range(len(contents)))
        _print_counts(
            "Images",
            ((contents.class_name(label), labels[label]) for label in range(len(contents.categories))),
        )
    elif task is Task.DETECTION and coco.kind_without_boxes(contents) != "captions":
        _report_instances(coco.with_instances(contents))


def _report_scenes(folder: str) -> StoreFile:
    store = scene_tables.open_tables(folder, scene_tables.optional_tables(folder))
    names = map(store.root.key, range(len(store.root)))
    print(f"nuScenes or Lyft: {printable(folder)}")
    _print_counts("Records", ((name, len(member_table(store.root, name) or ())) for name in names))
    return store


def _report_kitti(folder: str) -> StoreFile:
    kitti = onecopy.KITTI(folder)
    parts = {
        "image_path": "images",
        "points_path": "point clouds",
        "calibration": "calibrations",
        "objects": "label files",
    }
    have = collections.Counter(key for frame in kitti for key in parts if frame[key] is not None)
    print(
        f"KITTI: {printable(folder)}: {len(kitti):,} frames, "
        f"{', '.join(f'{have[k]:,} {parts[k]}' for k in parts)}"
    )
    counts = collections.Counter(found["type"] for frame in kitti for found in frame["objects"] or ())
    _print_counts("Instances", counts.most_common())
    return kitti._store


def _import(found: Detected) -> list[StoreFile]:
    if found.format.name == "nuscenes":
        return [_report_scenes(found.request.path)]
    if found.format.name == "kitti":  # `onecopy.KITTI` has more of each frame than the pipeline reads
        return [_report_kitti(found.request.path), found.read().store]
    stores = []
    for split in found.read_splits():
        if isinstance(split, UnreadableSplit):
            print(printable(f"The split {split.name} was not imported: {split.error}"))
        elif isinstance(split, Contents):
            _report_contents(split, found.format.task)
            stores.append(split.store)
    return stores


def run(options: argparse.Namespace) -> None:
    for found in detect_all(request_of(options, needs_images=False)):
        started = time.perf_counter()
        size = format_size(sum(store.size for store in _import(found)))
        seconds = time.perf_counter() - started
        if found.format.task in (Task.CLASSIFICATION, Task.SEGMENTATION):
            print(f"Listed in {seconds:.1f} s. These folders are listed at each open, so nothing is cached.")
        else:
            print(f"In the cache: {size}, after {seconds:.1f} s.")
