"""vision.Sample, and the checks of one that a user's function gives back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core

_MAX_COORDINATE = 1e9  # as for annotations


@dataclass(eq=False, kw_only=True, slots=True)
class Sample:
    """Holds one image with its labels, for a function among the transforms: `function(sample, rng)`.

    The function changes it in place, or returns another. It may change the image's size and the number of
    instances, and must then keep the labels in step itself. A field of labels is None unless the pipeline was
    asked for it.

    Attributes:
        image: uint8 (height, width, 3). It is RGB, even if the batch is BGR.
        boxes: float32 (K, 4): x0, y0, x1, y1.
        labels: int64 (K,).
        masks: bool (K, height, width).
        polygons: For each instance, a list of arrays of x0, y0, x1, y1 and so on.
        keypoints: float32 (K, P, 3): x, y and visibility.
        oriented_boxes: float32 (K, 4, 2).
        crowds: bool (K,).
        label_map: uint8 (height, width).
        label: For classification.
        index: Where in the dataset it is, as in `batch.indices`.
        image_id: As written in the annotations.
        epoch: Counted from 0.
        matrix: None, for the function to set: the (3, 3) matrix that takes (x, y, 1) in the image that it was
            given to the image that it leaves. That is `np.eye(3)` if it moves no pixel. If it stays None, so
            is `batch.matrices`.
    """

    image: NDArray[np.uint8]
    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    masks: NDArray[np.bool_] | None = None
    polygons: list[list[NDArray[np.float64]]] | None = None
    keypoints: NDArray[np.float32] | None = None
    oriented_boxes: NDArray[np.float32] | None = None
    crowds: NDArray[np.bool_] | None = None
    label_map: NDArray[np.uint8] | None = None
    label: int | None = None
    index: int = 0
    image_id: Any = None
    epoch: int = 0
    matrix: NDArray[np.float64] | None = None


class BadResultError(Exception):
    """The message ends a sentence that starts with the step's name."""


def _described(value: Any) -> str:
    return f"{value.dtype} of shape {value.shape}" if isinstance(value, np.ndarray) else f"{value!r:.60}"


def _array(name: str, value: Any, shape: tuple[int, ...], kinds: str, form: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if value is not None and not array.size and 0 in shape:
        return np.zeros(shape, np.uint8)
    if array.shape != shape or array.dtype.kind not in kinds:
        raise BadResultError(
            f"left sample.{name} as {_described(value)}, where {form} of shape {shape} must be"
        )
    return array


def _coordinates(name: str, value: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    array = np.ascontiguousarray(_array(name, value, shape, "iuf", "numbers"), np.float64)
    if not (np.abs(array) <= _MAX_COORDINATE).all():
        raise BadResultError(
            f"left a value in sample.{name} that is not finite, or is past {_MAX_COORDINATE:g}"
        )
    return array


def _labels(name: str, value: Any, shape: tuple[int, ...], low: int, high: int) -> NDArray[Any]:
    array = _array(name, value, shape, "iu", "integers")
    if array.size and not low <= array.min() <= array.max() <= high:
        raise BadResultError(f"left a value in sample.{name} that is not from {low} to {high}")
    return array


def _bits(name: str, value: Any, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(_array(name, value, shape, "biu", "bools") != 0).view(np.uint8)


def _polygons(value: Any, count: int) -> list[list[NDArray[np.float64]]]:
    if (
        not isinstance(value, list | tuple)
        or len(value) != count
        or not all(isinstance(each, list | tuple) for each in value)
    ):
        raise BadResultError(f"left sample.polygons as {_described(value)}, where {count} lists must be")
    return [
        [_coordinates("polygons", ring, (max(np.size(ring) // 2, 3) * 2,)) for ring in rings]
        for rings in value
    ]


def checked_image(image: Any) -> NDArray[np.uint8]:
    if not (
        isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size
    ):
        raise BadResultError(
            f"left the image as {_described(image)}, where uint8 of shape (height, width, 3) must be. "
            "Normalize and the conversion to tensors come after it"
        )
    height, width, _ = image.shape
    if max(height, width) > _core.MAX_SIDE or not _core.is_within_pixel_limit(height * width):
        raise BadResultError(f"made an image of {width} x {height} pixels, which is past the limit")
    return np.ascontiguousarray(image)


def checked_fields(sample: Sample, given: dict[str, Any], first_label: int) -> dict[str, Any]:
    """Returns the fields as the native side reads them. `given` is what the sample was made of."""
    for name in ("masks", "polygons", "keypoints", "oriented_boxes", "crowds", "label_map", "label"):
        if name not in given and getattr(sample, name) is not None:
            raise BadResultError(f"set sample.{name}, which the pipeline was not asked for")
    image = checked_image(sample.image)
    size, count = image.shape[:2], len(sample.boxes) if hasattr(sample.boxes, "__len__") else 0
    labels = first_label, first_label + 2**31 - 1
    fields: dict[str, Any] = {
        "image": image,
        "boxes": _coordinates("boxes", sample.boxes, (count, 4)),
        "labels": np.ascontiguousarray(_labels("labels", sample.labels, (count,), *labels), np.int64),
        # NaN outlasts every later step's matrix, and so marks the product as unknown.
        "matrix": np.full((3, 3), np.nan)
        if sample.matrix is None
        else _coordinates("matrix", sample.matrix, (3, 3)),
    }
    for name in ("keypoints", "oriented_boxes"):
        if name in given:
            fields[name] = _coordinates(name, getattr(sample, name), (count, *given[name].shape[1:]))
    for name, shape in (("masks", (count, *size)), ("crowds", (count,))):
        if name in given:
            fields[name] = _bits(name, getattr(sample, name), shape)
    if "polygons" in given:
        fields["polygons"] = _polygons(sample.polygons, count)
    if "label_map" in given:
        fields["label_map"] = np.ascontiguousarray(
            _labels("label_map", sample.label_map, size, 0, 255), np.uint8
        )
    if "label" in given:
        fields["label"] = int(_labels("label", sample.label, (), *labels))
    return fields
