"""Takes a `Batch` apart into its samples, for the frameworks whose models pad for themselves."""

import importlib
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from onecopy._errors import InputError, MissingLibraryError

_TENSORS = ("boxes", "labels", "masks", "keypoints", "oriented_boxes", "crowds")

Fields = Mapping[str, Any]  # of a batch


def imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingLibraryError(f"this form of a batch needs {module}: {error}. Install it.") from None


def _unpacked(masks: Any, sizes: Any) -> Any:
    if isinstance(masks, list):
        return [_unpacked(*each) for each in zip(masks, sizes, strict=True)]
    torch = imported("torch")
    masks = torch.as_tensor(masks)
    if masks.dtype == torch.bool:
        return masks
    bits = masks.new_tensor([128, 64, 32, 16, 8, 4, 2, 1])
    return (masks[..., None] & bits).bool().flatten(-2)[..., : int(sizes[1])].contiguous()


def unpacked_masks(batch: Fields) -> list[Any]:
    if batch["masks"] is None:
        raise InputError('this batch has no masks. Pass masks="packed" to the pipeline.')
    return list(_unpacked(batch["masks"], batch["sizes"]))


def samples_of(batch: Fields) -> Iterator[SimpleNamespace]:
    if batch["images"].ndim != 4 or len(batch["boxes"]) != len(batch["image_ids"]):
        raise InputError(
            "detectors take single images with their boxes. Use this batch's fields as they are."
        )
    tensor = imported("torch").as_tensor
    if batch["masks"] is not None:
        batch = {**batch, "masks": unpacked_masks(batch)}
    for i, (height, width) in enumerate(batch["sizes"].tolist()):
        fields = {name: batch[name] for name in _TENSORS}
        yield SimpleNamespace(
            id=batch["image_ids"][i],
            image=tensor(batch["images"][i, :, :height, :width]),
            size=(height, width),
            original_size=tuple(batch["original_sizes"][i].tolist()),
            matrix=None if batch["matrices"] is None else batch["matrices"][i].tolist(),
            polygons=batch["polygons"] and batch["polygons"][i],
            **{name: None if each is None else tensor(each[i]) for name, each in fields.items()},
        )


def centres_and_sides(boxes: Any, size: tuple[int, int]) -> Any:
    """As shares of an image of `size`."""
    low, high = boxes[:, :2], boxes[:, 2:]
    return imported("torch").cat([(low + high) / 2, high - low], 1) / boxes.new_tensor(size[::-1] * 2)
