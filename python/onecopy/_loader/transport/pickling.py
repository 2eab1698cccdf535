"""Pickles tensors without shared memory, and takes what the pickle module alone would refuse."""

import contextlib
import io
import pickle
import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import torch

from onecopy import _core
from onecopy._loader.transport import storages
from onecopy._sending import sending

# Smaller buffers are copied with the pickle, so keeping a batch's labels pins none of its memory.
LARGE_BUFFER = 1 << 16

Reduction = Any  # what __reduce__ returns, or NotImplemented

_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


def _rebuild_storage(buffer: memoryview | bytearray) -> storages.Storage:
    if not len(buffer):
        return storages.Untyped(0)
    return storages.untyped_storage(torch.frombuffer(buffer, dtype=torch.uint8))


def _rebuild_typed_storage(storage: storages.Storage, dtype: torch.dtype) -> storages.Storage:
    internal = {"_internal": True} if hasattr(torch.Tensor, "untyped_storage") else {}
    return storages.Typed(wrap_storage=storage, dtype=dtype, **internal)


def _rebuild_first_release_tensor(
    buffer: bytearray, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]
) -> torch.Tensor:
    """Rebuilds a tensor of a dataset's snapshot, inside a loader that release 0.1.0 pickled."""
    return torch.frombuffer(buffer, dtype=dtype).as_strided(shape, strides).detach()


def _first_release_empty_tensor(dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype)


def _reduce_dict_view(view: Any) -> Reduction:
    method = type(view).__name__.removeprefix("dict_")
    if method == "keys":
        content = dict.fromkeys(view)
    else:
        content = dict(view if method == "items" else enumerate(view))
    return getattr(dict, method), (content,)


def as_multiprocessing_would(value: object) -> Reduction:
    """Reduces connections, sockets, shared arrays and CUDA tensors. Returns NotImplemented for the rest."""
    reducer = ForkingPickler._extra_reducers.get(type(value))  # type: ignore[attr-defined]
    return reducer(value) if reducer else NotImplemented


class Reducers:
    """It serves a Pickler's reducer_override. The buffers are valid while this object lives."""

    def __init__(self) -> None:
        self._owners: list[storages.Storage] = []
        self._storages: dict[int, storages.Storage] = {}

    def is_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        return True

    def array(self, array: Any) -> Reduction:
        """Reduces an array as under the protocol that torch's workers use: writable, and in C or Fortran
        order."""
        if array.nbytes < LARGE_BUFFER or not array.dtype.isnative:
            return array.__reduce__()
        is_ready = array.flags.forc and array.flags.writeable
        return (array if is_ready else array.copy(order="A")).__reduce_ex__(5)

    def tensor(self, tensor: torch.Tensor) -> Reduction:
        by_handle = NotImplemented if tensor.device.type == "cpu" else self.other(tensor)
        return tensor.__reduce_ex__(5) if by_handle is NotImplemented else by_handle

    def storage(self, storage: storages.Storage) -> Reduction:
        self._owners.append(storage)
        size = storage.nbytes()
        memory = _core.view_memory(storage.data_ptr(), size) if size else bytearray()
        return _rebuild_storage, (pickle.PickleBuffer(memory),)

    def other(self, value: object) -> Reduction:
        return as_multiprocessing_would(value)

    def reduce(self, value: Any) -> Reduction:
        kind = type(value)
        if kind is np.ndarray:
            return self.array(value)
        if issubclass(kind, torch.Tensor):
            return self.tensor(value)
        if issubclass(kind, storages.Typed):
            storage = storages.untyped(value)
            # One object for each storage, so that tensors which share one still do on arrival.
            return _rebuild_typed_storage, (self._storages.setdefault(storage._cdata, storage), value.dtype)
        if issubclass(kind, storages.Untyped):
            # A device's pointer must not be read as the host's.
            return self.storage(value) if value.device.type == "cpu" else self.other(value)
        if kind in _DICT_VIEWS:
            return _reduce_dict_view(value)
        return self.other(value)


class _ByNamePickler(pickle.Pickler):
    reducers: Reducers

    def reducer_override(self, value: object) -> Reduction:
        return self.reducers.reduce(value)


class ByValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """It also takes lambdas, and classes that cannot be imported."""

    reducers: Reducers

    def reducer_override(self, value: object) -> Reduction:
        # cloudpickle would send the decoded text, in which a byte offset means another place.
        if type(value) is io.TextIOWrapper and value not in (sys.stdout, sys.stderr):
            raise TypeError("cannot pickle an open file")
        reduced = super().reducer_override(value)
        return self.reducers.reduce(value) if reduced is NotImplemented else reduced


_Reducers = TypeVar("_Reducers", bound=Reducers)


def dump(value: object, make_reducers: Callable[[], _Reducers]) -> tuple[bytes, _Reducers]:
    def attempt(pickler_class: Callable[..., Any]) -> tuple[bytes, _Reducers]:
        file, reducers = io.BytesIO(), make_reducers()
        pickler = pickler_class(file, protocol=5, buffer_callback=reducers.is_in_band)
        pickler.reducers = reducers
        pickler.dump(value)
        return file.getvalue(), reducers

    with sending():
        with contextlib.suppress(Exception):
            return attempt(_ByNamePickler)
        return attempt(ByValuePickler)


def _moved(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    return tensor.to(device)


class _SelfContained(Reducers):
    def tensor(self, tensor: torch.Tensor) -> Reduction:
        if type(tensor) is torch.Tensor and tensor.layout is torch.strided and not tensor.requires_grad:
            if tensor.is_cuda:  # its handle could not be opened in this same process
                return _moved, (tensor.cpu(), tensor.device)
            tensor = tensor.clone()  # a few indices may be a view of a whole permutation
        return super().tensor(tensor)


def dumps(value: object) -> bytes:
    """Pickles indices or a state into bytes that pickle.loads reads any number of times, here or in a
    worker."""
    is_plain = type(value) is int or (type(value) is list and set(map(type, value)) <= {int, type(None)})
    return pickle.dumps(value) if is_plain else dump(value, _SelfContained)[0]
