"""Rewrites mmsegmentation's records for the native threads."""

import functools
import os
from typing import Any

from onecopy._fast import Unsupported
from onecopy._formats import IGNORED_LABEL
from onecopy._formats.records import stored_name

Info = dict[str, Any]


@functools.lru_cache(16)
def _labels(reduces_zero: bool, renamed: tuple[tuple[int, int], ...]) -> tuple[int, ...]:
    values = [IGNORED_LABEL, *range(254), IGNORED_LABEL] if reduces_zero else range(256)
    labels = tuple(map(dict(renamed).get, values, values))
    if not set(labels) <= set(range(256)):
        raise Unsupported("its label_map has a label that is not from 0 to 255")
    return tuple(map(int, labels))


def label_values(info: Info) -> tuple[int, ...]:
    """Returns the label that LoadAnnotations gives each value in that record's mask."""
    return _labels(bool(info["reduce_zero_label"]), tuple((info.get("label_map") or {}).items()))


def _local(path: Any) -> str | bytes:
    if "://" in os.fspath(path):
        raise Unsupported(f"it reads {path} through a file backend of mmengine")
    return stored_name(path)


def canonical_record(row: int, info: Info, labels: tuple[int, ...]) -> Info:
    """`labels` are the first record's `label_values`, or empty if the threads read no masks."""
    made: Info = {"id": row, "file_name": _local(info["img_path"])}
    if not labels:
        return made
    made["label_map"] = _local(info.get("seg_map_path", ""))
    if info.get("seg_fields") != [] or "reduce_zero_label" not in info or label_values(info) != labels:
        made["annotations"] = [{"fault": "its mask has other rules than that of the first record"}]
    return made
