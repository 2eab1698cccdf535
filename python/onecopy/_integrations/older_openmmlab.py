"""Shares `data_infos` and the like, in mmdetection 2, mmtracking 0 and mmdetection3d before 1.1."""

import functools
from collections.abc import Callable
from typing import Any

from onecopy._integrations.dataset_classes import let_json_write_stand_ins
from onecopy._integrations.kept import announce_sharing
from onecopy._integrations.watcher import require
from onecopy._run.notices import say_once
from onecopy._sizes import format_size
from onecopy._store.containers import store_of
from onecopy._store.editable import EditableList
from onecopy._store.edits import EditedRows
from onecopy._store.share import move_into_stores
from onecopy._store.stand_ins import MIN_RECORDS


def share_containers(dataset: Any) -> None:
    let_json_write_stand_ins()
    report = move_into_stores(dataset)
    if report.moved:
        name = type(dataset).__name__
        say_once(
            f"{name} {getattr(dataset, 'ann_file', '')}",
            f"shared the records of {name}: each rank has {format_size(report.saved)} less of its own, and "
            "its workers copy none of them.",
        )


def _share_infos(dataset: Any) -> None:
    """Info pickles have one calibration list in many records, which share() would leave alone. The stock
    classes never write to those lists, so there each record may have its own."""
    infos = vars(dataset).get("data_infos")
    is_stock = type(dataset).__module__.startswith("mmdet3d.")
    if is_stock and type(infos) is list and len(infos) >= MIN_RECORDS:
        store = store_of(infos)
        dataset.data_infos = EditableList(EditedRows(store))
        announce_sharing(type(dataset).__name__, store)
    del infos
    share_containers(dataset)


def _once_built(kind: Any, action: Callable[[Any], None]) -> None:
    require(kind, "load_annotations")
    stock = kind.__init__

    @functools.wraps(stock)
    def construct(self: Any, *arguments: Any, **options: Any) -> None:
        stock(self, *arguments, **options)
        action(self)

    kind.__init__ = construct


def hook_mmdet(library: Any) -> None:
    _once_built(library.CustomDataset, share_containers)


def hook_mmdet3d(library: Any) -> None:
    _once_built(library.Custom3DDataset, _share_infos)
