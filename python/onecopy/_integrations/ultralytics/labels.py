"""Shares the labels and file names of Ultralytics' datasets, once each is built."""

import functools
from typing import Any

from onecopy._integrations.fallback import on_failure_leave
from onecopy._integrations.freed_heap import release_freed_memory
from onecopy._integrations.record_lists import SharedRecords, references_to, share_records
from onecopy._integrations.watcher import require
from onecopy._integrations.writers import let_libraries_write_proxies
from onecopy._run import notices
from onecopy._sizes import format_size
from onecopy._store.edits import MIN_RECORDS

_FILE_LISTS = ("im_files", "label_files", "npy_files")


def _objection(attributes: dict[str, Any], name: str) -> str | None:
    if type(attributes.get(name)) is not list:
        return "they are not a list, as they are in the releases that onecopy knows"
    if len(attributes[name]) < MIN_RECORDS:
        return f"one such dataset, as for validation, has fewer than {MIN_RECORDS} images"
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
    let_libraries_write_proxies()
    labels = _replace(attributes, "labels")
    if labels is None:
        notices.left_alone(what, "most are not plain data, or something else refers to them")
        return
    size = format_size(labels.store.size)
    notices.replaced(
        what,
        f"shared {len(labels.proxy) - labels.left:,} of the {len(labels.proxy):,} labels of "
        f"{type(dataset).__name__}: ranks and workers read one copy of {size}.",
        subject=labels.store.identity,
    )
    # The names were made among the labels, and would keep that memory from being returned.
    with on_failure_leave(f"the file names of {type(dataset).__name__}"):
        for name in _FILE_LISTS:
            if not _objection(attributes, name):
                _replace(attributes, name)
    release_freed_memory()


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
