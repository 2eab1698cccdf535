"""Draws a batch as the model will see it."""

from typing import Any

from numpy.typing import NDArray
from PIL import Image

from onecopy._diagnose.contact_sheet import MAX_TILES, Shape, draw_labels, save_sheet, with_caption
from onecopy._formats import Contents
from onecopy.vision import Batch


def _draw_tile(batch: Batch[NDArray[Any]], index: int, contents: Contents) -> Image.Image:
    image = Image.fromarray(batch.images[index].transpose(1, 2, 0))
    label_map = None if batch.label_maps is None else batch.label_maps[index]
    if not batch.boxes:
        return with_caption(
            draw_labels(image, [], label_map, contents.class_name),
            contents.class_name(int(batch.labels[index])),
        )
    instances = zip(batch.boxes[index].tolist(), batch.labels[index].tolist(), strict=True)
    shapes = [Shape(name=contents.class_name(label), label=label, box=box) for box, label in instances]
    return draw_labels(image, shapes, label_map, contents.class_name)


def save_preview(batch: Batch[NDArray[Any]], contents: Contents, path: str) -> None:
    save_sheet([_draw_tile(batch, index, contents) for index in range(min(len(batch), MAX_TILES))], path)
