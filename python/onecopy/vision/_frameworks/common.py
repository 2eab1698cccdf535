"""The steps and constants that several frameworks have in common.

Users never make the steps of this package. So unlike the public ones, they leave their arguments unchecked.
"""

from dataclasses import dataclass

from onecopy import _core
from onecopy.vision._arguments import Interval
from onecopy.vision._transforms import Build, Transform

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
YOLO_GREY = (114, 114, 114)


@dataclass(frozen=True)
class RandomSizeCrop(Transform):
    """Keeps a part whose sides are drawn from `low` to `high`, among those that fit."""

    low: int
    high: int
    is_square: bool = False

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_size_crop(self.low, self.high, self.is_square)


@dataclass(frozen=True)
class RelativeCrop(Transform):
    """Keeps a part whose sides are drawn as shares of the image's."""

    height: Interval
    width: Interval

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.relative_crop(self.height, self.width)


@dataclass(frozen=True)
class PermuteChannels(Transform):
    """Puts the channels into `order`, or else into a random one."""

    order: tuple[int, int, int] | None = None

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.permute_channels(self.order)
