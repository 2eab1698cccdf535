"""Transforms that keep a part of the image, or put it on a larger canvas."""

from collections.abc import Iterable

from onecopy import _core
from onecopy.vision._arguments import (
    Channels,
    Interval,
    Size,
    checked_fill,
    checked_interval,
    checked_number,
    checked_resample,
    checked_size,
    native_resample,
)
from onecopy.vision._transforms.base import Build, Transform
from onecopy.vision._transforms.resizes import OfDrawnSize


class RandomCrop(OfDrawnSize):
    """Keep a part of `size`, from anywhere. With `up_to`, each side is drawn between the two.

    A side that is shorter already stays as it is.
    """

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_crop(self._size, self._up_to)


class CenterCrop(Transform):
    """Keep the middle. A smaller image is surrounded with `fill`."""

    def __init__(self, size: Size, *, fill: Channels = 0) -> None:
        self._size, self._fill = checked_size("size", size), checked_fill(fill)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.center_crop(self._size, self._fill)


class RandomResizedCrop(Transform):
    """Keep a share of the area drawn from `scale`, of width over height from `ratio`, resized to `size`."""

    def __init__(
        self,
        size: Size,
        *,
        scale: Interval = (0.08, 1.0),
        ratio: Interval = (3 / 4, 4 / 3),
        resample: str = "bilinear",
    ) -> None:
        self._size = checked_size("size", size)
        self._scale = checked_interval("scale", scale, 0, 100)
        self._ratio = checked_interval("ratio", ratio, 0.001, 1000)
        self._resample = checked_resample(resample)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_resized_crop(
            self._size, self._scale, self._ratio, native_resample(self._resample)
        )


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

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_iou_crop(self._min_ious, self._min_size)


class RandomExpand(Transform):
    """With probability `prob`, put the image anywhere on a canvas of `fill`, `ratio` times as large."""

    def __init__(self, ratio: Interval = (1.0, 4.0), *, fill: Channels = 0, prob: float = 0.5) -> None:
        self._ratio, self._fill = checked_interval("ratio", ratio, 1, 100), checked_fill(fill)
        self._prob = checked_number("prob", prob, 0, 1)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_expand(self._ratio, self._prob, self._fill)
