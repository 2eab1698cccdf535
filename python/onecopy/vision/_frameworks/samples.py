"""Reads a `Batch` for the converters. They use only its fields, since a user may have made or edited it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from onecopy._errors import InputError
from onecopy.vision._frameworks.tensors import as_tensor, beside, imported, is_on_cpu

if TYPE_CHECKING:
    from torch import Tensor

_PER_INSTANCE = ("boxes", "labels", "masks", "keypoints", "oriented_boxes", "crowds")
_BITS = np.array([128, 64, 32, 16, 8, 4, 2, 1], np.uint8)


class Fields(Protocol):
    """`Batch` describes these. Each holds NumPy arrays, or tensors on any device."""

    images: Any
    sizes: Any
    image_ids: list[Any]
    boxes: Any
    labels: Any
    masks: Any
    polygons: Any
    keypoints: Any
    oriented_boxes: Any
    label_maps: Any
    crowds: Any
    original_sizes: Any
    matrices: Any
    instance_maps: Any
    paths: list[str] | None


@dataclass
class UnpaddedSample:
    """Holds one image of a batch without its padding, for the frameworks whose models pad for themselves."""

    id: Any
    image: Tensor
    size: tuple[int, int]
    original_size: tuple[int, int]
    matrix: list[list[float]] | None
    polygons: list[list[NDArray[np.float64]]] | None
    boxes: Tensor
    labels: Tensor
    masks: Tensor | None
    keypoints: Tensor | None
    oriented_boxes: Tensor | None
    crowds: Tensor | None


def _unpacked(masks: Any, size: Any) -> Any:
    if isinstance(masks, list):  # the sample is several images
        return [_unpacked(*each) for each in zip(masks, size, strict=True)]
    packed, width = as_tensor(masks), size[1]
    if packed.dtype == imported("torch").bool:
        return packed
    if packed.shape[-1] != (width + 7) // 8:
        raise InputError(
            f"this batch has masks of {packed.dtype} {tuple(packed.shape)} for an image {width} pixels "
            "wide, so they are not packed. Make them bool."
        )
    if is_on_cpu(packed):
        return as_tensor(np.unpackbits(packed.numpy(), axis=-1, count=width).view(bool))
    return (packed[..., None] & beside(packed, _BITS)).bool().flatten(-2)[..., :width].contiguous()


def unpacked_masks(batch: Fields) -> list[Tensor]:
    if batch.masks is None:
        raise InputError('this batch has no masks. Pass masks="packed" to the pipeline.')
    return list(_unpacked(batch.masks, batch.sizes.tolist()))


def instance_counts(batch: Fields) -> list[int]:
    """Returns how many instances each image has, and raises if the fields do not agree on that."""
    if batch.images.ndim != 4 or len(batch.boxes) != len(batch.image_ids):
        raise InputError(
            "detectors take single images with their boxes. Use this batch's fields as they are."
        )
    counts = [len(each) for each in batch.boxes]
    for name in _PER_INSTANCE[1:]:
        if (arrays := getattr(batch, name)) is not None and (
            found := [len(each) for each in arrays]
        ) != counts:
            raise InputError(
                f"the images of this batch have {counts} boxes, but {found} {name}. Add or drop an instance "
                "in every field that has one for each box."
            )
    return counts


def original_sizes(batch: Fields) -> list[list[int]]:
    if batch.original_sizes is None:
        raise InputError(
            "this form of a batch has each file's height and width. Give the batch original_sizes=."
        )
    sizes: list[list[int]] = batch.original_sizes.tolist()
    return sizes


def unpadded_images(batch: Fields) -> list[Tensor]:
    images = as_tensor(batch.images)
    return [images[at, :, :height, :width] for at, (height, width) in enumerate(batch.sizes.tolist())]


def instance_fields(batch: Fields) -> list[dict[str, Tensor]]:
    """Returns for each image the fields that have a row for each instance, with its masks unpacked."""
    count = len(instance_counts(batch))
    fields = {name: arrays for name in _PER_INSTANCE if (arrays := getattr(batch, name)) is not None}
    if "masks" in fields:
        fields["masks"] = unpacked_masks(batch)
    return [{name: as_tensor(arrays[at]) for name, arrays in fields.items()} for at in range(count)]


def samples_of(batch: Fields) -> Iterator[UnpaddedSample]:
    instances, images = instance_fields(batch), unpadded_images(batch)
    matrices = None if batch.matrices is None else batch.matrices.tolist()
    for at, (image, (height, width)) in enumerate(zip(images, original_sizes(batch), strict=True)):
        own = instances[at]
        yield UnpaddedSample(
            id=batch.image_ids[at],
            image=image,
            size=(image.shape[1], image.shape[2]),
            original_size=(height, width),
            matrix=matrices[at] if matrices else None,
            polygons=batch.polygons and batch.polygons[at],
            boxes=own["boxes"],
            labels=own["labels"],
            masks=own.get("masks"),
            keypoints=own.get("keypoints"),
            oriented_boxes=own.get("oriented_boxes"),
            crowds=own.get("crowds"),
        )
