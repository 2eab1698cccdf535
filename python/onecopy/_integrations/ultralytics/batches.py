"""Makes the samples and batches of Ultralytics' loader from what the native threads have rendered."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onecopy._fast import NotNative
from onecopy._integrations.pinned_tuples import MakeSequence, tuple_type
from onecopy._store.edits import stored_rows
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._frameworks.ultralytics import rotated_boxes

# Records add this to each keypoint, since Ultralytics keeps the place of a hidden one and the threads do not.
VISIBILITY_LIFT = np.array([0, 0, 1], np.float32)


@functools.lru_cache(4096)
def _load_ratios(height: int, width: int, longest: int) -> tuple[float, float]:
    """Returns by how much the resize that every image gets first scales its two sides."""
    factor = longest / max(height, width)
    return min(math.ceil(height * factor), longest) / height, min(math.ceil(width * factor), longest) / width


def _lowered(points: NDArray[np.float32]) -> NDArray[np.float32]:
    lowered = points.copy()
    lowered[..., 2] -= VISIBILITY_LIFT[2]
    return np.maximum(lowered, 0, out=lowered)


@dataclass(frozen=True, kw_only=True)
class BatchFormat:
    """Knows what the dataset's samples hold."""

    dataset: Any
    is_letterboxed: bool
    has_keypoints: bool
    has_oriented_boxes: bool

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
        ratio_pad = map(sequence, [_load_ratios(height, width, dataset.imgsz) for height, width in sides])
        if self.is_letterboxed:
            pads = np.rint(rendered.matrices[images, :2, 2]).astype(int).tolist()
            ratio_pad = map(sequence, zip(ratio_pad, map(sequence, pads), strict=True))
        found = {
            "im_file": sequence(self._file_names(indices)),
            "ori_shape": sequence(map(sequence, sides)),
            "resized_shape": sequence(map(sequence, rendered.sizes[images].tolist())),
            "ratio_pad": sequence(ratio_pad),
        }
        if dataset.rect:
            shapes = dataset.batch_shapes[dataset.batch[indices]]
            found["resized_shape" if self.is_letterboxed else "rect_shape"] = sequence(shapes)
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
        if self.has_keypoints:
            found["keypoints"] = _lowered(rendered.relative_keypoints[instances])
        return found

    def sample(self, index: int, rendered: RenderedBatch, number: int) -> dict[str, Any]:
        """Returns the image of that number as `dataset[index]` would."""
        first, end = rendered.offset_list[number : number + 2]
        height, width = rendered.size_list[number]
        arrays: dict[str, NDArray[Any]] = self._labels(rendered, slice(first, end), (height, width))
        arrays["batch_idx"].fill(0)
        if (maps := rendered.instance_maps) and (class_maps := rendered.class_maps):
            dtype = np.float32 if first == end else np.uint8 if end - first < 256 else np.int32
            arrays["masks"] = maps.numpy()[number, None].astype(dtype)
            arrays["sem_masks"] = class_maps.numpy()[number]
        metadata = self._metadata(np.array([index]), rendered, slice(number, number + 1), tuple)
        return {
            **{name: only for name, [only] in metadata.items()},
            "img": rendered.image(number).tensor(),
            **{name: torch.from_numpy(array) for name, array in arrays.items()},
        }

    def batch(self, indices: NDArray[np.int64], rendered: RenderedBatch, pins: bool) -> dict[str, Any]:
        """Returns what YOLODataset.collate_fn would make of those samples."""
        if not rendered.is_uniform:
            raise NotNative("the images of a batch have several sizes")
        found = self._metadata(indices, rendered, slice(None), tuple_type(pins))
        for name, array in self._labels(rendered, slice(None), rendered.padded).items():
            found[name] = rendered.tensor(array)
        found["img"] = rendered.images.tensor()
        if (maps := rendered.instance_maps) and (class_maps := rendered.class_maps):
            found["masks"], found["sem_masks"] = maps.tensor(), class_maps.tensor()
        return {name: found[name] for name in sorted(found)}
