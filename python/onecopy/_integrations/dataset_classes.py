"""Puts our dataset classes in the place of the libraries' own."""

import functools
import json.encoder
import os
import time
from typing import Any

import onecopy
from onecopy._integrations.watcher import rebind, require
from onecopy._run.notices import say_once
from onecopy._sizes import format_size
from onecopy._store.editable import EditableList
from onecopy._store.editable_dict import EditableDict


@functools.cache
def let_json_write_stand_ins() -> None:
    """Code that never asked for a stand-in must be able to dump one."""
    stock = vars(json.encoder).get("c_make_encoder")

    def make_encoder(markers: Any, default: Any, *others: Any) -> Any:
        def convert(value: Any) -> Any:
            if type(value) is EditableList:
                return list(value)
            return dict(value) if issubclass(type(value), EditableDict) else default(value)

        return stock(markers, convert, *others)  # type: ignore[misc]

    if stock:
        vars(json.encoder)["c_make_encoder"] = make_encoder


def _announcing(construct: Any, name: str) -> Any:
    @functools.wraps(construct)
    def announce(self: Any, *arguments: Any, **options: Any) -> None:
        started = time.perf_counter()
        construct(self, *arguments, **options)
        if self._store:
            source = os.path.basename(vars(self).get("_name") or self._folder)
            say_once(
                f"{name} {self._store.identity}",
                f"replaced {name}: {source} opened in {time.perf_counter() - started:.2f} s, and all "
                f"processes share one copy of {format_size(self._store.size)} where each would parse its "
                "own.",
            )

    return announce


def _graft(stock: type, ours: type, methods: list[str]) -> None:
    """In place, so that subclasses get it, and a pickle still loads in a program without the hooks."""
    require(stock, *methods)
    for name in ("_store", "_name", "_indexed", "_open", *methods):
        setattr(stock, name, getattr(ours, name))
    let_json_write_stand_ins()


def hook_coco(library: Any) -> None:
    queries = ["getAnnIds", "getCatIds", "getImgIds", "loadAnns", "loadCats", "loadImgs"]
    _graft(library.COCO, onecopy.COCO, ["createIndex", *queries])
    library.COCO.__init__ = _announcing(onecopy.COCO.__init__, "COCO")


def hook_lvis(library: Any) -> None:
    _graft(library.LVIS, onecopy.LVIS, ["_create_index", "get_ann_ids", "load_anns", "load_imgs"])
    library.LVIS.__init__ = _announcing(onecopy.LVIS.__init__, "LVIS")


def hook_coco_video(library: Any) -> None:
    _graft(library.CocoVID, onecopy.CocoVID, ["createIndex", "convert_img_to_vid", "get_img_ids_from_vid"])
    library.CocoVID.__init__ = _announcing(onecopy.CocoVID.__init__, "CocoVID")


def _replace(library: Any, name: str) -> None:
    stock = getattr(library, name)
    require(stock, "__load_table__", "__make_reverse_index__", "getind")
    ours = getattr(onecopy, name)
    ours.__init__ = _announcing(ours.__init__, name)
    rebind(name, stock, ours)
    let_json_write_stand_ins()


def hook_nuscenes(library: Any) -> None:
    _replace(library, "NuScenes")


def hook_lyft(library: Any) -> None:
    _replace(library, "LyftDataset")
