"""Learns where the installed release acts otherwise than the newest, from its steps on a made-up sample.

An answer only chooses among our behaviours. The trial then judges the choice.
"""

import functools
import importlib
import math
import random
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from onecopy import _core
from onecopy._loader import rng

_SIDE = 32
# One point lies on the left border, and one below the bottom.
_CUT_OUTLINE = (0, 10), (10, 4), (20, 12), (16, 40)
# Its longer sides have an angle of 117 degrees.
_TURNED_BOX = (14, 4), (18, 6), (10, 22), (6, 20)


_Answer = TypeVar("_Answer")


def _once_for_each_class(ask: Callable[[type], _Answer]) -> Callable[[object], _Answer]:
    """Returns a function that takes a step, and gives the answer for its class."""
    cached: Callable[[type], _Answer] = functools.cache(ask)
    return lambda step: cached(type(step))


def _made_by(step: Any, outline: tuple[tuple[int, int], ...], **more: object) -> dict[str, Any]:
    points = np.array([outline], np.float32)
    instances = importlib.import_module("ultralytics.utils.instance").Instances(
        np.hstack([points.min(1), points.max(1)]), points, bbox_format="xyxy", normalized=False
    )
    image, classes = np.zeros((_SIDE, _SIDE, 3), np.uint8), np.zeros((1, 1), np.float32)
    with rng.preserved():
        made: dict[str, Any] = step({"img": image, "cls": classes, "instances": instances, **more})
    return made


@_once_for_each_class
def affine_manner(perspective: type) -> _core.AffineManner:
    """Tells how that class of RandomPerspective fits a box to an outline that the border cuts."""
    boxes = _made_by(perspective(translate=0, scale=0), _CUT_OUTLINE)["instances"].bboxes
    if (boxes[:, 3] == _SIDE).all():
        return _core.AffineManner.ULTRALYTICS
    if (boxes[:, 0] == 0).all():
        return _core.AffineManner.ULTRALYTICS_BY_POINTS
    return _core.AffineManner.ULTRALYTICS_BY_INNER_POINTS


@_once_for_each_class
def follows_rect(perspective: type) -> bool:
    """Tells whether that class of RandomPerspective takes a batch's shape in place of its own size."""
    made = _made_by(perspective(size=(_SIDE, _SIDE)), _CUT_OUTLINE, rect_shape=np.array([_SIDE // 2] * 2))
    return len(made["img"]) != _SIDE


@_once_for_each_class
def gives_class_maps(format_class: type) -> bool:
    return "sem_masks" in _made_by(format_class(return_mask=True), _TURNED_BOX)


@_once_for_each_class
def first_angle(format_class: type) -> float | None:
    """Returns where the quarter turn starts in which oriented boxes have their angles, as OpenCV gives them.

    With None, the angle is that of the longer side.
    """
    angle = float(_made_by(format_class(return_obb=True), _TURNED_BOX)["bboxes"][0, 4])
    return None if angle > math.pi / 2 else 0.0 if angle > 0 else -math.pi / 2


@_once_for_each_class
def pastes_by_chance(copy_paste: type) -> bool:
    """Tells whether that class of CopyPaste takes `p` for the chance of pasting all, and not for a share."""
    step = copy_paste(p=0.5, mode="flip")

    def drawing(sample: dict[str, Any]) -> dict[str, Any]:
        before = random.getstate()
        step(sample)
        return {"has_drawn": random.getstate() != before}

    return bool(_made_by(drawing, _TURNED_BOX)["has_drawn"])
