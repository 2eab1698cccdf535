"""Makes RF-DETR's target from an image's annotations, and from what the threads did to that image.

The numbers are floats of 32 bits from the start, as RF-DETR's are. So after one resize, as in validation,
they are the same to the bit.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy._fast import Frame, NotNative

# A box that only touches a crop's edge has at most this much left, in pixels, from the matrix's rounding.
_SLIVER = 1e-6

Floats = NDArray[np.float32]


def _instances(
    annotations: Iterable[Mapping[str, Any]], labels: Mapping[int, int] | None
) -> tuple[Floats, NDArray[np.int64], Floats]:
    """Returns the corners, the classes and the areas of all but the crowds."""
    single = [each for each in annotations if each.get("iscrowd", 0) == 0]
    try:
        classes = [each["category_id"] if labels is None else labels[each["category_id"]] for each in single]
        numbers = np.array([(*each["bbox"], each["area"]) for each in single] or np.empty((0, 5)))
    except (KeyError, TypeError, ValueError) as error:
        raise NotNative(f"an annotation is incomplete, or of an unknown category ({error!r})") from None
    if numbers.shape[1:] != (5,) or numbers.dtype.kind not in "fi" or not set(map(type, classes)) <= {int}:
        raise NotNative("an annotation's bbox, area or category_id is not made of plain numbers")
    numbers = numbers.astype(np.float32)
    numbers[:, 2:4] += numbers[:, :2]
    return numbers[:, :4], np.array(classes, np.int64), numbers[:, 4]


def _clipped(corners: NDArray[Any], size: tuple[int, int]) -> Floats:
    return np.asarray(np.minimum(np.maximum(corners, 0), size[::-1] * 2), np.float32)


def _are_wider_than(least: float, corners: Floats) -> NDArray[np.bool_]:
    return (corners[:, 2] - corners[:, 0] > least) & (corners[:, 3] - corners[:, 1] > least)


def _moved(corners: Floats, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    (x_scale, _, x_shift), (_, y_scale, y_shift), _ = matrix.tolist()
    columns = [2, 1, 0, 3] if x_scale < 0 else [0, 1, 2, 3]
    return np.asarray(corners[:, columns] * np.array([x_scale, y_scale] * 2) + [x_shift, y_shift] * 2)


def target_of(
    frame: Frame, annotations: Iterable[Mapping[str, Any]], labels: Mapping[int, int] | None
) -> dict[str, NDArray[Any]]:
    """Returns the fields of the instances that are left. `labels` has the class of each category."""
    corners, classes, areas = _instances(annotations, labels)
    (height, width), original, is_cropped = frame.size, frame.original_size, frame["size_crops"]
    corners = _clipped(corners, original)
    kept = _are_wider_than(0, corners)
    if is_cropped:
        corners = _clipped(_moved(corners, frame["matrices"]), frame.size)
        kept &= _are_wider_than(_SLIVER, corners)
        areas = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
    else:
        x_scale, y_scale = width / original[1], height / original[0]
        corners = corners * np.array([x_scale, y_scale] * 2, np.float32)
        areas = areas * np.float32(x_scale * y_scale)
        if frame["matrices"][0, 0] < 0:
            corners[:, ::2] = width - corners[:, 2::-2]
    low, high = corners[kept, :2], corners[kept, 2:]
    return {
        "boxes": np.hstack([(low + high) / 2, high - low]) / np.array([width, height] * 2, np.float32),
        "labels": classes[kept],
        "area": areas[kept],
        "iscrowd": np.zeros(len(low), np.int64),
    }
