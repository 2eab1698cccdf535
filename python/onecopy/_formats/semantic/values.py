"""What the values of a set's masks stand for, where they were drawn to be seen and are no labels."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._errors import Error, InputError
from onecopy._formats.contents import IGNORED_LABEL, LabelRule
from onecopy._formats.folders import extension_of
from onecopy._formats.semantic.classes import Classes
from onecopy._formats.semantic.pairing import LOSSY_EXTENSIONS

_WHITE, _MID_GREY = 255, 128
# A look ends after this many masks with something in them, or this many in all.
_SAMPLED_MASKS, _MAX_DECODED = 8, 400
# Class numbers start low, and the few greys of a picture are far apart.
_DARKEST_GREY, _MAX_GREYS = 32, 5
_AS_STORED = "If the values are the labels all the same, pass binary=False."


def _sampled(paths: Sequence[str]) -> Iterator[NDArray[np.uint8]]:
    """Yields masks that are not all 0, from all over the set. One that does not load is reported later."""
    some = paths[:: -(-len(paths) // _MAX_DECODED)]
    stride, count = max(1, len(some) // _SAMPLED_MASKS), 0
    for path in (path for start in range(stride) for path in some[start::stride]):
        with contextlib.suppress(Error):
            values = _core.decode_label_map(os.fsencode(path), False, {})
            if not values.any():
                continue
            yield values
        # One that does not load counts too: with colours, none does.
        if (count := count + 1) == _SAMPLED_MASKS:
            return


class _Values:
    """The values that a sample of the masks has."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.all: set[int] = set()
        self.greys: set[int] = set()  # those between black and white
        self._grey_pixels = self._solid_pixels = 0
        for mask in _sampled(paths):
            self._add(mask)
            if self._are_solid() and min(self.greys) < _DARKEST_GREY and len(self.greys) > _MAX_GREYS:
                break  # they are class numbers

    def _add(self, mask: NDArray[np.uint8]) -> None:
        self.all.update(np.flatnonzero(np.bincount(mask.ravel())).tolist())
        self.greys = self.all - {0, _WHITE}
        is_grey, corner = (mask != 0) & (mask != _WHITE), mask[:-1, :-1]
        is_solid = (corner == mask[1:, :-1]) & (corner == mask[:-1, 1:]) & (corner == mask[1:, 1:])
        self._grey_pixels += int(np.count_nonzero(is_grey))
        self._solid_pixels += int(np.count_nonzero(is_solid & is_grey[:-1, :-1]))

    def _are_solid(self) -> bool:
        return 10 * self._solid_pixels > self._grey_pixels

    def have_soft_edges(self) -> bool:
        """Whether the greys are only the blur between black and white."""
        return _WHITE in self.all and max(self.greys, default=0) >= _MID_GREY and not self._are_solid()

    def are_black_and_white(self) -> bool:
        return (_WHITE in self.all and not self.greys) or self.have_soft_edges()

    def are_a_few_greys_and_white(self) -> bool:
        return _WHITE in self.all and 0 < len(self.greys) <= _MAX_GREYS and min(self.greys) >= _DARKEST_GREY


def _binary_labels(paths: Sequence[str], lossy: Sequence[str]) -> dict[int, int]:
    """Noise and soft edges are split halfway to the object's value."""
    if lossy and len(lossy) < len(paths):
        raise InputError(
            f"{lossy[0]}: this mask is a JPEG and others are not, so no one threshold fits them. Save them "
            "all as PNG."
        )
    values = _Values(paths)
    is_blurred = lossy or values.have_soft_edges()
    threshold = (max(values.all, default=_WHITE) + 1) // 2 if is_blurred else 1
    return {value: int(value >= threshold) for value in range(256)}


def _labels_of_listed_greys(values: _Values, classes: Classes) -> dict[int, int]:
    """A grey mask goes by a list's colours, if it has only those and they cannot be the classes' numbers."""
    greys = {
        red: label
        for (red, green, blue), label in (classes.label_colors or {}).items()
        if red == green == blue
    }
    return greys if values.all <= set(greys) and max(values.all, default=0) >= len(classes.categories) else {}


def label_values(
    folder: str, paths: Sequence[str], rule: LabelRule | None, classes: Classes
) -> dict[int, int]:
    """Returns the label of each value that is not its own. It refuses masks whose values cannot be labels."""
    if rule == "as_stored":
        return {}
    lossy = [path for path in paths if extension_of(path) in LOSSY_EXTENSIONS]
    if rule == "binary":
        return _binary_labels(paths, lossy)
    if lossy:
        raise InputError(
            f"{lossy[0]}: this mask is a JPEG, which changes the values at edges into other labels. Export "
            f"the masks as PNG, or if they are black and white, pass binary=True (--binary). {_AS_STORED}"
        )
    if rule == "reduce_zero_label":  # which says that the values are numbers of classes
        return {}
    values = _Values(paths)
    if listed := _labels_of_listed_greys(values, classes):
        return listed
    ignored = f"and as a label {IGNORED_LABEL} means ignore"
    if values.are_black_and_white():
        raise InputError(
            f"{folder}: the masks are black and white, {ignored}. If white is the object, pass binary=True "
            f"(--binary). {_AS_STORED}"
        )
    if values.are_a_few_greys_and_white() and max(values.greys) >= len(classes.categories):
        colors = [(value,) * 3 for value in sorted(values.all)]
        raise InputError(
            f"{folder}: the masks have a few greys and white, {ignored}. If each is a class, list them, as "
            f"in classes={colors}. {_AS_STORED}"
        )
    return {}
