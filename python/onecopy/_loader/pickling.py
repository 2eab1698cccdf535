"""Pickles tensors without shared memory: their bytes become buffers that the caller can place."""

import contextlib
import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle
import numpy as np
import torch

from onecopy import _core
from onecopy._loader import storages

# Smaller buffers are copied with the pickle, so keeping a batch's labels pins none of its memory.
LARGE_BUFFER = 1 << 16

_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


def _rebuild_tensor(buffer: Any, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    # Detached, so that it is no view of the flat tensor.
    return torch.frombuffer(buffer, dtype=dtype).as_strided(shape, strides).detach()


def _empty_tensor(dtype: torch.dtype, shape: tuple[int, ...]) -> Any:
    return torch.empty(shape, dtype=dtype)


def _rebuild_storage(buffer: Any) -> Any:
    return (
        storages.untyped_storage(torch.frombuffer(buffer, dtype=torch.uint8))
        if len(buffer)
        else storages.Untyped(0)
    )


def _rebuild_typed_storage(storage: Any, dtype: torch.dtype) -> Any:
    internal = {"_internal": True} if hasattr(torch.Tensor, "untyped_storage") else {}
    return storages.Typed(wrap_storage=storage, dtype=dtype, **internal)


def _is_ordinary(tensor: torch.Tensor) -> bool:
    is_special = tensor.requires_grad or tensor.is_quantized or tensor.is_nested or tensor.__dict__
    return tensor.layout is torch.strided and not is_special


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, or a copy, with no gaps in its memory. Channels last stay last."""
    if tensor.is_contiguous():
        return tensor
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor if tensor.permute(by_stride).is_contiguous() else tensor.contiguous()


class TensorReducers:
    """For a Pickler's reducer_override. The buffers are valid while this object lives."""

    def __init__(self) -> None:
        self._owners: list[Any] = []
        self._storages: dict[int, Any] = {}

    def _buffer(self, owner: Any, size: int) -> pickle.PickleBuffer:
        self._owners.append(owner)
        return pickle.PickleBuffer(_core.view_memory(owner.data_ptr(), size) if size else bytearray())

    def compact(self, tensor: torch.Tensor) -> Any:
        """Only the tensor's own elements, however large the storage that it is a view of."""
        if not tensor.numel():
            return _empty_tensor, (tensor.dtype, tuple(tensor.shape))
        tensor = _dense(tensor.resolve_conj().resolve_neg())
        buffer = self._buffer(tensor, tensor.numel() * tensor.element_size())
        return _rebuild_tensor, (buffer, tensor.dtype, tuple(tensor.shape), tensor.stride())

    def reduce(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            # NumPy would send a read-only array as read-only, where torch's loader gives a writable one.
            return NotImplemented if value.flags.writeable else value.copy().__reduce_ex__(5)
        if isinstance(value, torch.Tensor):
            return value.__reduce_ex__(5) if value.device.type != "cuda" else _registered(value)
        if isinstance(value, storages.Typed):
            storage = storages.untyped(value)
            # One object for each storage, so that tensors which share one still do on arrival.
            return _rebuild_typed_storage, (self._storages.setdefault(storage._cdata, storage), value.dtype)
        if isinstance(value, storages.Untyped):
            return _rebuild_storage, (self._buffer(value, value.nbytes()),)
        if kind in _DICT_VIEWS:
            return _reduce_dict_view(value)
        return _registered(value)


def _reduce_dict_view(view: Any) -> Any:
    method = type(view).__name__.removeprefix("dict_")
    content = (
        dict.fromkeys(view) if method == "keys" else dict(view if method == "items" else enumerate(view))
    )
    return getattr(dict, method), (content,)


def _registered(value: Any) -> Any:
    """What multiprocessing would do with it: connections, sockets, shared arrays, CUDA tensors."""
    reducer = ForkingPickler._extra_reducers.get(type(value))  # type: ignore[attr-defined]
    return reducer(value) if reducer else NotImplemented


class _BatchReducers(TensorReducers):
    def reduce(self, value: Any) -> Any:
        if type(value) is torch.Tensor and value.device.type == "cpu" and _is_ordinary(value):
            return self.compact(value)
        return super().reduce(value)


class _ByNamePickler(pickle.Pickler):
    reducers: TensorReducers

    def reducer_override(self, value: Any) -> Any:
        return self.reducers.reduce(value)


class ByValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also takes lambdas, and classes that cannot be imported."""

    reducers: TensorReducers

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        return self.reducers.reduce(value) if reduced is NotImplemented else reduced


class Pickled:
    """A batch as a pickle, with up to `max_buffers` large buffers left out of it."""

    def __init__(self, value: Any, max_buffers: int = 0) -> None:
        self._max_buffers = max_buffers
        with contextlib.suppress(Exception):
            self._dump(_ByNamePickler, value)
            return
        self._dump(ByValuePickler, value)

    def _dump(self, pickler_class: Callable[..., Any], value: Any) -> None:
        buffers: list[memoryview] = []
        limit = self._max_buffers

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            if raw.nbytes < LARGE_BUFFER or len(buffers) >= limit:
                return True
            buffers.append(raw)
            return False

        file = io.BytesIO()
        pickler = pickler_class(file, protocol=5, buffer_callback=is_in_band)
        pickler.reducers = self._reducers = _BatchReducers()
        pickler.dump(value)
        self.body, self.buffers = file.getvalue(), buffers
