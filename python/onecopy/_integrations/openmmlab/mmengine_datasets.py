"""Keeps the records of mmengine's datasets in a store, in the place of `data_bytes`."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Sequence
from typing import Any

from onecopy._integrations.fallback import on_failure_leave
from onecopy._integrations.freed_heap import release_freed_memory_around
from onecopy._integrations.openmmlab import mmengine_arrays
from onecopy._integrations.openmmlab.mmengine_arrays import (
    ArrayAttribute,
    Deferred,
    deferred_records,
    shared_array,
)
from onecopy._integrations.openmmlab.older_datasets import share_containers
from onecopy._integrations.record_cache import (
    BuildSpec,
    BuiltRecords,
    CachedRecords,
    cached_records,
    has_only_code_of,
    report_uncached,
)
from onecopy._integrations.stored_records import StoredRecords, announce_sharing
from onecopy._integrations.watcher import require
from onecopy._run import notices
from onecopy._sizes import format_size

_STOCK = ("mmengine", "mmcv", "mmdet", "mmdet3d")
_NOT_ABOUT_LOADING = ("pipeline", "data_list", *mmengine_arrays.NAMES)


def _stock_packages(kind: type) -> list[str] | None:
    """Returns the frameworks that a dataset's code may come from, or None if any of it is somebody else's.

    A subclass may bring data, such as METAINFO, but no method.
    """
    packages = [package for package in _STOCK if package in sys.modules]
    for base in kind.__mro__:
        is_general = base.__module__.partition(".")[0] in ("torch", "typing", "abc", "builtins")
        if not is_general and not has_only_code_of(vars(base), packages):
            return None
    return packages


def _attributes(dataset: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(dataset).items() if name not in _NOT_ABOUT_LOADING}


def _arguments(dataset: Any) -> Any:
    def is_data(name: str, value: Any) -> bool:
        return not name.startswith(("__", "_abc")) and (
            isinstance(value, type) or not hasattr(value, "__get__")
        )

    bases = [
        base
        for base in type(dataset).__mro__
        if base.__module__.partition(".")[0] not in ("typing", "builtins")
    ]
    class_data = [
        (base, {name: value for name, value in vars(base).items() if is_data(name, value)}) for base in bases
    ]
    return [class_data, _attributes(dataset)]


def _build(dataset: Any, stock_full_init: Any) -> BuiltRecords:
    dataset.serialize_data = False
    try:
        stock_full_init(dataset)
    finally:
        dataset.serialize_data = True
    records, dataset.data_list = dataset.data_list, []
    # mmengine refuses to serialize an empty list, and is left to do so.
    return BuiltRecords(records, _attributes(dataset), "" if records else "it has no records")


def _cached_records(dataset: Any, stock_full_init: Any) -> CachedRecords | BuiltRecords | None:
    kind = type(dataset)
    if dataset.serialize_data is not True:
        report_uncached(kind.__name__, "serialize_data is off")
    elif not isinstance(dataset.ann_file, str):
        report_uncached(kind.__name__, "its annotations are not a local file")
    elif packages := _stock_packages(kind):
        spec = BuildSpec(
            name=kind.__name__,
            packages=packages,
            code=[kind],
            arguments=_arguments(dataset),
            files=[dataset.ann_file],
            build=functools.partial(_build, dataset, stock_full_init),
        )
        return cached_records(spec)
    else:
        report_uncached(kind.__name__, "it has methods that are not mmdetection's or mmdetection3d's own")
    return None


def _load(dataset: Any, stock_full_init: Any) -> None:
    result = _cached_records(dataset, stock_full_init)
    if isinstance(result, CachedRecords):
        for name in _attributes(dataset).keys() - result.effects.keys():
            delattr(dataset, name)
        vars(dataset).update(result.effects, data_list=[])
        dataset.data_bytes, dataset.data_address = Deferred.pair(StoredRecords(result.store))
        result.announce()
    elif result:
        dataset.data_list = result.records
        dataset.data_bytes, dataset.data_address = dataset._serialize_data()
    else:
        stock_full_init(dataset)
        if not dataset.serialize_data:
            share_containers(dataset)


def _wrap_full_init(kind: type) -> None:
    stock = vars(kind)["full_init"]

    @functools.wraps(stock)
    def full_init(self: Any) -> None:
        # An override that calls this one has been through here already.
        if self._fully_initialized or type(self).full_init is not full_init:
            stock(self)
        else:
            _load(self, stock)

    kind.full_init = full_init  # type: ignore[attr-defined]


def _wrap_with_subclasses(kind: Any) -> None:
    if "full_init" in vars(kind) and kind.__module__.partition(".")[0] in _STOCK:
        _wrap_full_init(kind)
    for subclass in kind.__subclasses__():
        _wrap_with_subclasses(subclass)


def _reads_the_arrays(member: Any) -> bool:
    method = inspect.unwrap(member) if type(member) is types.FunctionType else None
    return type(method) is types.FunctionType and any(
        step.opname == "LOAD_ATTR" and step.argval in mmengine_arrays.NAMES
        for step in dis.get_instructions(method)
    )


def _needs_real_arrays(kind: type, base: type) -> bool:
    """Tells whether a subclass handles the arrays itself. Each worker would otherwise have to make them."""
    for subclass in kind.__mro__[: kind.__mro__.index(base)]:
        if "_serialize_data" in vars(subclass) or "_get_serialized_subset" in vars(subclass):
            return True
        if any(map(_reads_the_arrays, vars(subclass).values())):
            return True
    return False


def _store_records(dataset: Any) -> StoredRecords | None:
    name = type(dataset).__name__
    with on_failure_leave(f"the records of {name}"):
        records = StoredRecords.of(dataset.data_list)
        announce_sharing(name, records.store)
        return records
    return None


def _share_arrays(dataset: Any, content: Any, addresses: Any) -> tuple[Any, Any]:
    what = f"{type(dataset).__name__}.data_bytes"
    shared = shared_array(content, what)
    if shared is not content:
        size = format_size(content.nbytes)
        notices.replaced(what, f"shared {what}: ranks with equal bytes have one copy of {size}.")
    return shared, addresses


def _subset(records: StoredRecords, indices: Any) -> StoredRecords:
    """It refuses what mmengine refuses, in the same way."""
    count = len(records)
    if isinstance(indices, int):
        assert -count <= indices < count, f"{indices} is out of dataset length({count})"
        return records.subset(slice(indices) if indices >= 0 else slice(indices, None))
    if not isinstance(indices, Sequence):
        raise TypeError(f"indices should be an int or a sequence of int, not {type(indices)}")
    assert all(-count <= index < count for index in indices), f"an index is out of dataset length({count})"
    return records.subset(indices)


def hook_mmengine(library: Any) -> None:
    base = library.BaseDataset
    require(library, "force_full_init")
    require(
        base, "full_init", "get_data_info", "_serialize_data", "_get_serialized_subset", "_fully_initialized"
    )
    stock_info, stock_subset = base.get_data_info, base._get_serialized_subset
    stock_length, stock_serialize = base.__len__, base._serialize_data

    def ready_records(dataset: Any) -> StoredRecords | None:
        return deferred_records(dataset) if dataset.serialize_data else None

    @functools.wraps(stock_info)
    def get_data_info(self: Any, idx: int) -> Any:
        if (records := ready_records(self)) is None:
            return stock_info(self, idx)
        record = records[idx]
        record["sample_idx"] = idx if idx >= 0 else len(self) + idx
        return record

    @functools.wraps(stock_length)
    def length(self: Any) -> int:
        records = ready_records(self)
        return stock_length(self) if records is None else len(records)

    @functools.wraps(stock_subset)
    def get_serialized_subset(self: Any, indices: Any) -> Any:
        records = deferred_records(self)
        return stock_subset(self, indices) if records is None else Deferred.pair(_subset(records, indices))

    @functools.wraps(stock_serialize)
    def serialize_data(self: Any) -> Any:
        if not self.data_list or _needs_real_arrays(type(self), base):
            arrays = _share_arrays(self, *stock_serialize(self))
        elif records := _store_records(self):
            self.data_list.clear()
            arrays = Deferred.pair(records)
        else:
            arrays = stock_serialize(self)
        with on_failure_leave(f"the freed memory of {type(self).__name__}"):
            release_freed_memory_around(self)
        return arrays

    def init_subclass(kind: Any, /, **options: Any) -> None:
        super(base, kind).__init_subclass__(**options)
        _wrap_with_subclasses(kind)

    base.get_data_info = library.force_full_init(get_data_info)
    base.__len__ = library.force_full_init(length)
    base._serialize_data, base._get_serialized_subset = serialize_data, get_serialized_subset
    base.__init_subclass__ = classmethod(init_subclass)
    for name in mmengine_arrays.NAMES:
        setattr(base, name, ArrayAttribute(name))
    _wrap_with_subclasses(base)
