"""Transforms that flip, turn and warp."""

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
    checked_spread,
    native_resample,
)
from onecopy.vision._transforms.base import Build, Transform, sometimes


class _WithProbability(Transform):
    def __init__(self, prob: float = 0.5) -> None:
        self._prob = checked_number("prob", prob, 0, 1)


class RandomFlip(_WithProbability):
    """Mirror left and right, with probability `prob`."""

    def _native(self, build: Build) -> _core.Transform:
        if self._prob:
            build.check_flip(self)
        return _core.Transform.random_flip(self._prob, False)


class RandomVerticalFlip(_WithProbability):
    """Mirror top and bottom, with probability `prob`."""

    def _native(self, build: Build) -> _core.Transform:
        if self._prob:
            build.check_flip(self)
        return _core.Transform.random_flip(self._prob, True)


class RandomRotate90(_WithProbability):
    """Turn by one, two or three quarter turns, with probability `prob`. At 0.75 all four ways are alike."""

    def _native(self, build: Build) -> _core.Transform:
        return sometimes(_core.Transform.random_rotate_90(), self._prob)


class RandomAffine(Transform):
    """Tilt, scale, rotate and shear the image about its centre, and then shift it.

    Args:
        degrees: The rotation, anticlockwise: up to this either way, or between two angles.
        translate: The shift, up to this share of each side of the result.
        scale: The least and the greatest factor.
        shear: In degrees, on each axis: up to this either way, or between two angles.
        perspective: The tilt on each axis, up to this either way. 0.0005 is strong at 640 pixels.
        size: The size of the result. The default is the image's own.
        fill: The colour of what the image leaves uncovered.
        resample: "bilinear", "bicubic" or "nearest". None of them antialiases.
        tight_boxes: Where all of a sample's instances have polygons, a box becomes the extent of what is in
            view of them. Otherwise it is the extent of its own corners, which grows as it turns.
    """

    _manner = _core.AffineManner.PLAIN

    def __init__(
        self,
        degrees: float | Interval = 0,
        *,
        translate: float = 0,
        scale: Interval = (1.0, 1.0),
        shear: float | Interval = 0,
        perspective: float = 0,
        size: Size | None = None,
        fill: Channels = 0,
        resample: str = "bilinear",
        tight_boxes: bool = False,
    ) -> None:
        self._degrees = checked_spread("degrees", degrees, 360)
        self._translate = checked_number("translate", translate, 0, 1)
        self._scale = checked_interval("scale", scale, 0.001, 100)
        self._shear = checked_spread("shear", shear, 44)  # two of 45 would flatten the image to a line
        self._perspective = checked_number("perspective", perspective, 0, 0.01)
        self._size = None if size is None else checked_size("size", size)
        self._fill, self._resample = checked_fill(fill), checked_resample(resample)
        self._tight_boxes = bool(tight_boxes)

    def _native(self, build: Build) -> _core.Transform:
        build.reads_masks |= self._tight_boxes
        return _core.Transform.random_affine(
            self._degrees,
            self._translate,
            self._scale,
            self._shear,
            self._perspective,
            self._size,
            self._fill,
            native_resample(self._resample),
            self._tight_boxes,
            self._manner,
        )
