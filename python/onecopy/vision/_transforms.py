"""Transforms only describe a step. The pipeline composes them, and moves each pixel once.

A size is (height, width), or one number for a square. A fill is a level, or (red, green, blue).
"""

import inspect
from collections.abc import Iterable, Sequence

from onecopy import _core
from onecopy._errors import InputError, checked_choice, checked_integer
from onecopy.vision._arguments import (
    Size,
    checked_channels,
    checked_fill,
    checked_interval,
    checked_number,
    checked_size,
)

_Interval = tuple[float, float]
_Channels = float | Sequence[float]


def _native_size(size: tuple[int, int]) -> _core.Size:
    return _core.Size(height=size[0], width=size[1])


class Transform:
    """Each argument is kept under its own name, with an underscore before it."""

    _fill: tuple[int, ...] | None = None

    def _native(self) -> "_core._Transform | None":
        """None for a step that only sets the batch's format."""
        return None

    def __repr__(self) -> str:
        arguments = [
            f"{name}=" * (parameter.kind == parameter.KEYWORD_ONLY) + repr(getattr(self, f"_{name}"))
            for name, parameter in inspect.signature(type(self)).parameters.items()
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"


class _OfDrawnSize(Transform):
    def __init__(self, size: Size, *, up_to: Size | None = None) -> None:
        self._size = checked_size("size", size)
        self._up_to = self._size if up_to is None else checked_size("up_to", up_to)
        if any(high < low for low, high in zip(self._size, self._up_to, strict=True)):
            raise InputError(
                f"up_to={up_to!r} has a side under that of size={size!r}. Give the smaller first."
            )

    def _sizes(self) -> _core.SizeRange:
        return _core.SizeRange(_native_size(self._size), _native_size(self._up_to))


class Resize(_OfDrawnSize):
    """Resize to `size`. With `up_to`, each side is drawn between the two, for each image.

    With `keep_ratio`, scale until the image just fits into that size, turned either way.
    """

    def __init__(self, size: Size, *, up_to: Size | None = None, keep_ratio: bool = False) -> None:
        super().__init__(size, up_to=up_to)
        self._keep_ratio = bool(keep_ratio)

    def _native(self) -> "_core._Transform":
        return _core.Resize(self._sizes(), self._keep_ratio)


class ResizeShortestEdge(Transform):
    """Scale the shorter side to one of `sizes`, drawn for each image, keeping the aspect ratio.

    If the longer side would then pass `max_size`, scale that side to `max_size` instead. Sides are rounded
    as in detectron2, or with `round_down` as in torchvision.
    """

    def __init__(
        self, sizes: int | Iterable[int], *, max_size: int | None = None, round_down: bool = False
    ) -> None:
        choices = sizes if isinstance(sizes, Iterable) else [sizes]
        self._sizes = [checked_integer("each size", size, 1, _core.MAX_SIDE) for size in choices]
        if not self._sizes:
            raise InputError("sizes is empty. Give one size, or several to draw from.")
        self._max_size = None if max_size is None else checked_integer("max_size", max_size, 1)
        self._round_down = bool(round_down)

    def _native(self) -> "_core._Transform":
        return _core.ResizeShortestEdge(self._sizes, self._max_size, self._round_down)


class RandomFlip(Transform):
    """Mirror left and right, with probability `prob`."""

    def __init__(self, prob: float = 0.5) -> None:
        self._prob = checked_number("prob", prob, 0, 1)

    def _native(self) -> "_core._Transform":
        return _core.RandomFlip(self._prob)


class RandomCrop(_OfDrawnSize):
    """Keep a part of `size`, from anywhere. With `up_to`, each side is drawn between the two.

    A side that is shorter already stays as it is.
    """

    def _native(self) -> "_core._Transform":
        return _core.RandomCrop(self._sizes())


class CenterCrop(Transform):
    """Keep the middle. A smaller image is surrounded with `fill`."""

    def __init__(self, size: Size, *, fill: _Channels = 0) -> None:
        self._size, self._fill = checked_size("size", size), checked_fill(fill)

    def _native(self) -> "_core._Transform":
        return _core.CenterCrop(_native_size(self._size))


class LargeScaleJitter(Transform):
    """Fit the image into `size` times a factor drawn from `scale`. Then crop it to `size`, or fill it up."""

    def __init__(self, size: Size, *, scale: _Interval = (0.1, 2.0), fill: _Channels = 128) -> None:
        self._size, self._fill = checked_size("size", size), checked_fill(fill)
        self._scale = checked_interval("scale", scale, 0.001, 100)

    def _native(self) -> "_core._Transform":
        return _core.LargeScaleJitter(_native_size(self._size), self._scale)


class RandomResizedCrop(Transform):
    """Keep a share of the area drawn from `scale`, of width over height from `ratio`, resized to `size`."""

    def __init__(
        self, size: Size, *, scale: _Interval = (0.08, 1.0), ratio: _Interval = (3 / 4, 4 / 3)
    ) -> None:
        self._size = checked_size("size", size)
        self._scale = checked_interval("scale", scale, 0, 100)
        self._ratio = checked_interval("ratio", ratio, 0.001, 1000)

    def _native(self) -> "_core._Transform":
        return _core.RandomResizedCrop(_native_size(self._size), self._scale, self._ratio)


class RandomIoUCrop(Transform):
    """Keep a part whose IoU with every box reaches one of `min_ious`, or any part, or the whole image.

    Its sides are at least `min_size` of the image's. Boxes whose centres it leaves out are dropped.
    """

    def __init__(
        self, min_ious: Iterable[float] = (0.1, 0.3, 0.5, 0.7, 0.9), *, min_size: float = 0.3
    ) -> None:
        choices = min_ious if isinstance(min_ious, Iterable) else [min_ious]
        self._min_ious = [checked_number("each of min_ious", each, 0, 1) for each in choices]
        self._min_size = checked_number("min_size", min_size, 0.001, 1)

    def _native(self) -> "_core._Transform":
        return _core.RandomIouCrop(self._min_ious, self._min_size)


class RandomExpand(Transform):
    """With probability `prob`, put the image anywhere on a canvas of `fill`, `ratio` times as large."""

    def __init__(self, ratio: _Interval = (1.0, 4.0), *, fill: _Channels = 0, prob: float = 0.5) -> None:
        self._ratio, self._fill = checked_interval("ratio", ratio, 1, 100), checked_fill(fill)
        self._prob = checked_number("prob", prob, 0, 1)

    def _native(self) -> "_core._Transform":
        return _core.RandomExpand(self._ratio, self._prob)


class PhotometricDistortion(Transform):
    """Change brightness (in levels), contrast, saturation, hue (in degrees) and the order of the channels.

    Each happens half the time. Levels leave 0 to 255 only in a batch of floats.
    """

    def __init__(
        self,
        *,
        brightness: float = 32,
        contrast: _Interval = (0.5, 1.5),
        saturation: _Interval = (0.5, 1.5),
        hue: float = 18,
        swap_channels: bool = True,
    ) -> None:
        self._brightness = checked_number("brightness", brightness, 0, 255)
        self._contrast = checked_interval("contrast", contrast, 0, 100)
        self._saturation = checked_interval("saturation", saturation, 0, 100)
        self._hue = checked_number("hue", hue, 0, 180)
        self._swap_channels = bool(swap_channels)

    def _native(self) -> "_core._Transform":
        return _core.PhotometricDistortion(
            self._brightness, self._contrast, self._saturation, self._hue, self._swap_channels
        )


class Normalize(Transform):
    """Make floats: (level - mean) / std. Both are in levels of 0 to 255, and in the batch's channel order."""

    def __init__(self, mean: _Channels = 0, std: _Channels = 1, *, dtype: str = "float32") -> None:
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
    """Round the batch's height and width up to a multiple. Padding is 0, even after `Normalize`."""

    def __init__(self, multiple: int) -> None:
        self._multiple = checked_integer("multiple", multiple, 1, _core.MAX_SIDE)
