"""A batch as the native threads have finished it."""

from __future__ import annotations

import itertools
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._errors import InputError
from onecopy.vision._engine.pinning import Pinning, pinned_copy, torch_dtype
from onecopy.vision._engine.recipe import Recipe

if TYPE_CHECKING:
    import torch

_UINT8, _BOOL, _FLOAT32 = np.dtype("uint8"), np.dtype("bool"), np.dtype("float32")


def _from_numpy(array: NDArray[Any]) -> torch.Tensor:
    import torch

    return torch.from_numpy(array)


class Pixels:
    """One of a batch's large arrays, or a part of it. Neither of its two forms copies anything."""

    __slots__ = ("_block", "_dtype", "_start", "_strides", "shape")

    def __init__(
        self,
        block: NDArray[np.uint8] | torch.Tensor,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        start: int = 0,
    ) -> None:
        """`strides` and `start` count values, as torch does."""
        self._block, self._dtype, self.shape, self._strides, self._start = block, dtype, shape, strides, start

    def numpy(self) -> NDArray[Any]:
        block = self._block if isinstance(self._block, np.ndarray) else self._block.numpy()
        size = self._dtype.itemsize
        strides = self._strides if size == 1 else [each * size for each in self._strides]
        return np.ndarray(self.shape, self._dtype, block, self._start * size, strides)

    def tensor(self) -> torch.Tensor:
        """Returns a tensor, which is pinned or on a GPU if the memory is."""
        block = self._block
        if isinstance(block, np.ndarray):
            return _from_numpy(self.numpy())
        # It must be a view of torch's own tensor, or torch could not tell that a copy still reads the block.
        values = block if self._dtype is _UINT8 else block.view(torch_dtype(self._dtype))
        return values.as_strided(self.shape, self._strides, self._start)


def _planes(
    block: NDArray[np.uint8] | torch.Tensor,
    dtype: np.dtype[Any],
    count: int,
    size: tuple[int, int],
    start: int = 0,
) -> Pixels:
    height, width = size
    return Pixels(block, dtype, (count, height, width), (height * width, width, 1), start)


class RenderedBatch(_core.FinishedBatch):
    """N images with K instances in all, as whole NumPy arrays. Its length is N.

    A sample of which an image failed is left out, so N may be 0. Each array stays valid for as long as it is
    kept, and keeps no other alive. What the recipe did not ask for is empty or None.

    Attributes:
        failures: The error of each sample that was left out.
        damage: For each image that was decoded although its file is damaged, the decoder's warning.
        samples: int64 (N,): each image's place among those that were submitted.
        rows: int64 (N,): each image's row in the recipe's datasets.
        sizes: int64 (N, 2): each image's height and width. `original_sizes` has those of its file.
        padded: The height and width that the images are padded to. With `is_uniform`, all have that size.
        matrices: float64 (N, 3, 3): each takes a point of the file to the image, if `knows_matrices`.
        scales: float64 (N, 2): by how much the latest resize scaled x and y.
        flips: bool (N,): whether the image was flipped.
        size_crops: bool (N,): whether a RandomSizeCrop ran on it.
        paths: Each image's file. The list is made anew each time.
        image_labels: int64 (N,) for classification, and otherwise empty.
        offsets: int64 (N + 1,): image i has the instances from `offsets[i]` up to `offsets[i + 1]`.
        image_numbers: int64 (K,): each instance's image.
        boxes: float32 (K, 4): x0, y0, x1, y1 in pixels.
        relative_boxes: float32 (K, 4): centres and sides, as shares of the size that `Extras` names.
        labels: int64 (K,).
        crowds: bool (K,).
        oriented_boxes: float32 (K, 4, 2).
    """

    def __init__(self, engine: _core.Engine, recipe: Recipe, pinning: Pinning | None) -> None:
        """Takes the engine's oldest batch."""
        self.recipe, self.pinning = recipe, pinning
        self._host_copy: torch.Tensor | None = None
        super().__init__(engine)

    @property
    def has_gpu_images(self) -> bool:
        """Whether `images` and `image` are on a GPU, and so have no NumPy form."""
        return self._host_copy is None and self.is_on_gpu

    def bring_to_host(self) -> None:
        """Copies the images from the GPU, if they are there. The caller's stream must have waited."""
        if self.has_gpu_images:
            block: Any = self.pixel_block
            self._host_copy = self.tensor(block.cpu().numpy())

    @property
    def _image_block(self) -> NDArray[np.uint8] | torch.Tensor:
        return self.pixel_block if self._host_copy is None else self._host_copy

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        """Returns a small array as a tensor, which is a pinned copy if this batch is pinned."""
        return pinned_copy(array) if self.pinning else _from_numpy(array)

    @property
    def image_ids(self) -> list[Any]:
        """Each image's id, as its record has it."""
        return self.plain_ids or list(map(self.recipe.datasets.image_id, self.rows.tolist()))

    @property
    def is_stacked(self) -> bool:
        """Whether the images form one array. Those of a ragged recipe do only if they have one size."""
        return self.is_uniform or not self.recipe.is_ragged

    def _image_strides(self, height: int, width: int) -> tuple[int, int, int]:
        return (1, 3 * width, 3) if self.recipe.channels_last else (height * width, width, 1)

    @property
    def images(self) -> Pixels:
        """(N, 3, H, W), padded with zeros."""
        assert self.is_stacked, "ragged images are taken one at a time"
        height, width = self.padded
        strides = 3 * height * width, *self._image_strides(height, width)
        return Pixels(self._image_block, self.recipe.dtype, (len(self), 3, height, width), strides)

    @cached_property
    def size_list(self) -> list[list[int]]:
        """`sizes` as lists, for code that goes image by image."""
        sizes: list[list[int]] = self.sizes.tolist()
        return sizes

    @cached_property
    def offset_list(self) -> list[int]:
        """`offsets` as a list."""
        offsets: list[int] = self.offsets.tolist()
        return offsets

    def image(self, number: int) -> Pixels:
        """Returns one image without its padding, as (3, height, width). It is contiguous if ragged."""
        (height, width), padded = self.size_list[number], self.padded
        strides = (
            self._image_strides(height, width) if self.recipe.is_ragged else self._image_strides(*padded)
        )
        start = number * 3 * padded[0] * padded[1]
        return Pixels(self._image_block, self.recipe.dtype, (3, height, width), strides, start)

    def masks(self, number: int) -> Pixels:
        """Returns one image's masks as bool (count, height, width), or as uint8 if the recipe packs them."""
        (height, width), offsets = self.size_list[number], self.offset_list
        dtype, width = (_UINT8, (width + 7) // 8) if self.recipe.packs_masks else (_BOOL, width)
        count, start = offsets[number + 1] - offsets[number], int(self.mask_starts[number])
        return _planes(self.mask_block, dtype, count, (height, width), start)

    @cached_property
    def _polygons(self) -> list[list[NDArray[np.float64]]]:
        coordinates = self.coordinates
        flat = [coordinates[start:end] for start, end in itertools.pairwise(self.coordinate_offsets.tolist())]
        return [flat[start:end] for start, end in itertools.pairwise(self.polygon_offsets.tolist())]

    def polygons(self, number: int) -> list[list[NDArray[np.float64]]]:
        """Returns the polygons of each of one image's instances, as x0, y0, x1, y1 and so on."""
        return self._polygons[self.offset_list[number] : self.offset_list[number + 1]]

    @property
    def keypoints(self) -> NDArray[np.float32]:
        """(K, P, 3): x, y and visibility."""
        return self.flat_keypoints.reshape(len(self.labels), self.recipe.native.keypoint_count, 3)

    @property
    def relative_keypoints(self) -> NDArray[np.float32]:
        """The same with x and y as shares, if `Extras` asks for them."""
        return self.flat_relative_keypoints.reshape(
            len(self.relative_boxes), self.recipe.native.keypoint_count, 3
        )

    @property
    def soft_labels(self) -> NDArray[np.float32] | None:
        """(N, classes): each class's weight, for classification with a step that mixes."""
        if not (self.recipe.mixes and len(self.image_labels)):
            return None
        if self.unlisted_label is not None:
            datasets = self.recipe.datasets
            raise InputError(
                f"{datasets.name}: mixing gives a weight for each class, but there is a label "
                f"{self.unlisted_label} and only {len(datasets.categories)} categories. Name them all, as in "
                "Records(..., categories=)."
            )
        return self.flat_soft_labels.reshape(len(self), -1)

    @property
    def label_maps(self) -> Pixels | None:
        """uint8 (N, H, W), from semantic masks."""
        if not self.recipe.native.has_label_maps:
            return None
        return _planes(self.label_map_block, _UINT8, len(self), self.padded)

    @property
    def instance_maps(self) -> Pixels | None:
        """(N, H, W), divided by the mask ratio: the instance at each pixel, counted from 1, or 0."""
        if self.recipe.native.masks is not _core.MaskForm.OVERLAP or len(self.image_labels):
            return None
        return _planes(self.instance_map_block, np.dtype(self.instance_map_dtype), len(self), self.map_size)

    @property
    def byte_maps(self) -> Pixels | None:
        """The same in uint8, if `Extras` asks for them and no image has 256 instances."""
        block = self.byte_map_block
        return _planes(block, _UINT8, len(self), self.map_size) if block.shape[0] else None

    @property
    def class_maps(self) -> Pixels | None:
        """float32, of the same shape: Ultralytics' `sem_masks`, if `Extras` asks for them."""
        block = self.class_map_block
        return _planes(block, _FLOAT32, len(self), self.map_size) if block.shape[0] else None
