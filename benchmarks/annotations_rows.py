"""Importing, opening and reading an annotation file."""

import gc
import hashlib
import itertools
import json
import os
import pickle
import random
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from harness import (
    MIB,
    Row,
    empty_the_cache,
    in_forked_child,
    in_fresh_process,
    later_opens_row,
    microseconds_each,
    require_equal,
)
from onecopy import vision
from onecopy._os.linux.cgroups import read_figures

_REPEATS = 5


def _digest(records: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for record in records:
        digest.update(json.dumps(record).encode())
    return digest.hexdigest()


def _gain_in_forked_child(read_all: Callable[[], object]) -> int:
    def dirty() -> int:
        figures = read_figures(Path("/proc/self/smaps_rollup"))
        return figures["Private_Dirty"]

    def gain() -> int:
        before = dirty()
        read_all()
        return dirty() - before

    os.sync()  # a store's pages count as dirty until they are written back
    return int(in_forked_child(gain))


def open_with_pycocotools(path: str) -> dict[str, Any]:
    from pycocotools.coco import COCO

    started = time.perf_counter()
    coco = COCO(path)
    seconds = time.perf_counter() - started
    gc.disable()  # only to save time from here on
    records = [{**image, "annotations": coco.imgToAnns[image["id"]]} for image in coco.dataset["images"]]
    return {
        "seconds": seconds,
        "gain": _gain_in_forked_child(lambda: sum(len(pickle.dumps(record)) for record in records)),
        "digest": _digest(records),
    }


def open_with_onecopy(path: str) -> dict[str, Any]:
    started = time.perf_counter()
    dataset = vision.Detection(path, ".")
    opened = time.perf_counter()
    record = dataset[0]
    return {
        "seconds": time.perf_counter() - started,
        "seconds_without_record": opened - started,
        "annotations": len(record["annotations"]),
        "size": dataset._store.size,
    }


def read_everything(path: str) -> dict[str, Any]:
    dataset = vision.Detection(path, ".")
    gain = _gain_in_forked_child(lambda: sum(len(pickle.dumps(record)) for record in dataset))
    return {"gain": gain, "digest": _digest(dataset)}


def time_records(path: str) -> dict[str, Any]:
    """Microseconds to make and drop one record, in shuffled order. The peers read from one buffer, as
    detectron2's serialized list does."""
    import msgspec

    dataset = vision.Detection(path, ".")

    def reader(
        dumps: Callable[[Any], bytes], loads: Callable[[Any], Any]
    ) -> tuple[Callable[[int], Any], int]:
        pieces = [dumps(record) for record in dataset]
        starts = [0, *itertools.accumulate(map(len, pieces))]
        buffer = memoryview(b"".join(pieces))
        return lambda index: loads(buffer[starts[index] : starts[index + 1]]), len(buffer)

    from_pickle, pickled_size = reader(lambda record: pickle.dumps(record, 5), pickle.loads)
    from_msgspec, _ = reader(msgspec.msgpack.encode, msgspec.msgpack.Decoder().decode)
    readers: dict[str, Callable[[int], Any]] = {
        "onecopy": dataset.__getitem__,
        "pickle": from_pickle,
        "msgspec": from_msgspec,
    }
    order = random.Random(0).sample(range(len(dataset)), len(dataset))
    return {"pickled_size": pickled_size, **microseconds_each(readers, order)}


def first_import(path: str) -> dict[str, Any]:
    empty_the_cache()
    return in_fresh_process(open_with_onecopy, path)


def measure(path: str) -> list[Row]:
    peer = in_fresh_process(open_with_pycocotools, path)
    imports = [first_import(path) for _ in range(_REPEATS)]
    first = statistics.median(run["seconds"] for run in imports)
    peak = max(run["peak_private"] for run in imports) / MIB
    size = imports[0]["size"] / MIB
    later = statistics.median(in_fresh_process(open_with_onecopy, path)["seconds"] for _ in range(_REPEATS))
    read = in_fresh_process(read_everything, path)
    require_equal("the records of onecopy and pycocotools", read["digest"], peer["digest"])
    record = in_fresh_process(time_records, path)

    slow, peer_peak = peer["seconds"], peer["peak_private"] / MIB
    pickled, gain, peer_gain = record["pickled_size"] / MIB, read["gain"] / MIB, peer["gain"] / MIB
    on_pickle, on_msgspec = record["pickle"] / record["onecopy"], record["msgspec"] / record["onecopy"]
    return [
        Row(
            "first import",
            f"{first:.2f} s",
            f"pycocotools {slow:.1f} s",
            f"{slow / first:.1f}x",
            "15x",
            slow / first >= 15,
        ),
        Row(
            "its peak private memory",
            f"{peak:.0f} MiB",
            f"{peer_peak:,.0f} MiB",
            f"{peer_peak / peak:.0f}x",
            "300 MiB",
            peak <= 300,
        ),
        later_opens_row(later, slow),
        Row(
            "store size",
            f"{size:.0f} MiB",
            f"pickled records {pickled:.0f} MiB",
            f"{pickled / size:.1f}x",
            "170 MiB",
            size <= 170,
        ),
        Row(
            "one image's record",
            f"{record['onecopy']:.1f} us",
            f"pickle {record['pickle']:.1f} us, msgspec {record['msgspec']:.1f} us",
            f"{on_pickle:.2f}x, {on_msgspec:.2f}x",
            "1.5x, 1x",
            on_pickle >= 1.5 and on_msgspec > 1,
        ),
        Row(
            "private memory gained by reading every record",
            f"{gain:.1f} MiB",
            f"a forked list {peer_gain:,.0f} MiB",
            f"{peer_gain / gain:,.0f}x",
            "5 MiB",
            gain <= 5,
        ),
    ]
