"""Draws images with their labels."""

import colorsys
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from onecopy import _core
from onecopy._errors import FileError

TILE_SIDE = 480
MAX_TILES = 64
_GAP, _CAPTION_HEIGHT = 6, 30
_FLAGGED = (255, 0, 0)
_OPACITY = 110  # of masks
_IGNORED_LABEL = 255
_NAMED_CLASSES = 12  # in the legend of a semantic mask, the largest first

Points = Sequence[Sequence[float]]


@dataclass(frozen=True, kw_only=True)
class Shape:
    """An instance, in the pixels of its image."""

    name: str
    label: int
    box: Sequence[float] | None
    is_flagged: bool = False
    polygons: Sequence[Points] = ()
    runs: Sequence[int] = ()  # RLE
    size_of_runs: tuple[int, int] = (0, 0)
    keypoints: Sequence[float] = ()
    oriented_box: Points | None = None


def colour_of(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep neighbouring labels far apart in hue.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.3 + label * 0.618) % 1, 0.7, 1))


def drawable(text: str) -> str:
    """Pillow's built-in font may have nothing beyond ASCII."""
    return ascii(text)[1:-1]


def draw_name(
    draw: ImageDraw.ImageDraw, corner: tuple[float, float], name: str, colour: tuple[int, ...]
) -> None:
    draw.rectangle(draw.textbbox(corner, name), fill=colour)
    draw.text(corner, name, fill="black")


def _draw_box(
    tile: Image.Image, corners: Sequence[float], name: str, colour: tuple[int, ...], width: int = 2
) -> None:
    draw = ImageDraw.Draw(tile)
    # Within the tile, so that a box outside the image still shows at its edge.
    left, right = sorted(min(max(x, 0), tile.width - 1) for x in corners[::2])
    top, bottom = sorted(min(max(y, 0), tile.height - 1) for y in corners[1::2])
    draw.rectangle((left, top, right, bottom), outline=colour, width=width)
    corner = (max(0, min(left + 2, tile.width - draw.textlength(name))), min(top, tile.height - 12))
    draw_name(draw, corner, name, colour)


def _scaled(points: Points, scale: float) -> list[tuple[float, float]]:
    """Pillow would walk to a point that is far outside."""
    return [(min(max(scale * x, -1e4), 1e4), min(max(scale * y, -1e4), 1e4)) for x, y in points]


def _mask(shape: Shape, size: tuple[int, int], scale: float) -> Image.Image:
    width, height = shape.size_of_runs
    if shape.runs and 0 < width * height <= _core.MAX_PIXELS:
        values = (np.arange(len(shape.runs)) % 2 * _OPACITY).astype(np.uint8)
        pixels = np.repeat(values, shape.runs).reshape(width, height)
        return Image.fromarray(pixels.T).resize(size, Image.Resampling.NEAREST)
    mask = Image.new("L", size)
    for polygon in shape.polygons:
        ImageDraw.Draw(mask).polygon(_scaled(polygon, scale), fill=_OPACITY)
    return mask


def _paint_label_map(
    canvas: Image.Image, label_map: NDArray[np.uint8], name_of: Callable[[int], str]
) -> None:
    labels = np.asarray(Image.fromarray(label_map).resize(canvas.size, Image.Resampling.NEAREST))
    colours = np.array([colour_of(label) for label in range(256)], np.uint8)
    opacity = np.where(labels == _IGNORED_LABEL, 0, _OPACITY).astype(np.uint8)
    canvas.paste(Image.fromarray(colours[labels]), mask=Image.fromarray(opacity))
    areas = np.bincount(labels[labels != _IGNORED_LABEL])
    draw = ImageDraw.Draw(canvas)
    for line, label in enumerate(np.argsort(-areas)[: min(np.count_nonzero(areas), _NAMED_CLASSES)].tolist()):
        draw_name(draw, (2, 2 + 12 * line), drawable(name_of(label))[:20], colour_of(label))


def _draw_outline(canvas: Image.Image, shape: Shape, scale: float) -> None:
    draw, colour = ImageDraw.Draw(canvas), _FLAGGED if shape.is_flagged else colour_of(shape.label)
    if shape.oriented_box:
        draw.polygon(_scaled(shape.oriented_box, scale), outline=colour, width=2)
    triples = np.reshape(shape.keypoints, (-1, 3))
    for x, y in _scaled(triples[triples[:, 2] > 0, :2].tolist(), scale):
        draw.ellipse((x - 2, y - 2, x + 2, y + 2), fill=colour, outline="black")
    if shape.box is not None:
        corners = [scale * number for number in shape.box]
        _draw_box(canvas, corners, drawable(shape.name)[:40], colour, 4 if shape.is_flagged else 2)


def draw_labels(
    image: Image.Image,
    shapes: list[Shape],
    label_map: NDArray[np.uint8] | None,
    name_of: Callable[[int], str],
) -> Image.Image:
    """A tile of the image, with flagged shapes on top."""
    scale = TILE_SIDE / max(image.size)
    canvas = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)))
    if label_map is not None:
        _paint_label_map(canvas, label_map, name_of)
    for shape in shapes:
        canvas.paste(colour_of(shape.label), mask=_mask(shape, canvas.size, scale))
    for shape in sorted(shapes, key=lambda shape: shape.is_flagged):
        _draw_outline(canvas, shape, scale)
    return canvas


def with_caption(canvas: Image.Image, caption: str) -> Image.Image:
    tile = Image.new("RGB", (max(TILE_SIDE, canvas.width), canvas.height + _CAPTION_HEIGHT), "white")
    tile.paste(canvas, (0, _CAPTION_HEIGHT))
    lines = textwrap.wrap(drawable(caption), 85 * tile.width // TILE_SIDE)[:2]
    ImageDraw.Draw(tile).text((0, 1), "\n".join(lines), fill="black", spacing=2)
    return tile


def _grid(tiles: list[Image.Image]) -> Image.Image:
    columns = math.ceil(math.sqrt(len(tiles)))
    rows = [tiles[start : start + columns] for start in range(0, len(tiles), columns)]
    width = max(tile.width for tile in tiles) + _GAP
    heights = [max(tile.height for tile in row) + _GAP for row in rows]
    grid = Image.new("RGB", (columns * width + _GAP, sum(heights) + _GAP), "white")
    for number, row in enumerate(rows):
        for column, tile in enumerate(row):
            grid.paste(tile, (_GAP + column * width, _GAP + sum(heights[:number])))
    return grid


def save_sheet(tiles: list[Image.Image], path: str, below: Sequence[Image.Image] = ()) -> None:
    """The tiles `below` get a grid of their own, since they may have another size."""
    grids = [_grid(list(group)) for group in (tiles, below) if group]
    sheet = Image.new("RGB", (max(grid.width for grid in grids), sum(grid.height for grid in grids)), "white")
    for number, grid in enumerate(grids):
        sheet.paste(grid, (0, sum(above.height for above in grids[:number])))
    try:
        sheet.save(path)
    except (OSError, ValueError) as error:
        raise FileError(f"{path}: cannot write the picture: {error}. Give a path such as out.png.") from None
