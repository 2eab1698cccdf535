"""Transforms that resize."""

from collections.abc import Iterable

from onecopy import _core
from onecopy._errors import InputError, checked_integer
from onecopy.vision._arguments import (
    Channels,
    Interval,
    Size,
    checked_fill,
    checked_interval,
    checked_resample,
    checked_size,
    native_resample,
)
from onecopy.vision._transforms.base import Build, Transform


class OfDrawnSize(Transform):
    def __init__(self, size: Size, *, up_to: Size | None = None) -> None:
        self._size = checked_size("size", size)
        self._up_to = self._size if up_to is None else checked_size("up_to", up_to)
        if any(high < low for low, high in zip(self._size, self._up_to, strict=True)):
            raise InputError(
                f"up_to={up_to!r} has a side under that of size={size!r}. Give the smaller first."
            )


class Resize(OfDrawnSize):
    """Resize to `size`. With `up_to`, each side is drawn between the two, for each image.

    With `keep_ratio`, scale until the image just fits into that size, turned either way.
    """

    def __init__(
        self, size: Size, *, up_to: Size | None = None, keep_ratio: bool = False, resample: str = "bilinear"
    ) -> None:
        super().__init__(size, up_to=up_to)
        self._keep_ratio = bool(keep_ratio)
        self._resample = checked_resample(resample)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.resize(
            self._size, self._up_to, self._keep_ratio, native_resample(self._resample)
        )


class ResizeShortestEdge(Transform):
    """Scale the shorter side to one of `sizes`, drawn for each image, keeping the aspect ratio.

    If the longer side would then pass `max_size`, scale that side to `max_size` instead. Sides are rounded
    as in detectron2, or with `round_down` as in torchvision.
    """

    def __init__(
        self,
        sizes: int | Iterable[int],
        *,
        max_size: int | None = None,
        round_down: bool = False,
        resample: str = "bilinear",
    ) -> None:
        choices = sizes if isinstance(sizes, Iterable) else [sizes]
        self._sizes = [checked_integer("each size", size, 1, _core.MAX_SIDE) for size in choices]
        if not self._sizes:
            raise InputError("sizes is empty. Give one size, or several to draw from.")
        self._max_size = None if max_size is None else checked_integer("max_size", max_size, 1)
        self._round_down = bool(round_down)
        self._resample = checked_resample(resample)

    def _native(self, build: Build) -> _core.Transform:
        rounding = _core.Rounding.TORCHVISION if self._round_down else _core.Rounding.DETECTRON2
        return _core.Transform.resize_shortest_edge(
            self._sizes, self._max_size, rounding, native_resample(self._resample)
        )


class ResizeLongestEdge(Transform):
    """Scale the longer side to `size`, keeping the aspect ratio. The shorter side is rounded up."""

    def __init__(self, size: int, *, resample: str = "bilinear") -> None:
        self._size = checked_integer("size", size, 1, _core.MAX_SIDE)
        self._resample = checked_resample(resample)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.resize_longest_edge(self._size, False, native_resample(self._resample))


class Letterbox(Transform):
    """Scale the image to fit into `size`, keeping the aspect ratio, and fill the rest.

    Without `center` the fill lies at the right and bottom. Without `scale_up` a smaller image keeps its size.
    """

    def __init__(
        self,
        size: Size,
        *,
        fill: Channels = 114,
        center: bool = True,
        scale_up: bool = True,
        resample: str = "bilinear",
    ) -> None:
        self._size, self._fill = checked_size("size", size), checked_fill(fill)
        self._center, self._scale_up = bool(center), bool(scale_up)
        self._resample = checked_resample(resample)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.letterbox(
            self._size, self._fill, self._center, self._scale_up, native_resample(self._resample)
        )


class LargeScaleJitter(Transform):
    """Fit the image into `size` times a factor drawn from `scale`. Then crop it to `size`, or fill it up."""

    def __init__(self, size: Size, *, scale: Interval = (0.1, 2.0), fill: Channels = 128) -> None:
        self._size, self._fill = checked_size("size", size), checked_fill(fill)
        self._scale = checked_interval("scale", scale, 0.001, 100)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.large_scale_jitter(self._size, self._scale, self._fill)
