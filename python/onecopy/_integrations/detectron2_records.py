"""Keeps what detectron2's get_detection_dataset_dicts returns, with its metadata and its log."""

import contextlib
import functools
import inspect
import logging
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from onecopy._integrations import provenance
from onecopy._integrations.kept import Built, Kept, Recipe, keep_records, leave_loading
from onecopy._integrations.stepping_aside import on_failure_leave
from onecopy._integrations.watcher import rebind, require
from onecopy._integrations.writers import let_libraries_write_stand_ins
from onecopy._store.editable import EditableList
from onecopy._store.edits import EditedRows
from onecopy._store.handles import hook_made
from onecopy._store.plain import take_census

_NAME = "get_detection_dataset_dicts"
# What building did beside the records, in order: a kind, and its arguments.
_Effects = list[tuple[str, tuple[Any, ...]]]


def _registration(build: Any, name: str) -> tuple[Any, list[str]] | None:
    """The arguments and files of a dataset that detectron2's own code loads, or None."""
    load = build.DatasetCatalog.data.get(name)
    if type(load) is not types.FunctionType or not provenance.has_only_code_of({name: load}, ["detectron2"]):
        return None
    given = [cell.cell_contents for cell in load.__closure__ or ()]
    files = [
        os.fspath(path) for path in given if isinstance(path, str | os.PathLike) and os.path.isfile(path)
    ]
    return ([load.__module__, load.__qualname__, given, load.__defaults__], files) if files else None


class _Recorder(logging.Handler):
    def __init__(self, effects: _Effects) -> None:
        super().__init__()
        self._effects = effects

    def emit(self, record: logging.LogRecord) -> None:
        if not record.getMessage().endswith(" seconds."):  # true of this run alone
            self._effects.append(("log", (record.name, record.levelno, record.getMessage())))


@contextlib.contextmanager
def _recording(build: Any) -> Iterator[_Effects]:
    """Messages are held back, to be logged with the other effects. Metadata is set now too."""
    effects: _Effects = []
    logger, metadata = logging.getLogger("detectron2"), sys.modules["detectron2.data.catalog"].Metadata
    stock_set, stock_log = metadata.__setattr__, build.log_first_n
    settings = logger.handlers, logger.propagate, logger.level

    def set_metadata(self: Any, key: str, value: Any) -> None:
        effects.append(("set", (self.name, key, value)))
        stock_set(self, key, value)

    metadata.__setattr__ = set_metadata
    build.log_first_n = lambda level, message, **_: effects.append(("table", (level, message)))
    logger.handlers, logger.propagate = [_Recorder(effects)], False
    logger.setLevel(logging.DEBUG)
    try:
        yield effects
    finally:
        metadata.__setattr__, build.log_first_n = stock_set, stock_log
        logger.handlers, logger.propagate, level = settings
        logger.setLevel(level)


def _class_names(build: Any, names: Iterable[str]) -> list[Any]:
    return [build.MetadataCatalog.get(name).get("thing_classes") for name in names]


def _repeat(build: Any, effects: _Effects, *kinds: str) -> None:
    for kind, arguments in (effect for effect in effects if effect[0] in kinds):
        if kind == "set":
            setattr(build.MetadataCatalog.get(arguments[0]), *arguments[1:])
        elif kind == "log":
            logging.getLogger(arguments[0]).log(arguments[1], "%s", arguments[2])
        else:
            build.log_first_n(*arguments, name=build.__name__, key="message")


def _recipe(build: Any, stock: Any, arguments: dict[str, Any], names: list[str]) -> Recipe | None:
    title = "+".join(names)
    known = [registration for name in names if (registration := _registration(build, name))]
    if len(known) < len(names):
        leave_loading(title, "it is not one that detectron2's own code loads from a local file")
        return None
    if arguments.get("proposal_files"):
        leave_loading(title, "it has proposal files")
        return None

    def build_dicts() -> Built:
        with _recording(build) as effects:
            records = stock(**arguments)
        is_plain = type(records) is list and take_census(records) is not None
        return Built(
            records, (effects, _class_names(build, names)), "" if is_plain else "its records hold objects"
        )

    key = [{**arguments, "names": names}, [given for given, _ in known]]
    files = [file for _, own in known for file in own]
    code = [stock, *(build.DatasetCatalog.data[name] for name in names)]
    return Recipe(title, ["detectron2"], code, key, files, build_dicts)


def _kept_dicts(build: Any, stock: Any, arguments: dict[str, Any]) -> Any:
    names, recipe = arguments.get("names"), None
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not names:
        return None
    with on_failure_leave("the loading of a detectron2 dataset"):
        recipe = _recipe(build, stock, arguments, list(names))
    if recipe is None or (result := keep_records(recipe)) is None:
        return None
    effects, class_names = result.effects
    _repeat(build, effects, "set")
    if class_names != _class_names(build, names):
        leave_loading(recipe.name, "its class names differ from those that it was built with")
        return None
    _repeat(build, effects, "log", "table")
    if not isinstance(result, Kept):
        return result.records
    let_libraries_write_stand_ins()
    result.announce()
    return hook_made(EditableList(EditedRows(result.store)))


def hook_build(library: Any) -> None:
    require(library, _NAME, "DatasetCatalog", "MetadataCatalog", "log_first_n")
    stock = getattr(library, _NAME)
    signature = inspect.signature(stock)

    @functools.wraps(stock)
    def get_dicts(*arguments: Any, **options: Any) -> Any:
        try:
            bound = signature.bind(*arguments, **options)
        except TypeError:
            return stock(*arguments, **options)  # which raises it in Python's own words
        bound.apply_defaults()
        records = _kept_dicts(library, stock, dict(bound.arguments))
        return stock(*arguments, **options) if records is None else records

    rebind(_NAME, stock, get_dicts)
