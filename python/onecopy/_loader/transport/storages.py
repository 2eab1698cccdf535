"""torch's storages, over memory of ours. Their names began with an underscore up to release 1.12."""

import functools
import os
import socket
import weakref
from multiprocessing.connection import _ConnectionBase
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.multiprocessing.reductions import StorageWeakRef

from onecopy._os.files import memory_file, set_size

Storage = Any  # its class and private methods differ between releases of torch


def _member(owner: object, name: str) -> Any:
    return getattr(owner, name, None) or getattr(owner, f"_{name}")


Typed, Untyped = _member(torch, "TypedStorage"), _member(torch, "UntypedStorage")


def untyped(storage: Storage) -> Storage:
    found = getattr(storage, "_untyped_storage", None)
    return _member(storage, "untyped")() if found is None else found


def untyped_storage(tensor: torch.Tensor) -> Storage:
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else untyped(tensor.storage())


@functools.cache
def element_size(dtype: torch.dtype) -> int:
    return torch.empty(0, dtype=dtype, device="cpu").element_size()


def is_strided(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_quantized and not tensor.is_nested


def is_sent_by_handle(value: object) -> bool:
    """Tells whether multiprocessing pickles the value as something that refers to its sender."""
    return isinstance(value, _ConnectionBase | socket.socket) or (torch.is_tensor(value) and value.is_cuda)


def in_memory_file(size: int) -> Storage:
    """Returns a storage in a memory file. To torch this is shared memory, but it is not in /dev/shm."""
    descriptor = memory_file("onecopy-tensor")
    try:
        set_size(descriptor, size)
        return Untyped._new_shared_fd_cpu(descriptor, size)
    finally:
        os.close(descriptor)


_watched: dict[int, tuple[object, StorageWeakRef, NDArray[np.uint8]]] = {}
_outlived: list[tuple[StorageWeakRef, NDArray[np.uint8]]] = []


def _let_go(reference: object) -> None:
    _, lifetime, memory = _watched.pop(id(reference))
    if not lifetime.expired():
        _outlived.append((lifetime, memory))


def storage_over(memory: NDArray[np.uint8]) -> Storage:
    """Returns a storage over `memory`, which is kept for as long as the storage lives.

    That is longer than torch would keep it: share_memory_() and queues move a storage, while NumPy views
    of it go on reading the old place. A batch from torch's own workers never moves.
    """
    if _outlived:
        _outlived[:] = [entry for entry in _outlived if not entry[0].expired()]
    alias = memory.view()
    storage = untyped_storage(torch.from_numpy(alias))
    reference = weakref.ref(alias, _let_go)
    _watched[id(reference)] = reference, StorageWeakRef(storage), memory
    return storage
