"""Makes torchvision's tensors in one pass each, with torch's own floats and strides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from onecopy._core import Recorded, Scaling

_ZEROS, _ONES = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


class Levels(NamedTuple):
    """A value becomes (value * factor / divisor - mean) / deviation."""

    factor: float = 1.0
    divisor: float = 1.0
    mean: Sequence[float] = _ZEROS
    deviation: Sequence[float] = _ONES


# The two round differently. The first is that of torchvision's v1, and the second that of v2.
DIVIDED, MULTIPLIED = Levels(divisor=255.0), Levels(factor=1.0 / 255)


def _three(values: object) -> Sequence[float] | None:
    if (
        type(values) is torch.Tensor
        and values.shape == (3,)
        and values.device.type == "cpu"
        and not values.requires_grad
    ):
        values = values.tolist()
    is_plain = isinstance(values, list | tuple) and len(values) == 3 and {*map(type, values)} <= {float, int}
    return values if is_plain else None  # type: ignore[return-value]


def normalized(levels: Levels, mean: object, deviation: object) -> Levels | None:
    """Returns None for arguments that torchvision must read, or raise for."""
    means, deviations = _three(mean), _three(deviation)
    if not means or not deviations or not all(1e-30 < abs(each) < 1e30 for each in deviations):
        return None
    return (
        levels._replace(mean=means, deviation=deviations) if all(abs(each) < 1e30 for each in means) else None
    )


def _empty(height: int, width: int, interleaves: bool) -> torch.Tensor:
    strides = (1, 3 * width, 3) if interleaves else (height * width, width, 1)
    return torch.empty_strided((3, height, width), strides, dtype=torch.float32, device="cpu")


def _memory_of(tensor: torch.Tensor, interleaves: bool) -> Any:
    """Unlike `numpy()`, this leaves the tensor resizable."""
    return torch._C._to_dlpack(tensor.permute(1, 2, 0) if interleaves else tensor)


def is_plain(recorded: Recorded | None) -> bool:
    """Along a side of one pixel, torch's strides depend on the way that was taken."""
    return recorded is not None and min(recorded.size) > 1


def bytes_of(recorded: Recorded) -> torch.Tensor:
    width, height = recorded.size
    memory = np.empty((height, width, 3), np.uint8)
    recorded.write_bytes(memory)
    return torch.from_numpy(memory).permute(2, 0, 1)


def floats_of(recorded: Recorded, levels: Levels, *, interleaves: bool) -> torch.Tensor:
    width, height = recorded.size
    tensor = _empty(height, width, interleaves)
    recorded.write_floats(Scaling(*levels), interleaves, _memory_of(tensor, interleaves))
    return tensor


def scaled(image: torch.Tensor, dtype: torch.dtype, levels: Levels | None) -> torch.Tensor | None:
    """Returns floats in the image's own layout, or None unless it is a dense one of that dtype."""
    if levels is None or type(image) is not torch.Tensor or image.dtype != dtype or image.ndim != 3:
        return None
    if image.layout != torch.strided or image.is_neg() or getattr(image, "is_nested", False):
        return None
    channels, height, width = image.shape
    if (
        channels != 3
        or min(height, width) < 2
        or image.device.type != "cpu"
        or image.requires_grad
        or any(getattr(image, "names", ()))
    ):
        return None
    interleaves = image.stride() == (1, 3 * width, 3)
    if not interleaves and not image.is_contiguous():
        return None
    tensor, scaling = _empty(height, width, interleaves), Scaling(*levels)
    scale = scaling.widen if dtype == torch.uint8 else scaling.apply
    scale(_memory_of(image, interleaves), interleaves, _memory_of(tensor, interleaves))
    return tensor
