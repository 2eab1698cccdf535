"""Draws a batch as the model will see it."""

import math
from typing import Any

from PIL import Image

from onecopy._diagnose.contact_sheet import MAX_TILES, TILE_SIDE, colour_of, draw_box, drawable, save_sheet
from onecopy.vision import Batch


def _draw_tile(batch: Batch, index: int, names: list[str]) -> Image.Image:
    image = Image.fromarray(batch.images[index].transpose(1, 2, 0))
    scale = TILE_SIDE / max(image.size)
    tile = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)))
    for box, label in zip((batch.boxes[index] * scale).tolist(), batch.labels[index].tolist(), strict=True):
        draw_box(tile, box, names[label], colour_of(label))
    return tile


def save_preview(batch: Batch, categories: list[dict[str, Any]], path: str) -> None:
    names = [drawable(category.get("name", category["id"]))[:40] for category in categories]
    save_sheet([_draw_tile(batch, index, names) for index in range(min(len(batch), MAX_TILES))], path)
