"""Compares a sample of ours with the framework's own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_LARGEST_SHARE = 4  # coordinates that are all under this are shares of an image's side, or angles
_COMPARED_PIXELS = 100_000  # of a larger image, evenly spaced rows stand for all


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """It says by how much two samples may differ. Pixels count in levels of uint8. Integers must be equal.

    Attributes:
        mean: The mean error of an image's pixels.
        bias: The mean of any one channel's errors, with their signs.
        odd_share: The share of an image's values that may be off by more than two.
        mask_share: The share of a mask's cells that may differ.
        coordinate: The error of a coordinate in pixels. A share of a side may have a 200th of it.
    """

    mean: float = 0.35
    bias: float = 0.15
    odd_share: float = 0.002
    mask_share: float = 0.0005
    coordinate: float = 0.02


# Each step is within one level, and the next may magnify that.
OF_ONE_STEP = Tolerance()
OF_ALL_STEPS = Tolerance(mean=1.2, bias=0.6, odd_share=0.08, mask_share=0.002)


def _is_equal(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, float | np.floating) and math.isnan(theirs):
        return math.isnan(ours)
    return math.isclose(ours, theirs) if isinstance(theirs, float) else bool(ours == theirs)


@dataclass(frozen=True)
class Comparison:
    """Without a tolerance, two samples had other draws, and only their form counts.

    `pixel_step` is what one level of uint8 has become. Without it, pixels are not compared.
    """

    tolerance: Tolerance | None
    pixel_step: float | None = 1.0

    def _of_images(self, ours: NDArray[Any], theirs: NDArray[Any], tolerance: Tolerance) -> str | None:
        if not self.pixel_step:
            return None
        # The first and the last rows are kept, since a wrong border lies there.
        count = max(16, _COMPARED_PIXELS * ours.shape[-2] // ours.size)
        rows = np.unique(np.linspace(0, ours.shape[-2] - 1, count).round().astype(int))
        errors = (ours[..., rows, :].astype(np.float32) - theirs[..., rows, :]) / self.pixel_step
        sizes = np.abs(errors)
        is_close = (
            sizes.mean() <= tolerance.mean
            and np.abs(errors.mean((-2, -1))).max() <= tolerance.bias
            and np.count_nonzero(sizes > 2.01) <= tolerance.odd_share * sizes.size
        )
        return (
            None
            if is_close
            else f"has other pixels, by {sizes.mean():.2g} on average and up to {sizes.max():.3g}"
        )

    def _of_arrays(self, ours: Any, theirs: Any, place: str) -> str | None:
        tolerance = self.tolerance
        if (
            ours.dtype != theirs.dtype
            or ours.ndim != theirs.ndim
            or (tolerance and ours.shape != theirs.shape)
        ):
            return f"is {ours.dtype} {tuple(ours.shape)}, and not {theirs.dtype} {tuple(theirs.shape)}"
        if not tolerance or not math.prod(ours.shape):
            return None
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if ours.ndim >= 2 and min(ours.shape[-2:]) > 3 and ("mask" in place or "seg" in place):
            share = np.count_nonzero(ours != theirs) / ours.size
            return f"differs in {share:.2%} of its cells" if share > tolerance.mask_share else None
        if ours.ndim >= 3 and ours.shape[-3] == 3 and "keypoints" not in place:
            return self._of_images(ours, theirs, tolerance)
        if ours.dtype.kind != "f":
            return (
                None
                if np.array_equal(ours, theirs)
                else f"is {ours.tolist()!s:.40}, and not {theirs.tolist()!s:.40}"
            )
        # A keypoint's visibility says nothing of its coordinates' scale.
        largest = np.abs(theirs).max()
        allowed = tolerance.coordinate / (200 if largest < _LARGEST_SHARE else 1)
        if np.allclose(ours, theirs, rtol=tolerance.coordinate / 2000, atol=allowed, equal_nan=True):
            return None
        return f"has other values, by up to {np.abs(ours - theirs).max():.3g}"

    def _parts(self, ours: Any, theirs: Any) -> list[tuple[str, Any, Any]] | str:
        if isinstance(theirs, list | tuple):
            if len(ours) != len(theirs) and (self.tolerance or isinstance(theirs, tuple)):
                return f"has {len(ours)} items, and not {len(theirs)}"
            return [(f"[{at}]", *pair) for at, pair in enumerate(zip(ours, theirs, strict=False))]
        form = "[{!r}]" if isinstance(theirs, Mapping) else ".{}"
        own, expected = (each if isinstance(each, Mapping) else vars(each) for each in (ours, theirs))
        if odd := own.keys() ^ expected.keys():
            key = min(odd, key=str)
            return f"{'has' if key in own else 'lacks'} {key!r}"
        return [(form.format(key), own[key], expected[key]) for key in expected]

    def difference(self, ours: Any, theirs: Any, place: str = "") -> str | None:
        """Says where they first differ."""
        if ours is theirs or (not self.tolerance and (ours is None or theirs is None)):
            return None
        problem = None
        if type(ours) is not type(theirs):
            problem = f"is a {type(ours).__name__}, and not a {type(theirs).__name__}"
        elif isinstance(theirs, np.ndarray | torch.Tensor):
            problem = self._of_arrays(ours, theirs, place)
        elif isinstance(theirs, list | tuple | Mapping) or hasattr(theirs, "__dict__"):
            if not isinstance(parts := self._parts(ours, theirs), str):
                found = (self.difference(own, other, place + step) for step, own, other in parts)
                return next(filter(None, found), None)
            problem = parts
        elif (self.tolerance or isinstance(theirs, set)) and not _is_equal(ours, theirs):
            problem = f"is {ours!r:.40}, and not {theirs!r:.40}"
        return problem and f"{place} {problem}"
