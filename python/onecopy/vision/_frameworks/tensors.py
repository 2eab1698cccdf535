"""Tensor arithmetic that neither waits for a GPU nor wakes torch's OpenMP threads.

Once woken, those threads spin on the cores that decode images. torch starts them for 32,768 elements or more,
so larger work on the CPU goes to NumPy, or is cut into pieces.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from onecopy._errors import MissingLibraryError

if TYPE_CHECKING:
    from torch import Tensor

_SERIAL_ELEMENTS = 32_767


def imported(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingLibraryError(f"this form of a batch needs {module}: {error}. Install it.") from None


def as_tensor(array: object) -> Tensor:
    tensor: Tensor = imported("torch").as_tensor(array)
    return tensor


def is_on_cpu(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu"


def beside(other: Tensor, array: NDArray[Any]) -> Tensor:
    """Returns a small array as a tensor on the device of `other`."""
    tensor = as_tensor(array)
    if other.is_cuda:  # a copy from pageable memory may wait for all the work that is queued
        tensor = tensor.pin_memory()
    return tensor.to(other.device, non_blocking=True)


def joined(arrays: Sequence[object]) -> Tensor:
    """Returns the arrays of all the images, one after the other."""
    torch = imported("torch")
    tensor: Tensor = torch.cat(
        [each if isinstance(each, torch.Tensor) else torch.as_tensor(each) for each in arrays]
    )
    return tensor


def by_rows(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Returns `function(*tensors)`, which must treat each row by itself. The first has the largest rows."""
    rows = max(_SERIAL_ELEMENTS // max(math.prod(tensors[0].shape[1:]), 1), 1)
    if len(tensors[0]) <= rows or not is_on_cpu(tensors[0]):
        return function(*tensors)
    pieces = zip(*(tensor.split(rows) for tensor in tensors), strict=True)
    return joined([function(*piece) for piece in pieces])


def centres_and_sides(boxes: Tensor) -> Tensor:
    """Turns the corners of boxes into their centres, widths and heights."""
    low, high = boxes[:, :2], boxes[:, 2:]
    tensor: Tensor = imported("torch").cat([(low + high) / 2, high - low], 1)
    return tensor
