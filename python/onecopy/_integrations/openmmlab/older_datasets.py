"""Shares `data_infos` and the like, in mmdetection 2, mmtracking 0 and mmdetection3d before 1.1."""

import functools
import re
from collections.abc import Callable
from typing import Any

from onecopy._integrations.fallback import on_failure_leave
from onecopy._integrations.stored_records import announce_sharing
from onecopy._integrations.watcher import require
from onecopy._integrations.writers import let_libraries_write_proxies
from onecopy._run import notices
from onecopy._sizes import format_size
from onecopy._store import hook_made, store_of
from onecopy._store.edits import MIN_RECORDS, EditableList, EditedRows
from onecopy._store.share import move_into_stores

_LEFT_ALONE = re.compile(r"left dataset(?P<path>.*) alone: (?P<why>.*)")


def share_containers(dataset: Any) -> None:
    name = type(dataset).__name__
    with on_failure_leave(f"the records of {name}"):
        let_libraries_write_proxies()
        report = move_into_stores(dataset)
        if report.moved:
            notices.replaced(
                f"the records of {name}",
                f"shared {report.moved} of the containers in {name}: this rank has "
                f"{format_size(report.saved)} less of its own.",
                subject=f"{name} {getattr(dataset, 'ann_file', '')}",
            )
        for message in report.messages:
            if left := _LEFT_ALONE.fullmatch(message):
                notices.left_alone(name + left["path"], left["why"], at_once=False)


def _share_infos(dataset: Any) -> None:
    """Info pickles have one calibration list in many records, which share() would leave alone. The stock
    classes never write to those lists, so there each record may have its own."""
    infos = vars(dataset).get("data_infos")
    is_stock = type(dataset).__module__.startswith("mmdet3d.")
    if is_stock and type(infos) is list and len(infos) >= MIN_RECORDS:
        with on_failure_leave(f"the records of {type(dataset).__name__}"):
            store = store_of(infos)
            dataset.data_infos = hook_made(EditableList(EditedRows(store)))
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
