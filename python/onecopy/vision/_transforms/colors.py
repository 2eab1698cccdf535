"""Transforms that change colours, or draw from a list of such changes."""

from collections.abc import Iterable
from typing import Literal

from onecopy import _core
from onecopy._errors import InputError, checked_choice, checked_integer
from onecopy._pillow import blend_rounds
from onecopy.vision._arguments import (
    Channels,
    Interval,
    checked_fill,
    checked_interval,
    checked_number,
    checked_resample,
    checked_spread,
    native_resample,
)
from onecopy.vision._transforms.base import Build, Transform, sometimes


class PhotometricDistortion(Transform):
    """Change brightness (in levels), contrast, saturation, hue (in degrees) and the order of the channels.

    Each happens half the time. As in mmdetection, a batch of floats may get values outside 0 to 255. A later
    step that resizes, warps, recolours or mixes gets them rounded and clipped.
    """

    def __init__(
        self,
        *,
        brightness: float = 32,
        contrast: Interval = (0.5, 1.5),
        saturation: Interval = (0.5, 1.5),
        hue: float = 18,
        swap_channels: bool = True,
    ) -> None:
        self._brightness = checked_number("brightness", brightness, 0, 255)
        self._contrast = checked_interval("contrast", contrast, 0, 100)
        self._saturation = checked_interval("saturation", saturation, 0, 100)
        self._hue = checked_number("hue", hue, 0, 180)
        self._swap_channels = bool(swap_channels)

    def _native(self, build: Build) -> _core.Transform:
        build.distorts = True
        return _core.Transform.photometric_distortion(
            self._brightness, self._contrast, self._saturation, self._hue, self._swap_channels
        )


class RandomHSV(Transform):
    """Change hue, saturation and value in OpenCV's 8-bit HSV, as Ultralytics does.

    Args:
        hue: Shifted by up to this share of the circle, either way.
        saturation: Multiplied by a factor within this of 1.
        value: Multiplied by another such factor.
    """

    def __init__(self, hue: float = 0.015, saturation: float = 0.7, value: float = 0.4) -> None:
        self._hue = checked_number("hue", hue, 0, 1)
        self._saturation = checked_number("saturation", saturation, 0, 1)
        self._value = checked_number("value", value, 0, 1)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_hsv(self._hue, self._saturation, self._value)


def _checked_factors(name: str, value: float | Interval) -> Interval:
    if isinstance(value, Iterable):
        return checked_interval(name, value, 0, 100)
    most = checked_number(name, value, 0, 99)
    return max(1 - most, 0), 1 + most


class ColorJitter(Transform):
    """Apply Pillow's enhancers and a shift of the hue, in a random order, as in torchvision.

    Each enhancer's factor is within the given number of 1, or between a pair. `hue` is up to this share of
    the circle either way, or between a pair.
    """

    def __init__(
        self,
        brightness: float | Interval = 0,
        contrast: float | Interval = 0,
        saturation: float | Interval = 0,
        hue: float | Interval = 0,
        *,
        sharpness: float | Interval = 0,
    ) -> None:
        self._brightness = _checked_factors("brightness", brightness)
        self._contrast = _checked_factors("contrast", contrast)
        self._saturation = _checked_factors("saturation", saturation)
        self._sharpness = _checked_factors("sharpness", sharpness)
        self._hue = checked_spread("hue", hue, 0.5)

    def _native(self, build: Build) -> _core.Transform:
        factors = self._brightness, self._saturation, self._contrast, self._sharpness
        return _core.Transform.color_jitter(factors, self._hue, blend_rounds())


def _checked_resamples(value: str | Iterable[str]) -> list[str]:
    names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not names:
        raise InputError("resample is empty. Name one filter, or several to draw from.")
    return list(map(checked_resample, names))


class RandAugment(Transform):
    """Apply `count` operations, drawn from a list of shears, shifts, turns and changes of colour.

    Args:
        count: How many are drawn.
        magnitude: Their strength: up to 30 in torchvision's style, and up to 10 in timm's.
        style: "torchvision", or "timm" for its "inc1" list, of which each drawn one is applied half the time.
        magnitude_std: For timm's style: the strength is a normal draw with this deviation.
        fill: The colour of what a warp leaves uncovered.
        resample: The filter of the warps, or several to draw from.
    """

    _resample: list[str]  # type: ignore[assignment]

    def __init__(
        self,
        count: int = 2,
        magnitude: float = 9,
        *,
        style: Literal["torchvision", "timm"] = "torchvision",
        magnitude_std: float = 0,
        fill: Channels = 0,
        resample: str | Iterable[str] = "nearest",
    ) -> None:
        self._style = checked_choice("style", style, "torchvision", "timm")
        self._count = checked_integer("count", count, 0, 16)
        self._magnitude = checked_number("magnitude", magnitude, 0, 10 if style == "timm" else 30)
        self._magnitude_std = checked_number("magnitude_std", magnitude_std, 0, 100)
        if magnitude_std and style != "timm":
            raise InputError("magnitude_std belongs to timm's RandAugment. Pass style='timm'.")
        self._fill, self._resample = checked_fill(fill), _checked_resamples(resample)

    def _native(self, build: Build) -> _core.Transform:
        policy = _core.Policy.TIMM if self._style == "timm" else _core.Policy.RAND_AUGMENT
        resamples = list(map(native_resample, self._resample))
        return _core.Transform.augment_policy(
            policy, self._count, self._magnitude, self._magnitude_std, self._fill, resamples, blend_rounds()
        )


class TrivialAugment(Transform):
    """Apply one operation at any strength, as torchvision's TrivialAugmentWide does.

    The arguments are as for `RandAugment`.
    """

    _resample: list[str]  # type: ignore[assignment]

    def __init__(self, *, fill: Channels = 0, resample: str | Iterable[str] = "nearest") -> None:
        self._fill, self._resample = checked_fill(fill), _checked_resamples(resample)

    def _native(self, build: Build) -> _core.Transform:
        resamples = list(map(native_resample, self._resample))
        return _core.Transform.augment_policy(
            _core.Policy.TRIVIAL_AUGMENT, 1, 0, 0, self._fill, resamples, blend_rounds()
        )


class RandomErasing(Transform):
    """With probability `prob`, overwrite a rectangle. The labels stay as they are.

    Args:
        prob: The probability of erasing at all.
        scale: The rectangle's share of the area.
        ratio: Its height over its width.
        fill: A colour, or "noise". After `Normalize` it is 0, or "noise" for standard normal values.
    """

    def __init__(
        self,
        prob: float = 0.5,
        *,
        scale: Interval = (0.02, 0.33),
        ratio: Interval = (0.3, 3.3),
        fill: Channels | Literal["noise"] = 0,
    ) -> None:
        self._prob = checked_number("prob", prob, 0, 1)
        self._scale = checked_interval("scale", scale, 0, 1)
        self._ratio = checked_interval("ratio", ratio, 0.001, 1000)
        self._fill = checked_choice("fill", fill, "noise") if isinstance(fill, str) else checked_fill(fill)

    def _native(self, build: Build) -> _core.Transform:
        color = None if isinstance(self._fill, str) else self._fill
        if build.is_normalised and color and any(color):
            raise InputError(f"{self!r} comes after Normalize, where fill is 0 or 'noise'. Put it before.")
        return sometimes(
            _core.Transform.random_erasing(self._scale, self._ratio, color, build.is_normalised), self._prob
        )
