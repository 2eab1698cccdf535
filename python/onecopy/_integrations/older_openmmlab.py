"""Shares `data_infos` and the like, in mmdetection 2, mmtracking 0 and mmdetection3d before 1.1."""

import functools
from typing import Any

from onecopy._integrations.dataset_classes import let_json_write_stand_ins
from onecopy._integrations.notices import say_once
from onecopy._integrations.watcher import require
from onecopy._sizes import format_size
from onecopy._store.share import move_into_stores


def share_containers(dataset: Any) -> None:
    let_json_write_stand_ins()
    report = move_into_stores(dataset)
    if report.moved:
        name = type(dataset).__name__
        say_once(
            f"{name} {getattr(dataset, 'ann_file', '')}",
            f"shared the records of {name}: each rank has {format_size(report.saved)} less of its own, and "
            "its "
            "workers copy none of them.",
        )


def _share_once_built(kind: Any) -> None:
    require(kind, "load_annotations")
    stock = kind.__init__

    @functools.wraps(stock)
    def construct(self: Any, *arguments: Any, **options: Any) -> None:
        stock(self, *arguments, **options)
        share_containers(self)

    kind.__init__ = construct


def hook_mmdet(library: Any) -> None:
    _share_once_built(library.CustomDataset)


def hook_mmdet3d(library: Any) -> None:
    _share_once_built(library.Custom3DDataset)
