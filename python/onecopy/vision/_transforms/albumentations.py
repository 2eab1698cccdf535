"""Runs an Albumentations `Compose` as a function of a sample."""

import copy
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy._errors import InputError
from onecopy.vision._transforms.sample import BadResultError, Sample

_PER_INSTANCE = ("labels", "crowds", "masks", "keypoints")
_FLIPS = {"HorizontalFlip", "VerticalFlip", "Transpose", "D4"}
_REFLECTING_BORDERS = (2, 4)  # cv2.BORDER_REFLECT and cv2.BORDER_REFLECT_101


def _leaves(step: Any) -> list[Any]:
    """Returns the transforms within any nesting of Compose, OneOf and the like."""
    if hasattr(step, "transforms"):
        return [leaf for inner in step.transforms for leaf in _leaves(inner)]
    return [step]


def _mirrors(step: Any) -> bool:
    kinds = {kind.__name__ for kind in type(step).__mro__}
    has_negative_scale = "Affine" in kinds and min(map(min, step.scale.values())) < 0
    return (
        bool(kinds & _FLIPS) or has_negative_scale or getattr(step, "border_mode", 0) in _REFLECTING_BORDERS
    )


def _in_format(boxes: NDArray[Any], form: str, size: tuple[int, ...]) -> NDArray[Any]:
    low, high = np.hsplit(boxes.astype(np.float64), 2)
    if form in ("albumentations", "yolo"):
        low, high = low / size[::-1], high / size[::-1]
    return np.hstack(
        {"coco": [low, high - low], "yolo": [(low + high) / 2, high - low]}.get(form, [low, high])
    )


def _as_corners(boxes: NDArray[Any], form: str, size: tuple[int, ...]) -> NDArray[Any]:
    first, second = np.hsplit(boxes, 2)
    by_form = {"coco": [first, first + second], "yolo": [first - second / 2, first + second / 2]}
    corners = np.hstack(by_form.get(form, [first, second]))
    return corners * (size[::-1] * 2) if form in ("albumentations", "yolo") else corners


class Albumentations:
    """A Compose holds its generators, so each call has a copy to itself, which it seeds anew."""

    def __init__(self, compose: Any, may_have_sides: bool) -> None:
        """`may_have_sides` says that a mirror image may have to swap some keypoints."""
        library = sys.modules["albumentations"]
        if not isinstance(compose, library.Compose):
            raise InputError(f"{type(compose).__name__} is one step of Albumentations. Put it in a Compose.")
        if any(type(step).__name__.startswith("ToTensor") for step in compose.transforms):
            raise InputError("the Compose has ToTensorV2. Leave that out: batches are tensors already.")
        if not hasattr(compose, "set_random_seed"):
            raise InputError(
                f"Albumentations {library.__version__} draws from generators that all threads share. "
                "Upgrade it to 2.0 or later."
            )
        moving = [step for step in _leaves(compose) if not isinstance(step, library.ImageOnlyTransform)]
        if may_have_sides and (mirroring := next(filter(_mirrors, moving), None)):
            raise InputError(
                f"the Compose's {type(mirroring).__name__} mirrors the image or its border, and does not "
                "swap left and right keypoints. Flip with vision.RandomFlip or vision.RandomVerticalFlip, "
                "and fill with border_mode=cv2.BORDER_CONSTANT."
            )
        self._compose, self._idle = compose, list[Any]()
        self.moves_pixels = bool(moving)

    def __call__(self, sample: Sample, rng: np.random.Generator) -> None:
        try:
            compose = self._idle.pop()
        except IndexError:
            compose = copy.deepcopy(self._compose)
        compose.set_random_seed(int(rng.integers(2**32)))
        result = compose(image=sample.image, **self._labels_for(compose, sample))
        if self.moves_pixels:
            self._take_labels(compose, result, sample)
        sample.image = result["image"]
        self._idle.append(compose)

    def _labels_for(self, compose: Any, sample: Sample) -> dict[str, Any]:
        """Each box and keypoint has its own position as every label, which says afterwards which are left."""
        given: dict[str, Any] = {}
        boxes, points = compose.processors.get("bboxes"), compose.processors.get("keypoints")
        if sample.polygons is not None or sample.oriented_boxes is not None:
            raise BadResultError(
                "moves pixels, and Albumentations cannot move polygons or oriented boxes. "
                "Use masks='bits', or our own geometric transforms"
            )
        if len(sample.boxes) and not boxes:
            raise BadResultError("moves pixels, but not boxes. Give its Compose bbox_params=")
        if sample.keypoints is not None and not (points and points.params.format == "xy"):
            raise BadResultError(
                "moves pixels, but not keypoints. Give its Compose keypoint_params= of format 'xy'"
            )
        if boxes:
            theirs = _in_format(sample.boxes, boxes.params.format, sample.image.shape[:2])
            given |= _with_positions("bboxes", theirs, np.arange(len(theirs)), boxes.params)
        if points:
            flat = np.zeros((0, 3)) if sample.keypoints is None else sample.keypoints.reshape(-1, 3)
            labelled = np.flatnonzero(flat[:, 2])
            # It has pixel centres on whole numbers, and refuses a point left of the first or above it.
            inside = np.maximum(flat[labelled, :2] - 0.5, 0)
            given |= _with_positions("keypoints", inside, labelled, points.params)
        if sample.masks is not None and len(sample.masks):
            given["masks"] = sample.masks.view(np.uint8)
        if sample.label_map is not None:
            given["mask"] = sample.label_map
        return given

    def _take_labels(self, compose: Any, result: dict[str, Any], sample: Sample) -> None:
        sample.label_map = result.get("mask")
        if "masks" in result:
            sample.masks = np.asarray(result["masks"])
        if sample.keypoints is not None:
            found = np.reshape(result["keypoints"], (-1, 3))
            before = sample.keypoints.reshape(-1, 3)
            after, places = np.zeros_like(before), found[:, 2].astype(int)
            if len(np.unique(places)) < len(places):
                raise BadResultError("made copies of keypoints. Fill with border_mode=cv2.BORDER_CONSTANT")
            after[places] = np.column_stack([found[:, :2] + 0.5, before[places, 2]])
            sample.keypoints = after.reshape(sample.keypoints.shape)
        if boxes := compose.processors.get("bboxes"):
            found = np.reshape(result["bboxes"], (-1, 5))
            sample.boxes = _as_corners(found[:, :4], boxes.params.format, result["image"].shape[:2])
            for name in _PER_INSTANCE:
                if (values := getattr(sample, name)) is not None:
                    setattr(sample, name, values[found[:, 4].astype(int)])


def _with_positions(name: str, rows: NDArray[Any], positions: NDArray[Any], params: Any) -> dict[str, Any]:
    return {
        name: np.column_stack([rows, positions]),
        **dict.fromkeys(params.label_fields or (), positions),
    }
