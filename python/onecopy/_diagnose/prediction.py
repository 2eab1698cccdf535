"""Predicts the memory that a job's annotations take, from a sample of their records."""

import json
import sys
from typing import Any

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._diagnose.findings import Finding
from onecopy._formats import Request, coco, detect, scene_tables
from onecopy._sizes import format_size
from onecopy._store import member_table

_SAMPLE = 4000
_INDEX_BYTES = 100  # for each record, in the dicts and lists that find it
# With onecopy, each process has its decoder and held records, and most datasets a list of image ids.
_PROCESS_BYTES, _ID_BYTES = 1 << 20, 40


def _object_bytes(value: Any) -> int:
    """Keys are left out: json.load makes one object of each."""
    if value is None or (isinstance(value, int) and -5 <= value <= 256):
        return 0
    parts = value.values() if type(value) is dict else value if type(value) is list else ()
    return -(-sys.getsizeof(value) // 16) * 16 + sum(map(_object_bytes, parts))


def _parsed_bytes(table: _core.Table) -> int:
    rows = range(0, len(table), max(1, len(table) // _SAMPLE))
    # Through text, so that lists have the spare room that json.load leaves in them.
    sample = sum(_object_bytes(json.loads(json.dumps(table.value(row), default=repr))) for row in rows)
    return sample * len(table) // max(1, len(rows))


def _store_and_tables(request: Request) -> tuple[StoreFile, dict[str, _core.Table]]:
    found = detect(request)
    path = found.request.path
    if found.format.name == "nuscenes":
        store = scene_tables.open_tables(path, scene_tables.optional_tables(path))
    elif found.format.name == "coco":
        store = coco.open_store(path)  # of any JSON object, whether it has images or not
    else:
        store = found.read().store
        return store, {"images": store.root}
    names = set(map(store.root.key, range(len(store.root))))
    return store, {name: table for name in names if (table := member_table(store.root, name)) is not None}


def predict(request: Request, ranks: int, workers: int) -> dict[str, int]:
    store, tables = _store_and_tables(request)
    records = sum(map(_parsed_bytes, tables.values()))
    rank = records + _INDEX_BYTES * sum(map(len, tables.values()))
    own = _PROCESS_BYTES + _ID_BYTES * len(tables.get("images", ()))
    return {
        "ranks": ranks,
        "workers": workers,
        "plain_at_start": ranks * rank,
        "plain": ranks * (rank + workers * records),
        "with_onecopy": store.size + ranks * (1 + workers) * own,
    }


def describe(prediction: dict[str, int]) -> dict[str, str]:
    start, plain, ours = (format_size(prediction[key]) for key in ("plain_at_start", "plain", "with_onecopy"))
    return {
        "Annotations": "for {ranks} ranks with {workers} workers each".format(**prediction),
        "  plain": f"{start} at the start, and {plain} once all workers have read them or were spawned",
        "  with onecopy": ours,
    }


def judge(prediction: dict[str, int], left: int) -> list[Finding]:
    if prediction["plain"] <= left / 2:
        return []
    plain = format_size(prediction["plain"])
    message = f"the annotations alone would take {plain}, and {format_size(left)} is left"
    fix = f"Start the job with `onecopy run`, and they take {format_size(prediction['with_onecopy'])}."
    if prediction["with_onecopy"] > left:
        fix += " That is still too much: use fewer processes, or more memory."
    return [
        Finding("error" if prediction["plain"] > left else "warning", "annotations-too-large", message, fix)
    ]
