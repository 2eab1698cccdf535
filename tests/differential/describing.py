"""A batch in words: everything that the program could tell about it, except where its storage lies."""

import dataclasses
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from systems import WINDOWS


def parts(value, path="batch"):
    """Every container and leaf, with the way to it."""
    yield path, value
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from parts(item, f"{path}[{key!r}]")


def _memory(value):
    """A NumPy view of the elements of a tensor or an array."""
    if isinstance(value, np.ndarray):
        return value
    if value.is_sparse:
        return value.to_dense().numpy()
    tensor = value.detach().as_subclass(torch.Tensor)
    tensor = tensor.conj() if tensor.is_conj() else tensor
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _checksum(value):
    return zlib.crc32(_memory(value).tobytes())


def _facts(value):
    if isinstance(value, torch.Tensor):
        strides = value.layout if value.is_sparse else value.stride()
        flags = {"requires_grad": value.requires_grad, "conj": value.is_conj(), **vars(value)}
        return value.dtype, value.device, tuple(value.shape), strides, flags, _checksum(value)
    if isinstance(value, np.ndarray):
        flags = {"writeable": value.flags.writeable, "aligned": value.flags.aligned}
        return value.dtype.str, value.shape, value.strides, flags, _checksum(value)
    if isinstance(value, Mapping | list | tuple) or dataclasses.is_dataclass(value):
        return ""
    return repr(value)


def contents(batch):
    return [f"{path}: {type(value).__name__} {_facts(value)}" for path, value in parts(batch)]


def aliasing(batch, **bystanders):
    """Which tensors and arrays are one object, and where an edit of each shows. The edits are undone."""
    everything = [*parts(batch), *bystanders.items()]
    buffers = {path: value for path, value in everything if isinstance(value, torch.Tensor | np.ndarray)}
    memories = {path: _memory(value) for path, value in buffers.items()}
    before = {path: memory.copy() for path, memory in memories.items()}
    lines = []
    for path, memory in memories.items():
        if path in bystanders or not memory.flags.writeable or memory.dtype.kind == "U":
            continue
        memory[...] = before[path] == 0
        # A bystander in shared memory may be mapped at another address.
        near = [
            other for other in memories if other in bystanders or np.may_share_memory(memory, memories[other])
        ]
        shows = [other for other in near if not np.array_equal(memories[other], before[other])]
        memory[...] = before[path]
        same = [other for other in buffers if buffers[other] is buffers[path]]
        lines.append(f"{path} is {same}, and an edit shows in {shows}")
    return lines


def lies_in_dev_shm(batch):
    tensors = [value for _, value in parts(batch) if isinstance(value, torch.Tensor) and not value.is_sparse]
    for line in [] if WINDOWS else Path("/proc/self/maps").read_text().splitlines():
        if " /dev/shm/" in line:
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if any(start <= tensor.data_ptr() < end for tensor in tensors):
                return True
    return False
