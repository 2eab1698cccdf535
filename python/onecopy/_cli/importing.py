"""`onecopy import PATH`."""

import argparse
import collections
import itertools
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from typing import Any

import onecopy
from onecopy._datasets import queries
from onecopy._datasets.document import COCO_INDEXES, open_document, require_coco_members
from onecopy._datasets.folder_kinds import find_folders
from onecopy._datasets.scene_store import open_tables, optional_tables
from onecopy._progress import printable
from onecopy._sizes import format_size
from onecopy._store.json_import import member_table
from onecopy._store.store_file import StoreFile

_SHOWN_IDS = 5


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("import", help="fill the cache from a dataset, and say what is in it")
    parser.add_argument(
        "path", metavar="PATH", help="a COCO, LVIS or CocoVID file; a nuScenes, Lyft or KITTI folder"
    )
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


def _is_usable(annotation: Any) -> bool:
    if annotation.get("iscrowd") or annotation.get("ignore"):
        return False
    match annotation.get("bbox"):
        case [_, _, int() | float() as width, int() | float() as height]:
            return width > 0 and height > 0
    return True


def _instances(annotations: Any) -> Iterator[tuple[Any, Any]]:
    """The image and the category of each usable one."""
    for annotation in annotations:
        for instance in annotation.get("segments_info") or [annotation]:
            if type(instance) is dict and _is_usable(instance):
                yield annotation["image_id"], instance.get("category_id")


def _report_coco(path: str) -> StoreFile:
    store, document = open_document(path, COCO_INDEXES)
    require_coco_members(document, path)
    images = document.get("images", [])
    first = images[0] if len(images) and type(images[0]) is dict else {}
    is_video = "videos" in document and "video_id" in first
    coco = onecopy.CocoVID(path) if is_video else onecopy.COCO(path)
    kind = "CocoVID" if is_video else "LVIS" if "neg_category_ids" in first else "COCO"
    members = [key for key in ("videos", "images", "annotations", "categories") if key in document]
    print(f"{kind}: {', '.join(f'{len(document[key]):,} {key}' for key in members)}")
    labelled: set[Any] = set()
    counts: collections.Counter[Any] = collections.Counter()
    for image, category in _instances(document.get("annotations", ())):
        labelled.add(image)
        counts[category] += 1
    bare = [image for image in queries.select_all(images).field("id") if image not in labelled]
    shown = ", ".join(itertools.chain(map(ascii, bare[:_SHOWN_IDS]), ["..."] * (len(bare) > _SHOWN_IDS)))
    print(f"Images without usable annotations: {len(bare):,}" + (f" (ids {shown})" if bare else ""))
    names = {key: category.get("name", key) for key, category in coco.cats.items()}
    names |= {key: f"(unlisted {key!r})" for key in counts if key not in names and key is not None}
    _print_counts("Usable instances", ((name, counts[key]) for key, name in names.items()))
    return coco._store or store


def _report_scenes(folder: str) -> StoreFile:
    store = open_tables(folder, optional_tables(folder))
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


def run(options: argparse.Namespace) -> None:
    reporters = {"coco": _report_coco, "scenes": _report_scenes, "kitti": _report_kitti}
    for kind, path in find_folders(options.path) if os.path.isdir(options.path) else [("coco", options.path)]:
        started = time.perf_counter()
        store = reporters[kind](path)
        print(f"In the cache: {format_size(store.size)}, after {time.perf_counter() - started:.1f} s.")
