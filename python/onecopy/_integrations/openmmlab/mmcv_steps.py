"""Translates mmcv's steps, from which mmdetection and mmsegmentation derive theirs.

Its sizes are width and height, and its colours BGR. Each table checks what its own labels need.
"""

from typing import Any

from onecopy._fast import Draw, Unsupported, declare, full_name, require, require_values, units_of
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import openmmlab
from onecopy.vision._transforms import Transform

MMCV = "mmcv.transforms.processing"

# These are the attributes that the functions below follow, for `reads`.
OF_RESIZE = "scale scale_factor keep_ratio backend interpolation clip_object_border"
OF_RANDOM_RESIZE = "scale ratio_range resize"
OF_CHOICE_RESIZE = "scales resize"
OF_FLIP = "prob direction"
OF_PAD = "size size_divisor pad_to_square pad_val padding_mode"


def colour(value: Any) -> list[int]:
    return [int(each) for each in (value[::-1] if isinstance(value, list | tuple) else [value] * 3)]


def size(scale: Any) -> tuple[int, int]:
    # mmcv takes one number for a factor, where a step has set it after the constructor.
    if not isinstance(scale, tuple | list):
        raise Unsupported(f"it resizes by scale={scale!r}, which is no width and height")
    width, height = scale
    return height, width


def _require_bilinear(step: Any) -> None:
    require_values(step, backend="cv2", interpolation="bilinear", clip_object_border=True)


def inner_resize(owner: Any, *classes: str) -> Any:
    """Returns the Resize within a step, which must be of one of the classes. The step sets its scale."""
    step = owner.resize
    require(full_name(type(step)) in classes, owner, f"resize_type={type(step).__name__!r}")
    declare(step, reads=OF_RESIZE.removeprefix("scale "), ignores="scale")
    _require_bilinear(step)
    return step


def resize(step: Any) -> Transform:
    _require_bilinear(step)
    require(step.scale, step, "a scale_factor")
    return t.Resize(size(step.scale), keep_ratio=step.keep_ratio)


def random_resize(step: Any, *classes: str) -> Transform:
    keeps_ratio = inner_resize(step, *classes).keep_ratio
    if isinstance(step.scale[0], int):
        require(keeps_ratio, step, "a ratio_range without keep_ratio")
        return openmmlab.RandomResize(size(step.scale), tuple(step.ratio_range))
    heights, widths = zip(*map(size, step.scale), strict=True)
    return t.Resize((min(heights), min(widths)), up_to=(max(heights), max(widths)), keep_ratio=keeps_ratio)


def height_first(step: object, draws: list[Draw]) -> list[float]:
    """Arranges the draws of a RandomResize, which between two scales draws the width first."""
    return units_of(reversed(draws))


def choice_resize(step: Any, *classes: str) -> Transform:
    keeps_ratio = inner_resize(step, *classes).keep_ratio
    return t.RandomChoice([t.Resize(size(scale), keep_ratio=keeps_ratio) for scale in step.scales])


def one_choice(step: object, draws: list[Draw]) -> list[float]:
    """Arranges the draws of a RandomChoiceResize. Ours draws even if there is only one scale."""
    return units_of(draws) or [0.5]


def flip(step: Any) -> Transform:
    require(step.direction in ("horizontal", "vertical"), step, f"direction={step.direction!r}")
    require(isinstance(step.prob, float), step, f"prob={step.prob!r}")
    return (t.RandomFlip if step.direction == "horizontal" else t.RandomVerticalFlip)(step.prob)


def pad(step: Any) -> Transform:
    require_values(step, padding_mode="constant")
    fill = step.pad_val.get("img", 0)
    require(not isinstance(fill, float), step, "a pad_val that fills only one channel")
    least = size(step.size) if step.size else (1, 1)
    return openmmlab.FillUp(least, step.pad_to_square, step.size_divisor or 1, colour(fill))
