"""The two steps that only set the batch's format."""

from collections.abc import Iterable

from onecopy import _core
from onecopy._errors import InputError, checked_choice, checked_integer
from onecopy.vision._arguments import Channels, Size, checked_channels, checked_size
from onecopy.vision._transforms.base import Transform


class Normalize(Transform):
    """Make floats: (level - mean) / std. Both are in levels of 0 to 255, and in the batch's channel order.

    `dtype` is "float32" or "float16".
    """

    def __init__(self, mean: Channels = 0, std: Channels = 1, *, dtype: str = "float32") -> None:
        self._mean, self._std = (
            checked_channels("mean", mean, -1e6, 1e6),
            checked_channels("std", std, 1e-6, 1e6),
        )
        if max(self._std) < 1:
            raise InputError(
                f"mean and std are in levels of 0 to 255, and std is {std!r}. Multiply both by 255."
            )
        name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        self._dtype = checked_choice("dtype", name, "float32", "float16")


class Pad(Transform):
    """Round the batch's height and width up to a multiple, or each to its own.

    Padding is 0, even after `Normalize`.
    """

    def __init__(self, multiple: Size) -> None:
        self._multiple = (
            checked_size("multiple", multiple)
            if isinstance(multiple, Iterable)
            else checked_integer("multiple", multiple, 1, _core.MAX_SIDE)
        )
