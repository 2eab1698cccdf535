"""Keeps the records of mmengine's datasets in a store, in the place of `data_bytes`."""

import functools
import pickle
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from onecopy._integrations import provenance
from onecopy._integrations.kept import Built, Kept, announce_sharing, keep_records
from onecopy._integrations.older_openmmlab import share_containers
from onecopy._integrations.packed import PackedRecords
from onecopy._integrations.watcher import require

_STOCK = ("mmengine", "mmdet", "mmdet3d")
_NOT_ABOUT_LOADING = ("pipeline", "data_list", "data_bytes", "data_address")


class _Serialized:
    """Both `data_bytes` and `data_address`, even for code that reads them as mmengine does: record i
    is "bytes" i to i + 1."""

    def __init__(self, records: PackedRecords) -> None:
        self.records = records

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return pickle.dumps(self.records[index.stop - 1], 4)
        return np.int64(range(len(self))[index] + 1)

    def copy(self) -> "_Serialized":
        return self


def _stock_packages(kind: type) -> list[str] | None:
    """Those that a dataset's code comes from. None if any of it is somebody else's: a subclass may
    bring data, such as METAINFO, but no method."""
    packages = [package for package in _STOCK if package in sys.modules]
    used = set()
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("torch", "typing", "abc", "builtins"):
            continue
        if not provenance.has_only_code_of(vars(base), packages):
            return None
        if package in packages:
            if not provenance.has_only_code_of(
                vars(sys.modules[base.__module__]), packages, or_installed=True
            ):
                return None
            used.add(package)
    return sorted(used)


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


def _build(dataset: Any, stock_full_init: Any) -> Built:
    dataset.serialize_data = False
    try:
        stock_full_init(dataset)
    finally:
        dataset.serialize_data = True
    records, dataset.data_list = dataset.data_list, []
    return Built(records, _attributes(dataset))


def _load(dataset: Any, stock_full_init: Any) -> None:
    packages = _stock_packages(type(dataset)) if dataset.serialize_data is True else None
    result = None
    if packages and isinstance(dataset.ann_file, str):
        build = functools.partial(_build, dataset, stock_full_init)
        result = keep_records(
            type(dataset).__name__, packages, _arguments(dataset), [dataset.ann_file], build
        )
    if isinstance(result, Kept):
        for name in _attributes(dataset).keys() - result.effects.keys():
            delattr(dataset, name)
        vars(dataset).update(result.effects, data_list=[])
        dataset.data_bytes = dataset.data_address = _Serialized(PackedRecords(result.store))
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


def _wrap_family(kind: Any) -> None:
    if "full_init" in vars(kind) and kind.__module__.partition(".")[0] in _STOCK:
        _wrap_full_init(kind)
    for subclass in kind.__subclasses__():
        _wrap_family(subclass)


def _serialize_data(self: Any) -> tuple[_Serialized, _Serialized]:
    records = PackedRecords.of(self.data_list)
    announce_sharing(type(self).__name__, records.store)
    self.data_list.clear()
    return (serialized := _Serialized(records)), serialized


def _subset(records: PackedRecords, indices: Any) -> PackedRecords:
    """It refuses what mmengine refuses, in the same way."""
    count = len(records)
    if isinstance(indices, int):
        assert -count <= indices < count, f"{indices} is out of dataset length({count})"
        return records.picked(slice(indices) if indices >= 0 else slice(indices, None))
    if not isinstance(indices, Sequence):
        raise TypeError(f"indices should be an int or a sequence of int, not {type(indices)}")
    assert all(-count <= index < count for index in indices), f"an index is out of dataset length({count})"
    return records.picked(indices)


def hook_mmengine(library: Any) -> None:
    base = library.BaseDataset
    require(
        base, "full_init", "get_data_info", "_serialize_data", "_get_serialized_subset", "_fully_initialized"
    )
    stock_info, stock_subset = base.get_data_info, base._get_serialized_subset

    @functools.wraps(stock_info)
    def get_data_info(self: Any, idx: int) -> Any:
        serialized = vars(self).get("data_bytes")
        if type(serialized) is not _Serialized or not (self.serialize_data and self._fully_initialized):
            return stock_info(self, idx)
        record = serialized.records[idx]
        record["sample_idx"] = idx if idx >= 0 else len(self) + idx
        return record

    def get_serialized_subset(self: Any, indices: Any) -> Any:
        if type(self.data_bytes) is not _Serialized:
            return stock_subset(self, indices)
        return (subset := _Serialized(_subset(self.data_bytes.records, indices))), subset

    def init_subclass(kind: Any, /, **options: Any) -> None:
        super(base, kind).__init_subclass__(**options)
        _wrap_family(kind)

    base.get_data_info, base._get_serialized_subset = get_data_info, get_serialized_subset
    base._serialize_data, base.__init_subclass__ = _serialize_data, classmethod(init_subclass)
    _wrap_family(base)
