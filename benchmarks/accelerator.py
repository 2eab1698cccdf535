"""A stand-in accelerator, so that pinning runs with no GPU. The tests use it too."""

import bisect
import collections
import contextlib
import math
import types
import weakref
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from numpy.typing import NDArray

_empty = torch.empty


class HostAllocator:
    """Behaves as torch's caching allocator of pinned memory does. Any thread may call.

    A block is rounded up to a power of two, and all its pages are resident. Once no tensor uses it, it is
    kept for the next request of that size, and never freed.
    """

    def __init__(self) -> None:
        self._free: dict[int, list[NDArray[np.uint8]]] = collections.defaultdict(list)
        self._ranges: list[tuple[int, int]] = []  # of addresses, in order

    @property
    def reserved_bytes(self) -> int:
        return sum(end - start for start, end in self._ranges)

    @property
    def used_bytes(self) -> int:
        return self.reserved_bytes - sum(size * len(blocks) for size, blocks in list(self._free.items()))

    def _block(self, size: int) -> NDArray[np.uint8]:
        with contextlib.suppress(IndexError):
            return self._free[size].pop()
        block = np.full(size, 0xA5, np.uint8)  # not zeros, which would hide a byte that nobody wrote
        bisect.insort(self._ranges, (block.ctypes.data, block.ctypes.data + size))
        return block

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        if not size:  # torch allocates nothing for it
            return _empty(shape, dtype=dtype)
        block = self._block(1 << (size - 1).bit_length())
        lent = block[:size]  # which the tensor's storage keeps alive
        weakref.finalize(lent, self._free[len(block)].append, block).atexit = False
        return torch.frombuffer(lent, dtype=dtype).view(shape)

    def is_pinned(self, tensor: torch.Tensor) -> bool:
        address = tensor.untyped_storage().data_ptr()
        after = bisect.bisect_right(self._ranges, (address, math.inf))
        return after > 0 and address < self._ranges[after - 1][1]


host_allocator = HostAllocator()


def _empty_or_pinned(*size: Any, pin_memory: bool = False, **options: Any) -> torch.Tensor:
    if not pin_memory:
        return _empty(*size, **options)
    shape = options.get("size", size[0] if len(size) == 1 and not isinstance(size[0], int) else size)
    return host_allocator.empty(tuple(shape), options.get("dtype") or torch.get_default_dtype())


# It stands for torch's own, which torchvision's steps call. `--fast` steps aside for a function of any other.
_as_torchs_empty = types.FunctionType(_empty_or_pinned.__code__, {**globals(), "__name__": "torch"})
_as_torchs_empty.__kwdefaults__ = _empty_or_pinned.__kwdefaults__


def _pin_memory(tensor: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
    if host_allocator.is_pinned(tensor) or not tensor.numel():
        return tensor
    # torch keeps the strides, and so allocates all that they span.
    span = 1 + sum((length - 1) * step for length, step in zip(tensor.shape, tensor.stride(), strict=True))
    pinned = host_allocator.empty((span,), tensor.dtype).as_strided(tensor.shape, tensor.stride())
    pinned.copy_(tensor)
    if type(tensor) is torch.Tensor:
        return pinned
    of_subclass = tensor.detach()
    of_subclass.data = pinned
    return of_subclass


@contextlib.contextmanager
def stand_in(kind: str = "cuda") -> Iterator[None]:
    """Within the block `pin_memory()`, `is_pinned()` and `torch.empty(pin_memory=True)` work as on a GPU."""
    accelerator: dict[str, Any] = {
        "is_available": lambda: True,
        "current_accelerator": lambda *_, **__: torch.device(kind),
        "current_device_index": lambda: 0,
        "set_device_index": lambda index: None,
    }
    with (
        mock.patch.multiple(torch.accelerator, **accelerator),
        mock.patch.object(torch.Tensor, "pin_memory", _pin_memory),
        mock.patch.object(
            torch.Tensor, "is_pinned", lambda tensor, *_, **__: host_allocator.is_pinned(tensor)
        ),
        mock.patch.object(torch, "empty", _as_torchs_empty),
    ):
        yield


_for_good = contextlib.ExitStack()


def ensure_accelerator() -> None:
    """Gives this process the stand-in until it ends, unless it has a real accelerator."""
    if not torch.accelerator.is_available():
        _for_good.enter_context(stand_in())
