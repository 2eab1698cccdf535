"""Makes the libraries' own dataset classes read from stores.

They are changed in place, so that subclasses get it, and a pickle names nothing of ours.
"""

import functools
import logging
import os
from collections.abc import Callable
from typing import Any

import onecopy
from onecopy._datasets.base import StoredDataset
from onecopy._datasets.document import open_document
from onecopy._datasets.indexes import Indexes, build_indexes, first_orphan, has_only_integers, oddities
from onecopy._formats import coco, scene_tables
from onecopy._integrations.libraries.open_attempt import OpenAttempt
from onecopy._integrations.libraries.scene_classes import hook_scenes
from onecopy._integrations.watcher import require
from onecopy._integrations.writers import let_libraries_write_proxies
from onecopy._run import notices
from onecopy._store import hook_made
from onecopy._store.edits import EditableList, stored_rows

_COCO_INDEX_NAMES = ("imgs", "anns", "cats", "imgToAnns", "catToImgs")
# Builds an object from a document, given the stock constructor and the arguments that came after the path.
_Fill = Callable[..., None]


def _is_stored(dataset: dict[str, Any]) -> bool:
    return any(stored_rows(dataset.get(member)) for member in coco.INDEXES)


def _document(path: Any) -> dict[str, Any]:
    _, document = open_document(path)
    for member in filter(stored_rows, document.values()):
        hook_made(member)
    if found := oddities(document):  # a warning could be an error, in a program that worked
        notices.say_once(f"{path} {found}", f"{os.fsdecode(path)}: {found}.")
    return document


def _hook_constructor(stock: Any, name: str, parameter: str, fill: _Fill) -> None:
    stock_init = stock.__init__

    @functools.wraps(stock_init)
    def construct(self: Any, *arguments: Any, **options: Any) -> None:
        path = arguments[0] if arguments else options.get(parameter)
        # A pipe can be read only once, and that is the library's to do.
        if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
            stock_init(self, *arguments, **options)
            return
        attempt = OpenAttempt(name, path)
        document = attempt.run(lambda: _document(path))
        if document is None:
            stock_init(self, *arguments, **options)
        else:
            others = {key: value for key, value in options.items() if key != parameter}
            fill(self, stock_init, path, document, *arguments[1:], **others)
        attempt.announce((document or {}).values())

    stock.__init__, stock._name = construct, StoredDataset._name
    let_libraries_write_proxies()


def _hook_indexing(stock: Any, name: str, ours: Callable[[Any], bool | None]) -> None:
    """`ours` is for records in a store. It returns False, or raises, to leave the work to the library."""
    stock_method = getattr(stock, name)

    @functools.wraps(stock_method)
    def index(self: Any) -> None:
        try:
            is_done = _is_stored(self.dataset) and ours(self) is not False
        except Exception:  # the library raises its own, if the fault is the file's
            is_done = False
        if not is_done:
            stock_method(self)

    setattr(stock, name, index)


def _hook_results(stock: Any) -> None:
    """loadRes asserts the exact type of its list, which may be another file's annotations."""
    stock_load = stock.loadRes

    def real(value: Any) -> Any:
        return list(value) if type(value) is EditableList else value

    @functools.wraps(stock_load)
    def load(self: Any, *arguments: Any, **options: Any) -> Any:
        return stock_load(self, *map(real, arguments), **{key: real(value) for key, value in options.items()})

    stock.loadRes = load


def _copy_methods(stock: type, ours: type, methods: list[str]) -> None:
    for name in methods:
        setattr(stock, name, getattr(ours, name))


def _is_its_own(library: Any, module: str, name: str) -> bool:
    """Returns False for another library's class, or ours, that only sits under that name."""
    return bool(getattr(library, name).__module__ == module)


def hook_coco(library: Any) -> None:
    def fill(self: Any, stock_init: Any, _: Any, document: dict[str, Any]) -> None:
        stock_init(self)
        self.dataset = document
        self.createIndex()

    if _is_its_own(library, "pycocotools.coco", "COCO"):
        queries = ["getAnnIds", "getCatIds", "getImgIds", "loadAnns", "loadCats", "loadImgs"]
        require(library.COCO, "createIndex", "loadRes", *queries)
        _hook_results(library.COCO)
        _copy_methods(library.COCO, onecopy.COCO, queries)
        _hook_indexing(library.COCO, "createIndex", onecopy.COCO.createIndex)
        _hook_constructor(library.COCO, "COCO", "annotation_file", fill)


def hook_lvis(library: Any) -> None:
    def fill(self: Any, _: Any, __: Any, document: dict[str, Any]) -> None:
        self.logger, self.dataset = logging.getLogger(library.__name__), document
        self._create_index()

    if _is_its_own(library, "lvis.lvis", "LVIS"):
        queries = ["get_ann_ids", "load_anns", "load_imgs"]
        require(library.LVIS, "_create_index", *queries)
        _copy_methods(library.LVIS, onecopy.LVIS, queries)
        _hook_indexing(library.LVIS, "_create_index", onecopy.LVIS._create_index)
        _hook_constructor(library.LVIS, "LVIS", "annotation_path", fill)


def hook_coco_video(library: Any) -> None:
    def fill(self: Any, _: Any, __: Any, document: dict[str, Any], load_img_as_vid: bool = False) -> None:
        self.load_img_as_vid, self.dataset = load_img_as_vid, document
        self.createIndex()
        self.img_ann_map, self.cat_img_map = self.imgToAnns, self.catToImgs

    methods = ["convert_img_to_vid", "get_img_ids_from_vid"]
    require(library.CocoVID, "createIndex", *methods)
    _copy_methods(library.CocoVID, onecopy.CocoVID, methods)
    _hook_indexing(library.CocoVID, "createIndex", onecopy.CocoVID.createIndex)
    _hook_constructor(library.CocoVID, "CocoVID", "annotation_file", fill)


def _index_as_faster_coco_eval(self: Any, stock_index: Any) -> bool:
    dataset = self.dataset
    # It turns any other image id into an integer, in the record.
    if not (
        has_only_integers(dataset.get("images", []), "id")
        and has_only_integers(dataset.get("annotations", []), "image_id")
    ):
        return False
    indexes: Indexes = build_indexes(dataset, self._name)
    # Its own code sees the records that it warns of, or that some releases drop, and logs as ever.
    odd = {record["id"]: record for record in (indexes.annotations.get(0), first_orphan(dataset)) if record}
    self.dataset = {"images": [], "annotations": list(odd.values()), "categories": []}
    try:
        stock_index(self)
    finally:
        self.dataset = dataset
    if len(self.anns) != len(odd):
        return False
    ours = {id(getattr(self, name)): index for name, index in zip(_COCO_INDEX_NAMES, indexes, strict=True)}
    vars(self).update({name: ours[id(value)] for name, value in vars(self).items() if id(value) in ours})
    return True


def hook_faster_coco_eval(library: Any) -> None:
    """Its queries differ from pycocotools' in small ways, so they stay its own."""

    def fill(self: Any, stock_init: Any, path: Any, document: Any, *others: Any, **options: Any) -> None:
        stock_init(self, None, *others, **options)
        if hasattr(self, "annotation_file"):
            self.annotation_file = path
        self.dataset = document
        self.createIndex()

    stock = library.COCO
    require(stock, "createIndex", "loadRes")
    _hook_results(stock)
    index = functools.partial(_index_as_faster_coco_eval, stock_index=stock.createIndex)
    _hook_indexing(stock, "createIndex", index)
    _hook_constructor(stock, "faster-coco-eval's COCO", "annotation_file", fill)


def hook_nuscenes(library: Any) -> None:
    hook_scenes(library.NuScenes, "table_root", scene_tables.NUSCENES_EXTRAS)


def hook_lyft(library: Any) -> None:
    hook_scenes(library.LyftDataset, "json_path", scene_tables.LYFT_OPTIONAL)
