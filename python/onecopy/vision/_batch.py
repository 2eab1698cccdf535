"""Defines `vision.Batch`, which a pipeline gives for each step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from onecopy.vision import _frameworks

if TYPE_CHECKING:
    import torch
    import typing_extensions

    Array = typing_extensions.TypeVar("Array", torch.Tensor, NDArray[Any], default=torch.Tensor)
else:
    Array = TypeVar("Array")


# What a model computes with. Python slices and looks things up by the rest, so that stays on the CPU.
FOR_MODELS = (
    "images",
    "boxes",
    "labels",
    "masks",
    "instance_maps",
    "label_maps",
    "soft_labels",
    "keypoints",
    "oriented_boxes",
    "crowds",
    "intrinsics",
)


def mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    return [mapped(item, convert) for item in value] if type(value) is list else convert(value)


# Not frozen, since Lightning converts a batch by setting the fields of a copy.
@dataclass(eq=False, kw_only=True)
class Batch(Generic[Array]):
    """Holds one step's data, as torch tensors or NumPy arrays. It stays valid for as long as it is kept.

    Below, a batch has N images, and an image K instances. From `Video` and `Cameras` a sample is V images,
    and each field has that axis after its first. A field is None unless the pipeline was asked for it.

    Attributes:
        images: (N, 3, H, W), padded with zeros at the right and bottom. uint8 RGB, unless asked otherwise.
        sizes: int64 (N, 2): each image's height and width before padding.
        image_ids: As written in the annotations.
        boxes: For each image, float32 (K, 4): x0, y0, x1, y1 in the pixels of `images`. Empty for
            classification.
        labels: For each image, int64 (K,). For classification, int64 (N,).
        soft_labels: For classification with MixUp, CutMix or Mosaic, float32 (N, classes): each class's
            weight. `labels` then has the heaviest.
        masks: For each image, bool (K, height, width), at its size before padding. With masks="packed",
            uint8 (K, height, width / 8 rounded up), as `numpy.packbits` packs rows: see `unpacked_masks`.
        polygons: For each image and instance, a list of NumPy arrays of x0, y0, x1, y1 and so on.
        instance_maps: With masks="overlap", int32 (N, H, W), divided by `mask_ratio`: the position of the
            instance at each pixel, counted from 1, or 0. Small instances are on top.
        keypoints: For each image, float32 (K, P, 3): x, y and visibility, or zeros.
        oriented_boxes: For each image, float32 (K, 4, 2): x and y of each corner. They are not clipped.
        label_maps: From semantic masks, uint8 (N, H, W): each pixel's label, and 255 where it has none.
        crowds: For each image, bool (K,).
        indices: int64 (N,): where in the dataset each sample is. They count through several datasets end to
            end, and ignore a `Subset`.
        paths: Each image's file.
        original_sizes: int64 (N, 2): each upright file's height and width.
        matrices: float64 (N, 3, 3): each takes (x, y, 1) in the file to the same point in `images`. None
            if a step of your own ran that did not set `sample.matrix`.
        intrinsics: From `Cameras`, float32 (N, V, 3, 3): each projects from its camera's frame into `images`.
            A flip makes the focal length negative.
    """

    images: Array
    sizes: Array
    image_ids: list[Any]
    boxes: list[Array]
    labels: list[Array] | Array
    masks: list[Array] | None = None
    polygons: list[list[list[NDArray[np.float64]]]] | None = None
    keypoints: list[Array] | None = None
    oriented_boxes: list[Array] | None = None
    label_maps: Array | None = None
    crowds: list[Array] | None = None
    # A pipeline always fills these two. Only a batch that is made by hand may leave them out.
    indices: Array = None  # type: ignore[assignment]
    original_sizes: Array = None  # type: ignore[assignment]
    matrices: Array | None = None
    intrinsics: Array | None = None
    instance_maps: Array | None = None
    soft_labels: Array | None = None
    paths: list[str] | None = None

    def __len__(self) -> int:
        return len(self.image_ids)

    def __repr__(self) -> str:
        boxes = sum(sum(map(len, each)) if isinstance(each, list) else len(each) for each in self.boxes)
        return f"<Batch of images {tuple(self.images.shape)} with {boxes} boxes>"

    def to(self, device: "torch.device | str | int", non_blocking: bool = False) -> "Batch[torch.Tensor]":
        """Return a batch of tensors on `device`. Sizes, indices and matrices stay on the CPU."""
        torch = _frameworks.imported("torch")
        target = torch.device(device)

        def move(array: Any) -> Any:
            return torch.as_tensor(array).to(target, non_blocking=non_blocking)

        moved = {
            name: mapped(value, move) for name in FOR_MODELS if (value := getattr(self, name)) is not None
        }
        return replace(self, **moved)  # type: ignore[return-value]

    def unpacked_masks(self) -> "list[torch.Tensor]":
        """Return bool (K, height, width) for each image, on the device that `masks` are on."""
        return _frameworks.unpacked_masks(self)

    def to_torchvision(self) -> tuple[list["torch.Tensor"], list[dict[str, Any]]]:
        """Return the arguments of torchvision's detectors, as in `model(*batch.to_torchvision())`."""
        return _frameworks.torchvision.converted(self)

    def to_detectron2(self) -> list[dict[str, Any]]:
        """Return what detectron2's own loader gives, as in `model(batch.to_detectron2())`."""
        return _frameworks.detectron2.converted(self)

    def to_mmdet(self) -> dict[str, list[Any]]:
        """Return what mmdetection 3's loader gives, as in `model.train_step(batch.to_mmdet(), optimizer)`."""
        return _frameworks.openmmlab.converted(self)

    def to_detr(self) -> tuple["torch.Tensor", "torch.Tensor", list[dict[str, Any]]]:
        """Return the images, a mask that is true on their padding, and the targets of DETR and its heirs."""
        return _frameworks.detr.converted(self)

    def to_ultralytics(self) -> dict[str, Any]:
        """Return what Ultralytics' own loader gives, which goes into a trainer's `preprocess_batch`."""
        return _frameworks.ultralytics.converted(self)
