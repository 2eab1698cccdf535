"""A batch's fingerprint by its values. Checkpoints hold it, so it must stay the same in every release."""

import contextlib
import pickle
import types
import zlib
from typing import Any

import numpy as np
import torch

_SPOTS, _SPOT_BYTES = 8, 512
_PROTOCOL = 5


def _checksum_of_spots(memory: memoryview, checksum: int = 0) -> int:
    step = len(memory) // _SPOTS
    if step <= _SPOT_BYTES:
        return zlib.crc32(memory, checksum)
    for start in range(0, _SPOTS * step, step):
        checksum = zlib.crc32(memory[start : start + _SPOT_BYTES], checksum)
    return checksum


def _describe_array(array: np.ndarray[Any, Any]) -> tuple[object, ...]:
    if array.dtype.hasobject:
        return array.shape, array.tolist()
    # In the order of its memory, so that a batch with the channels last is not copied.
    memory = array.ravel(order="K").view(np.uint8).data
    return array.shape, array.dtype.str, _checksum_of_spots(memory)


def _describe_tensor(tensor: torch.Tensor) -> tuple[object, ...]:
    try:
        return _describe_array(tensor.numpy())
    except (TypeError, RuntimeError):  # NumPy has no such type, or it is sparse, on a GPU or has a gradient
        return _describe_array(tensor.detach().to_dense().cpu().resolve_conj().to(torch.complex64).numpy())


class _Checksum:
    value = 0

    def write(self, data: bytes) -> None:
        self.value = zlib.crc32(data, self.value)


class _Describer(pickle.Pickler):
    """It writes no module's name, since libraries move their classes."""

    def reducer_override(self, value: object) -> Any:
        if value is tuple:
            return NotImplemented
        try:
            description = self._describe(value)
        except Exception:  # without workers, a batch may hold what cannot be pickled
            description = type(value).__name__
        return tuple, ((description,),)

    def _describe(self, value: object) -> object:
        if isinstance(value, torch.Tensor):
            return _describe_tensor(value)
        if isinstance(value, np.ndarray | np.generic):
            return _describe_array(np.asarray(value))
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            return value.__name__
        if isinstance(value, pickle.PickleBuffer):
            return _checksum_of_spots(value.raw())
        if isinstance(reduced := value.__reduce_ex__(_PROTOCOL), str):
            return reduced
        _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        return arguments, state, list(items or ()), list(pairs or ())


def fingerprint_of(batch: object) -> int:
    """Covers the structure, the small values, and a few spots in each large tensor or array."""
    checksum = _Checksum()
    describer = _Describer(checksum, _PROTOCOL)
    describer.fast = True  # or equal values would differ from one value that is there twice
    with contextlib.suppress(RecursionError, ValueError):  # it holds itself, and what came before must do
        describer.dump(batch)
    return checksum.value
