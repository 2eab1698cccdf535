"""Compares a sample of ours with the framework's own."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

# Two decoders, or two ways to draw a polygon, may differ in this share of an image's values.
_ODD_SHARE = 0.01
_COORDINATE_ERROR = 0.01


def _of_arrays(ours: Any, theirs: Any, pixel_step: float | None) -> str | None:
    if ours.dtype != theirs.dtype or ours.ndim != theirs.ndim or (pixel_step and ours.shape != theirs.shape):
        return f"is {ours.dtype} {tuple(ours.shape)}, and not {theirs.dtype} {tuple(theirs.shape)}"
    if not pixel_step or not math.prod(ours.shape):
        return None
    errors = np.abs(np.asarray(ours, np.float32) - np.asarray(theirs, np.float32))
    is_image = ours.ndim >= 3 and ours.shape[-3] == 3 and ours.shape[-1] > 3
    share = (errors > (1.01 * pixel_step if is_image else _COORDINATE_ERROR)).mean()
    return f"has other values, by up to {errors.max():.3g}" if share > _ODD_SHARE else None


def _parts(ours: Any, theirs: Any, is_exact: bool) -> list[tuple[str, Any, Any]] | str:
    if isinstance(theirs, list | tuple):
        if len(ours) != len(theirs) and (is_exact or isinstance(theirs, tuple)):
            return f"has {len(ours)} items, and not {len(theirs)}"
        return [(f"[{at}]", *pair) for at, pair in enumerate(zip(ours, theirs, strict=False))]
    form = "[{!r}]" if isinstance(theirs, Mapping) else ".{}"
    own, expected = (each if isinstance(each, Mapping) else vars(each) for each in (ours, theirs))
    if odd := own.keys() ^ expected.keys():
        key = min(odd, key=str)
        return f"{'has' if key in own else 'lacks'} {key!r}"
    return [(form.format(key), own[key], expected[key]) for key in expected]


def difference(ours: Any, theirs: Any, pixel_step: float | None, place: str = "") -> str | None:
    """Says where they first differ. Without `pixel_step` they are random, and only their form counts."""
    if ours is theirs or (not pixel_step and (ours is None or theirs is None)):
        return None
    problem = None
    if type(ours) is not type(theirs):
        problem = f"is a {type(ours).__name__}, and not a {type(theirs).__name__}"
    elif isinstance(theirs, np.ndarray | torch.Tensor):
        problem = _of_arrays(ours, theirs, pixel_step)
    elif isinstance(theirs, list | tuple | Mapping) or hasattr(theirs, "__dict__"):
        if not isinstance(parts := _parts(ours, theirs, bool(pixel_step)), str):
            found = (difference(own, other, pixel_step, place + step) for step, own, other in parts)
            return next(filter(None, found), None)
        problem = parts
    elif (pixel_step or isinstance(theirs, set)) and not (
        math.isclose(ours, theirs) if isinstance(theirs, float) else ours == theirs
    ):
        problem = f"is {ours!r:.40}, and not {theirs!r:.40}"
    return problem and f"{place} {problem}"
