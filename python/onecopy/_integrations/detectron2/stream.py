"""Checks detectron2's stream, which hides a dataset and its sampler from the loader."""

from typing import Any

from onecopy._fast import require_tested, require_values


def check(stream: Any) -> None:
    require_tested(stream, "__iter__")
    require_values(stream, shard_sampler=True)
