"""Shares the labels and file names of Ultralytics' datasets, once each is built."""

import functools
import weakref
from typing import Any

from onecopy._integrations.dataset_classes import let_json_write_stand_ins
from onecopy._integrations.freed_heap import give_back_memory
from onecopy._integrations.record_lists import SharedRecords, references_to, share_records
from onecopy._integrations.stepping_aside import on_failure_leave
from onecopy._integrations.watcher import require
from onecopy._run import notices
from onecopy._sizes import format_size
from onecopy._store.edits import EditedRows
from onecopy._store.stand_ins import MIN_RECORDS

_FILE_LISTS = ("im_files", "label_files", "npy_files")
_label_tables: weakref.WeakSet[EditedRows] = weakref.WeakSet()


def _objection(attributes: dict[str, Any], name: str) -> str | None:
    if type(attributes.get(name)) is not list:
        return "they are not a list, as they are in the releases that onecopy knows"
    if len(attributes[name]) < MIN_RECORDS:
        return f"there are fewer than {MIN_RECORDS}"
    if references_to(attributes, name) > 1:
        return "something else refers to their list"
    return None


def _replace(attributes: dict[str, Any], name: str) -> SharedRecords | None:
    if shared := share_records(attributes[name]):
        attributes[name] = shared.proxy
    return shared


def _share(dataset: Any, what: str) -> None:
    attributes = vars(dataset)
    if objection := _objection(attributes, "labels"):
        notices.left_alone(what, objection, at_once=False)
        return
    let_json_write_stand_ins()
    labels = _replace(attributes, "labels")
    if labels is None:
        notices.left_alone(what, "most are not plain data, or something else refers to them")
        return
    _label_tables.add(labels.rows)
    size = format_size(labels.rows.store.size)
    notices.replaced(
        what,
        f"shared {len(labels.proxy) - labels.left:,} of the {len(labels.proxy):,} labels of "
        f"{type(dataset).__name__}: ranks and workers read one copy of {size}.",
        subject=labels.rows.store.identity,
    )
    # The names were made among the labels, and would keep that memory from being returned.
    with on_failure_leave(f"the file names of {type(dataset).__name__}"):
        for name in _FILE_LISTS:
            if not _objection(attributes, name):
                _replace(attributes, name)
    give_back_memory()


def hook_dataset(library: Any) -> None:
    require(library.BaseDataset, "get_labels", "get_image_and_label")
    stock = library.BaseDataset.__init__

    @functools.wraps(stock)
    def construct(self: Any, *arguments: Any, **options: Any) -> None:
        stock(self, *arguments, **options)
        what = f"the labels of {type(self).__name__}"
        with on_failure_leave(what):
            _share(self, what)

    library.BaseDataset.__init__ = construct


def _release_labels() -> None:
    """Plots and class counts hold every label at once. A table looks for labels that nobody has any more
    only when it is read, and the trainer may never read it again."""
    crowded = [rows for rows in _label_tables if len(rows.held()) >= MIN_RECORDS]
    for rows in crowded:
        rows.release()
    if crowded:
        give_back_memory()


def hook_trainer(library: Any) -> None:
    require(library.BaseTrainer, "run_callbacks")
    stock = library.BaseTrainer.run_callbacks

    @functools.wraps(stock)
    def run_callbacks(self: Any, event: str, *arguments: Any, **options: Any) -> Any:
        result = stock(self, event, *arguments, **options)
        if event == "on_train_epoch_start":
            with on_failure_leave("the labels that the trainer has read"):
                _release_labels()
        return result

    library.BaseTrainer.run_callbacks = run_callbacks
