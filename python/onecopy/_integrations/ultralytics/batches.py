"""Makes the samples and batches of Ultralytics' loader from what the native threads have rendered."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data._utils.pin_memory import pin_memory

from onecopy._fast import NotNative
from onecopy._integrations.pinned_tuples import MakeSequence, tuple_type
from onecopy._integrations.snapshots import with_attributes
from onecopy._integrations.ultralytics.records import VISIBILITY_LIFT
from onecopy._loader import rng
from onecopy._store.edits import stored_rows
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._frameworks.ultralytics import rotated_boxes

_ROUNDING = 1e-5  # of an angle that is a multiple of a quarter turn


@functools.lru_cache(4096)
def _loaded_size(height: int, width: int, longest: int) -> tuple[int, int]:
    """Returns an image's size after the resize that every image gets first."""
    factor = longest / max(height, width)
    return min(math.ceil(height * factor), longest), min(math.ceil(width * factor), longest)


@functools.lru_cache(4096)
def _load_ratios(height: int, width: int, longest: int) -> tuple[float, float]:
    new_height, new_width = _loaded_size(height, width, longest)
    return new_height / height, new_width / width


def _within_quarter_turn(
    boxes: NDArray[np.float32], first: float, size: tuple[int, int]
) -> NDArray[np.float32]:
    """Describes each box by the side whose angle is within a quarter turn from `first`, and is not 0."""
    turns = np.floor((boxes[:, 4] - first + (_ROUNDING if first else -_ROUNDING)) / (math.pi / 2))
    swapped, (height, width) = turns % 2 == 1, size
    boxes[:, 4] -= turns * (math.pi / 2)
    boxes[swapped, 2:4] = boxes[swapped, 3:1:-1] * [height / width, width / height]
    return boxes


def _lowered(points: NDArray[np.float32]) -> NDArray[np.float32]:
    lowered = points.copy()
    lowered[..., 2] -= VISIBILITY_LIFT[2]
    return np.maximum(lowered, 0, out=lowered)


def _require_uniform(rendered: RenderedBatch) -> None:
    if not rendered.is_uniform:
        raise NotNative("the images of a batch have several sizes")


@dataclass(frozen=True)
class OwnLabels:
    """Has Ultralytics' own steps make all but the pixels, so that validation's ground truth is its own.

    They are given a blank image of one channel, which costs next to nothing.
    """

    dataset: Any

    def _without_pixels(self, index: int, rendered: RenderedBatch, number: int) -> dict[str, Any]:
        height, width = rendered.original_sizes[number].tolist()
        size = _loaded_size(height, width, self.dataset.imgsz)
        loaded = np.zeros((*size, 1), np.uint8), (height, width), size
        sample: dict[str, Any] = with_attributes(self.dataset, load_image=lambda *_, **__: loaded)[index]
        return sample

    def sample(self, index: int, rendered: RenderedBatch, number: int) -> dict[str, Any]:
        """Returns the image of that number as `dataset[index]` would."""
        return self._without_pixels(index, rendered, number) | {"img": rendered.image(number).tensor()}

    def batch(self, indices: NDArray[np.int64], rendered: RenderedBatch, pins: bool) -> dict[str, Any]:
        """Returns what YOLODataset.collate_fn would make of those samples."""
        _require_uniform(rendered)
        nothing = {"img": torch.empty(0)}
        with rng.preserved():  # even a chance of 0 is drawn, and a worker's draws are not the trainer's
            samples = [
                self._without_pixels(index, rendered, number) | nothing
                for number, index in enumerate(indices.tolist())
            ]
        batch: dict[str, Any] = self.dataset.collate_fn(samples)
        return (pin_memory(batch) if pins else batch) | {"img": rendered.images.tensor()}


@dataclass(frozen=True, kw_only=True)
class NativeLabels:
    """Packs the labels that the threads have made.

    Attributes:
        has_load_keys: Whether a sample has "ratio_pad", and with rect=True "rect_shape".
        first_angle: See `releases.first_angle`.
    """

    dataset: Any
    has_load_keys: bool
    has_keypoints: bool
    has_oriented_boxes: bool
    first_angle: float | None

    def _file_names(self, indices: NDArray[np.int64]) -> list[str]:
        names, listed = self.dataset.im_files, indices.tolist()
        if rows := stored_rows(names):
            return rows.get_many(listed)
        return [names[index] for index in listed]

    def _metadata(
        self, indices: NDArray[np.int64], rendered: RenderedBatch, images: slice, sequence: MakeSequence
    ) -> dict[str, Any]:
        """Returns an entry for each of these images under each key."""
        dataset, sides = self.dataset, rendered.original_sizes[images].tolist()
        found = {
            "im_file": sequence(self._file_names(indices)),
            "ori_shape": sequence(map(sequence, sides)),
            "resized_shape": sequence(map(sequence, rendered.sizes[images].tolist())),
        }
        if self.has_load_keys:
            ratios = [_load_ratios(height, width, dataset.imgsz) for height, width in sides]
            found["ratio_pad"] = sequence(map(sequence, ratios))
            if dataset.rect:
                found["rect_shape"] = sequence(dataset.batch_shapes[dataset.batch[indices]])
        return found

    def _labels(
        self, rendered: RenderedBatch, instances: slice, size: tuple[int, int]
    ) -> dict[str, NDArray[np.float32]]:
        found = {
            "cls": rendered.labels[instances, None].astype(np.float32),
            "bboxes": rendered.relative_boxes[instances],
            "batch_idx": rendered.image_numbers[instances].astype(np.float32),
        }
        if self.has_oriented_boxes:
            found["bboxes"] = rotated_boxes(
                torch.from_numpy(rendered.oriented_boxes[instances]), size
            ).numpy()
            if self.first_angle is not None:
                found["bboxes"] = _within_quarter_turn(found["bboxes"], self.first_angle, size)
        if self.has_keypoints:
            found["keypoints"] = _lowered(rendered.relative_keypoints[instances])
        return found

    def sample(self, index: int, rendered: RenderedBatch, number: int) -> dict[str, Any]:
        """Returns the image of that number as `dataset[index]` would."""
        first, end = rendered.offset_list[number : number + 2]
        height, width = rendered.size_list[number]
        arrays: dict[str, NDArray[Any]] = self._labels(rendered, slice(first, end), (height, width))
        arrays["batch_idx"].fill(0)
        if maps := rendered.instance_maps:
            dtype = np.float32 if first == end else np.uint8 if end - first < 256 else np.int32
            arrays["masks"] = maps.numpy()[number, None].astype(dtype)
        if class_maps := rendered.class_maps:
            arrays["sem_masks"] = class_maps.numpy()[number]
        metadata = self._metadata(np.array([index]), rendered, slice(number, number + 1), tuple)
        return {
            **{name: only for name, [only] in metadata.items()},
            "img": rendered.image(number).tensor(),
            **{name: torch.from_numpy(array) for name, array in arrays.items()},
        }

    def batch(self, indices: NDArray[np.int64], rendered: RenderedBatch, pins: bool) -> dict[str, Any]:
        """Returns what YOLODataset.collate_fn would make of those samples."""
        _require_uniform(rendered)
        found = self._metadata(indices, rendered, slice(None), tuple_type(pins))
        for name, array in self._labels(rendered, slice(None), rendered.padded).items():
            found[name] = rendered.tensor(array)
        found["img"] = rendered.images.tensor()
        for name, maps in ("masks", rendered.instance_maps), ("sem_masks", rendered.class_maps):
            if maps:
                found[name] = maps.tensor()
        return {name: found[name] for name in sorted(found)}
