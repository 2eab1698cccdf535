"""Caches what detectron2's get_detection_dataset_dicts returns, with its metadata and its log."""

import contextlib
import functools
import inspect
import logging
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from onecopy._integrations.fallback import on_failure_leave
from onecopy._integrations.record_cache import (
    BuildSpec,
    BuiltRecords,
    CachedRecords,
    cached_records,
    has_only_code_of,
    report_uncached,
)
from onecopy._integrations.watcher import rebind, require
from onecopy._integrations.writers import let_libraries_write_proxies
from onecopy._store import hook_made, measure_plain
from onecopy._store.edits import EditableList, EditedRows

_NAME = "get_detection_dataset_dicts"


class _MetadataSet(NamedTuple):
    dataset: str
    key: str
    value: object


class _Logged(NamedTuple):
    logger: str
    level: int
    message: str


class _LoggedOnce(NamedTuple):
    """This message went through log_first_n, as the table of classes does."""

    level: int
    message: str


# Building does these things, in this order, besides making the records.
_Effects = list[_MetadataSet | _Logged | _LoggedOnce]


def _registration(build: Any, name: str) -> tuple[Any, list[str]] | None:
    """Returns the arguments and files of a dataset that detectron2's own code loads, or None."""
    load = build.DatasetCatalog.data.get(name)
    if type(load) is not types.FunctionType or not has_only_code_of({name: load}, ["detectron2"]):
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
        if not record.getMessage().endswith(" seconds."):  # a time is true of this run alone
            self._effects.append(_Logged(record.name, record.levelno, record.getMessage()))


@contextlib.contextmanager
def _recording(build: Any) -> Iterator[_Effects]:
    """Messages are held back, to be logged with the other effects. Metadata is set now too."""
    effects: _Effects = []
    logger, metadata = logging.getLogger("detectron2"), sys.modules["detectron2.data.catalog"].Metadata
    stock_set, stock_log = metadata.__setattr__, build.log_first_n
    settings = logger.handlers, logger.propagate, logger.level

    def set_metadata(self: Any, key: str, value: Any) -> None:
        effects.append(_MetadataSet(self.name, key, value))
        stock_set(self, key, value)

    metadata.__setattr__ = set_metadata
    build.log_first_n = lambda level, message, **_: effects.append(_LoggedOnce(level, message))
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


def _set_metadata_again(build: Any, effects: _Effects) -> None:
    for effect in effects:
        if isinstance(effect, _MetadataSet):
            setattr(build.MetadataCatalog.get(effect.dataset), effect.key, effect.value)


def _log_again(build: Any, effects: _Effects) -> None:
    for effect in effects:
        if isinstance(effect, _Logged):
            logging.getLogger(effect.logger).log(effect.level, "%s", effect.message)
        elif isinstance(effect, _LoggedOnce):
            build.log_first_n(effect.level, effect.message, name=build.__name__, key="message")


def _build_spec(build: Any, stock: Any, arguments: dict[str, Any], names: list[str]) -> BuildSpec | None:
    title = "+".join(names)
    known = [registration for name in names if (registration := _registration(build, name))]
    if len(known) < len(names):
        report_uncached(title, "it is not one that detectron2's own code loads from a local file")
        return None
    if arguments.get("proposal_files"):
        report_uncached(title, "it has proposal files")
        return None

    def build_dicts() -> BuiltRecords:
        with _recording(build) as effects:
            records = stock(**arguments)
        is_plain = type(records) is list and measure_plain(records) is not None
        objection = "" if is_plain else "its records hold objects"
        return BuiltRecords(records, (effects, _class_names(build, names)), objection)

    key = [{**arguments, "names": names}, [given for given, _ in known]]
    files = [file for _, own in known for file in own]
    code = [stock, *(build.DatasetCatalog.data[name] for name in names)]
    return BuildSpec(title, packages=["detectron2"], code=code, arguments=key, files=files, build=build_dicts)


def _cached_dicts(build: Any, stock: Any, arguments: dict[str, Any]) -> Any:
    names = arguments.get("names")
    if isinstance(names, str):
        names = [names]
    if not isinstance(names, list | tuple) or not names:
        return None
    spec = None
    with on_failure_leave("the loading of a detectron2 dataset"):
        spec = _build_spec(build, stock, arguments, list(names))
    if spec is None or (result := cached_records(spec)) is None:
        return None
    effects, class_names = result.effects
    _set_metadata_again(build, effects)
    if class_names != _class_names(build, names):
        report_uncached(spec.name, "its class names differ from those that it was built with")
        return None
    _log_again(build, effects)
    if not isinstance(result, CachedRecords):
        return result.records
    let_libraries_write_proxies()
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
        records = _cached_dicts(library, stock, dict(bound.arguments))
        return stock(*arguments, **options) if records is None else records

    rebind(_NAME, stock, get_dicts)
