"""Draws images with their boxes, masks and class names."""

import colorsys
import contextlib
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from onecopy import _core
from onecopy._errors import FileError

TILE_SIDE = 480
MAX_TILES = 64
_GAP, _CAPTION_HEIGHT = 6, 30
_FLAGGED = (255, 0, 0)
# What drawing a wrong annotation may raise. The rest of the tile is drawn without it.
_BAD_SHAPE = (ArithmeticError, LookupError, TypeError, ValueError)


def colour_of(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep neighbouring labels far apart in hue.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.3 + label * 0.618) % 1, 0.7, 1))


def drawable(text: Any) -> str:
    """Pillow's built-in font may have nothing beyond ASCII."""
    return ascii(str(text))[1:-1]


def draw_box(
    tile: Image.Image, corners: Sequence[float], name: str, colour: tuple[int, ...], width: int = 2
) -> None:
    draw = ImageDraw.Draw(tile)
    # Within the tile, so that a box outside the image still shows at its edge.
    left, right = sorted(min(max(x, 0), tile.width - 1) for x in corners[::2])
    top, bottom = sorted(min(max(y, 0), tile.height - 1) for y in corners[1::2])
    draw.rectangle((left, top, right, bottom), outline=colour, width=width)
    corner = (max(0, min(left + 2, tile.width - draw.textlength(name))), min(top, tile.height - 12))
    draw.rectangle(draw.textbbox(corner, name), fill=colour)
    draw.text(corner, name, fill="black")


def _mask(segmentation: Any, size: tuple[int, int], scale: float) -> Image.Image:
    if type(segmentation) is dict:
        counts, (height, width) = segmentation["counts"], segmentation["size"]
        runs = _core.decode_counts(counts) if type(counts) is str else counts
        if not runs or sum(runs) != height * width or height * width > _core.MAX_PIXELS:
            raise ValueError
        pixels = np.repeat((np.arange(len(runs)) % 2 * 110).astype(np.uint8), runs).reshape(width, height)
        return Image.fromarray(pixels.T).resize(size, Image.Resampling.NEAREST)
    mask = Image.new("L", size)
    for polygon in segmentation:
        ImageDraw.Draw(mask).polygon([min(max(scale * number, -1e4), 1e4) for number in polygon], fill=110)
    return mask


def _picture(path: str, labelled: Any) -> Image.Image:
    """Upright, unless the annotations have the size as stored. Grey where there is no image."""
    try:
        with Image.open(path) as stored:
            upright = ImageOps.exif_transpose(stored) or stored
            return (stored if upright.size != labelled == stored.size else upright).convert("RGB")
    except Exception:
        is_known = all(type(side) is int and 0 < side < 8192 for side in labelled)
        blank = Image.new("RGB", labelled if is_known else (TILE_SIDE, TILE_SIDE), "grey")
        blank.info["note"] = "unreadable"
        return blank


def draw_tile(
    path: str, image: dict[str, Any], shapes: list[tuple[dict[str, Any], str, int, bool]], caption: str
) -> Image.Image:
    """Each shape is an annotation, its class's name and number, and whether it is flagged."""
    picture = _picture(path, (image.get("width"), image.get("height")))
    scale = TILE_SIDE / max(picture.size)
    canvas = picture.resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)))
    for annotation, _, label, _ in shapes:
        with contextlib.suppress(*_BAD_SHAPE):
            canvas.paste(colour_of(label), mask=_mask(annotation["segmentation"], canvas.size, scale))
    for annotation, name, label, is_flagged in sorted(shapes, key=lambda shape: shape[3]):
        with contextlib.suppress(*_BAD_SHAPE):
            x, y, width, height = (scale * number for number in annotation["bbox"])
            colour = _FLAGGED if is_flagged else colour_of(label)
            draw_box(canvas, (x, y, x + width, y + height), drawable(name)[:40], colour, 2 + 2 * is_flagged)
    tile = Image.new("RGB", (TILE_SIDE, canvas.height + _CAPTION_HEIGHT), "white")
    tile.paste(canvas, (0, _CAPTION_HEIGHT))
    lines = textwrap.wrap(drawable(f"{caption} {picture.info.get('note', '')}"), 85)[:2]
    ImageDraw.Draw(tile).text((0, 1), "\n".join(lines), fill="black", spacing=2)
    return tile


def save_sheet(tiles: list[Image.Image], path: str) -> None:
    columns = math.ceil(math.sqrt(len(tiles)))
    rows = [tiles[start : start + columns] for start in range(0, len(tiles), columns)]
    width, heights = (
        max(tile.width for tile in tiles) + _GAP,
        [max(tile.height for tile in row) + _GAP for row in rows],
    )
    sheet = Image.new("RGB", (columns * width + _GAP, sum(heights) + _GAP), "white")
    for number, row in enumerate(rows):
        for column, tile in enumerate(row):
            sheet.paste(tile, (_GAP + column * width, _GAP + sum(heights[:number])))
    try:
        sheet.save(path)
    except (OSError, ValueError) as error:
        raise FileError(f"{path}: cannot write the picture: {error}. Give a path such as out.png.") from None
