"""Draws a batch as the model will see it."""

import colorsys
import math
from typing import Any

from PIL import Image, ImageDraw

from onecopy._errors import FileError
from onecopy.vision import Batch

_TILE_SIDE = 480
_MAX_TILES = 64
_GAP = 6


def _colour(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep neighbouring labels far apart in hue.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.7, 1))


def _draw_tile(batch: Batch, index: int, names: list[str]) -> Image.Image:
    image = Image.fromarray(batch.images[index].transpose(1, 2, 0))
    scale = _TILE_SIDE / max(image.size)
    tile = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)))
    draw = ImageDraw.Draw(tile)
    for box, label in zip((batch.boxes[index] * scale).tolist(), batch.labels[index].tolist(), strict=True):
        draw.rectangle(box, outline=_colour(label), width=2)
        corner = (box[0] + 2, box[1])
        draw.rectangle(draw.textbbox(corner, names[label]), fill=_colour(label))
        draw.text(corner, names[label], fill="black")
    return tile


def save_preview(batch: Batch, categories: list[dict[str, Any]], path: str) -> None:
    # Pillow's built-in font may have nothing beyond ASCII.
    names = [ascii(str(category.get("name", category["id"])))[1:-1][:40] for category in categories]
    tiles = [_draw_tile(batch, index, names) for index in range(min(len(batch), _MAX_TILES))]
    columns = math.ceil(math.sqrt(len(tiles)))
    width, height = tiles[0].width + _GAP, tiles[0].height + _GAP
    sheet = Image.new(
        "RGB", (columns * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP), "white"
    )
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (_GAP + index % columns * width, _GAP + index // columns * height))
    try:
        sheet.save(path)
    except (OSError, ValueError) as error:
        raise FileError(f"{path}: cannot write the preview: {error}. Give a path such as out.png.") from None
