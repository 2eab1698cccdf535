"""Pinned memory for the native pool of batches, which calls these two and then reuses what it got."""

from typing import Any

_lent: dict[int, Any] = {}


def allocate(size: int, gpu: int) -> int:
    """Its address, or 0 if there is none. That batch is then copied from ordinary memory."""
    import torch

    try:
        with torch.cuda.device(gpu):  # or each rank would start a context on the first GPU
            memory = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    except RuntimeError:
        return 0
    _lent[memory.data_ptr()] = memory
    return memory.data_ptr()


def free(address: int) -> None:
    del _lent[address]
