"""Transforms that put several images into one sample.

A partner is drawn from the 128 samples up to this one in the rank's order, so each image is decoded once.
"""

from collections.abc import Iterable
from typing import Literal

from onecopy import _core
from onecopy._errors import InputError, checked_choice
from onecopy.vision._arguments import (
    Channels,
    Interval,
    Size,
    checked_fill,
    checked_interval,
    checked_number,
    checked_size,
)
from onecopy.vision._transforms.base import Build, Step, Transform, listed, sometimes


def _checked_partner(steps: Iterable[Step] | None) -> list[Step] | None:
    return None if steps is None else listed(steps)


class Mosaic(Transform):
    """Lay the image and three partners around a point of a canvas that is twice `size`.

    The partners go through the steps before this one. Nothing is resized, so put a resize before it, and a
    crop or a `RandomAffine` after it.

    Args:
        size: Half of the canvas's height and width.
        center: Where the point may lie on each axis, in units of `size`.
        fill: The colour of what the images leave uncovered.
        prob: The probability of making a mosaic at all.
    """

    def __init__(
        self, size: Size, *, center: Interval = (0.5, 1.5), fill: Channels = 114, prob: float = 1.0
    ) -> None:
        self._size, self._fill = checked_size("size", size), checked_fill(fill)
        self._center = checked_interval("center", center, 0, 2)
        self._prob = checked_number("prob", prob, 0, 1)

    def _native(self, build: Build) -> _core.Transform:
        build.add_partners(self, 3)
        return sometimes(_core.Transform.mosaic(self._size, self._center, self._fill), self._prob)


class MixUp(Transform):
    """Blend the image with a partner. Their instances are joined, and their classes give `batch.soft_labels`.

    Args:
        alpha: The image's weight is drawn from Beta(alpha, alpha). With None it is a half.
        partner: The steps that the partner goes through. The default is those before this one.
        fill: The colour beside a partner that is smaller than the image. A larger one is cropped anywhere.
        prob: The probability of blending at all.
    """

    _needs_boxes = False

    def __init__(
        self,
        alpha: float | None = 32.0,
        *,
        partner: Iterable[Step] | None = None,
        fill: Channels = 114,
        prob: float = 1.0,
    ) -> None:
        self._alpha = None if alpha is None else checked_number("alpha", alpha, 0.001, 1000)
        self._partner, self._fill = _checked_partner(partner), checked_fill(fill)
        self._prob = checked_number("prob", prob, 0, 1)

    def _native(self, build: Build) -> _core.Transform:
        partner = build.add_partners(self, 1, self._partner)
        return sometimes(
            _core.Transform.mix_up(self._alpha, partner, self._fill, self._needs_boxes), self._prob
        )


class CutMix(Transform):
    """Replace a rectangle with a partner's. For classification the areas give `batch.soft_labels`.

    For detection, the rectangle must touch no box of the image, and hold a tenth of one of the partner's.
    If none of three does, nothing happens.

    Args:
        alpha: The share of the area that stays is drawn from Beta(alpha, alpha), before the edges clip it.
        partner: The steps that the partner goes through. The default is those before this one.
        fill: The colour beside a partner that is smaller than the image. A larger one is cropped anywhere.
        prob: The probability of trying at all.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        partner: Iterable[Step] | None = None,
        fill: Channels = 114,
        prob: float = 1.0,
    ) -> None:
        self._alpha = checked_number("alpha", alpha, 0.001, 1000)
        self._partner, self._fill = _checked_partner(partner), checked_fill(fill)
        self._prob = checked_number("prob", prob, 0, 1)

    def _native(self, build: Build) -> _core.Transform:
        partner = build.add_partners(self, 1, self._partner)
        return sometimes(_core.Transform.cut_mix(self._alpha, partner, self._fill), self._prob)


class CopyPaste(Transform):
    """Paste instances by their masks, with their labels. Those without a mask are never pasted.

    An instance qualifies if its box covers under 0.3 of every box of the image. Covered masks stay as they
    are.

    Args:
        share: Of those that qualify, how many are pasted. Those that cover least come first.
        source: "partner" takes them from another image, and "flip" from the image's own mirror image.
        partner: The steps that the partner goes through. The default is those before this one.
        prob: The probability of pasting at all.
    """

    _spares_backgrounds = False

    def __init__(
        self,
        share: float = 0.5,
        *,
        source: Literal["partner", "flip"] = "partner",
        partner: Iterable[Step] | None = None,
        prob: float = 1.0,
    ) -> None:
        self._share, self._prob = checked_number("share", share, 0, 1), checked_number("prob", prob, 0, 1)
        self._source = checked_choice("source", source, "partner", "flip")
        self._partner = _checked_partner(partner)
        if source == "flip" and partner is not None:
            raise InputError("source='flip' takes no partner. Leave one of them out.")

    def _native(self, build: Build) -> _core.Transform:
        build.reads_masks = True
        partner = build.add_partners(self, 1, self._partner)
        return sometimes(
            _core.Transform.copy_paste(
                self._share, self._source == "flip", partner, self._spares_backgrounds
            ),
            self._prob,
        )
