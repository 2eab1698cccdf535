"""Pinned memory, from which a GPU copies without waiting."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Pinning:
    """Asks for a batch in pinned memory.

    Each large array gets a fresh tensor from torch, and is handed on as a view of it. Only torch knows when
    a copy has left such a block, so it alone reuses them.
    """

    device: int  # the accelerator's index
    masks: bool = False  # whether bit masks are pinned too, which few frameworks send as they are

    @classmethod
    def for_current_device(cls) -> Pinning:
        """Returns the pinning for the calling thread's device, which the native threads do not know."""
        import torch

        if hasattr(torch, "accelerator"):
            return cls(torch.accelerator.current_device_index())
        return cls(torch.cuda.current_device())


def allocate(size: int, device: int) -> torch.Tensor | None:
    """Returns a pinned block, or None if there is none to be had. The native threads call it."""
    import torch

    try:
        # Otherwise each rank would start a context on the first GPU.
        if hasattr(torch, "accelerator"):  # since torch 2.6
            torch.accelerator.set_device_index(device)
        else:
            torch.cuda.set_device(device)
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
    except RuntimeError:
        return None


def pinned_copy(array: NDArray[np.generic]) -> torch.Tensor:
    """Returns the array as a pinned tensor, or as an ordinary one if pinning fails."""
    import torch

    try:
        tensor = torch.empty(array.shape, dtype=torch_dtype(array.dtype), device="cpu", pin_memory=True)
    except RuntimeError:
        return torch.from_numpy(array)
    # torch's own copy would wake its OpenMP threads, which then spin on the cores that decode.
    tensor.numpy()[...] = array
    return tensor


@functools.cache
def torch_dtype(dtype: np.dtype[np.generic]) -> torch.dtype:
    import torch

    return torch.from_numpy(np.empty(0, dtype)).dtype
