"""Draws a batch as the model will see it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from onecopy._diagnose.contact_sheet import MAX_TILES, Shape, draw_labels, save_sheet, with_caption
from onecopy._formats import Contents
from onecopy.vision import Batch
from onecopy.vision._engine import Recipe


def _as_runs(mask: NDArray[np.bool_]) -> dict[str, Any]:
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return {"runs": np.diff([0, *changes, mask.size]).tolist(), "size_of_runs": mask.shape[::-1]}


def _shape(batch: Batch[NDArray[Any]], index: int, at: int, contents: Contents) -> Shape:
    label, more = int(batch.labels[index][at]), dict[str, Any]()
    if batch.masks is not None:
        more |= _as_runs(batch.masks[index][at])
    if batch.instance_maps is not None:
        more |= _as_runs(batch.instance_maps[index] == at + 1)
    if batch.keypoints is not None:
        more["keypoints"] = batch.keypoints[index][at].ravel().tolist()
    if batch.oriented_boxes is not None:
        more["oriented_box"] = batch.oriented_boxes[index][at].tolist()
    return Shape(name=contents.class_name(label), label=label, box=batch.boxes[index][at].tolist(), **more)


def _draw_tile(batch: Batch[NDArray[Any]], index: int, recipe: Recipe, contents: Contents) -> Image.Image:
    height, width = batch.sizes[index]
    image = Image.fromarray(recipe.as_rgb(batch.images[index, :, :height, :width]))
    label_map = None if batch.label_maps is None else batch.label_maps[index, :height, :width]
    if not batch.boxes:
        return with_caption(
            draw_labels(image, [], label_map, contents.class_name),
            contents.class_name(int(batch.labels[index])),
        )
    shapes = [_shape(batch, index, at, contents) for at in range(len(batch.boxes[index]))]
    return draw_labels(image, shapes, label_map, contents.class_name)


def save_preview(batch: Batch[NDArray[Any]], recipe: Recipe, contents: Contents, path: str) -> None:
    count = min(len(batch), MAX_TILES)
    save_sheet([_draw_tile(batch, index, recipe, contents) for index in range(count)], path)
