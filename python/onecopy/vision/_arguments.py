"""Checks of the arguments that transforms, datasets and functions have in common."""

from collections.abc import Iterable, Sequence
from typing import Any

from onecopy import _core
from onecopy._errors import InputError, checked_choice, checked_integer

Size = int | tuple[int, int]
Interval = tuple[float, float]
Channels = float | Sequence[float]


def _several(name: str, value: Any, count: int, form: str) -> list[Any]:
    """One number stands for all."""
    items = list(value) if isinstance(value, Iterable) else [value] * count
    if len(items) != count:
        raise InputError(f"{name} must be one number, or {form}, not {value!r}.")
    return items


def checked_number(name: str, value: Any, low: float, high: float) -> float:
    if not hasattr(value, "__float__") or not low <= value <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def checked_size(name: str, value: Any) -> tuple[int, int]:
    height, width = (
        checked_integer(name, side, 1, _core.MAX_SIDE) for side in _several(name, value, 2, "(height, width)")
    )
    return height, width


def checked_interval(name: str, value: Any, low: float, high: float) -> tuple[float, float]:
    first, last = (checked_number(name, end, low, high) for end in _several(name, value, 2, "(low, high)"))
    if first > last:
        raise InputError(f"{name} must have its lower end first, not {value!r}.")
    return first, last


def checked_channels(name: str, value: Any, low: float, high: float) -> tuple[float, ...]:
    return tuple(
        checked_number(name, each, low, high) for each in _several(name, value, 3, "one for each channel")
    )


def checked_fill(value: Any) -> tuple[int, ...]:
    return tuple(int(level) for level in checked_channels("fill", value, 0, 255))


def checked_resample(value: Any) -> str:
    return checked_choice("resample", value, "bilinear", "bicubic", "nearest")


def native_resample(name: str) -> _core.Resample:
    return _core.Resample[name.upper()]


def checked_spread(name: str, value: Any, limit: float) -> tuple[float, float]:
    """One number stands for the interval from minus that to plus that."""
    if isinstance(value, Iterable):
        return checked_interval(name, value, -limit, limit)
    most = checked_number(name, value, 0, limit)
    return -most, most


def is_opencv(interpolation: Any) -> bool:
    return checked_choice("interpolation", interpolation, "pillow", "opencv") == "opencv"


def applies_exif(exif: Any) -> bool:
    return checked_choice("exif", exif, "apply", "ignore") == "apply"
