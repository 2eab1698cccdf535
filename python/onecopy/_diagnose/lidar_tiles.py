"""Draws a lidar frame from above, with +x to the right and +y up."""

import collections
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from onecopy._datasets import point_clouds
from onecopy._diagnose.contact_sheet import colour_of, draw_name, drawable, with_caption
from onecopy._errors import Error
from onecopy._formats.lidar import Box, Frame

_STRAY_PERCENT = 0.5  # of the points on each side, which the view need not hold
_MAX_METRES = 1e6  # anything further is not a measurement
_MARGIN = 1.12
_GREYS = (70, 220)  # of the lowest points, and of the highest
_LINE = 12  # pixels, of text
_NAME_LENGTH = 40


class _View(NamedTuple):
    centre: NDArray[np.float64]
    scale: float  # pixels to a metre
    side: int

    def pixels(self, positions: ArrayLike) -> NDArray[np.float64]:
        return np.asarray((np.asarray(positions) - self.centre) * (self.scale, -self.scale) + self.side / 2)


def _footprint(box: Box) -> NDArray[np.float64]:
    """Returns its corners, the two at the front first."""
    corners = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) * (box.length / 2, box.width / 2)
    return np.asarray(corners @ box.axes() + (box.x, box.y))


def _view_of(points: NDArray[np.float32], boxes: list[Box], side: int) -> _View:
    """It holds the origin, every box and nearly every point."""
    held = [np.zeros((1, 2)), *map(_footprint, boxes)]
    if len(points):
        held.append(np.percentile(points[:, :2], (_STRAY_PERCENT, 100 - _STRAY_PERCENT), axis=0))
    low, high = np.concatenate(held).min(axis=0), np.concatenate(held).max(axis=0)
    return _View((low + high) / 2, side / (_MARGIN * max(float((high - low).max()), 1)), side)


def _painted_points(
    points: NDArray[np.float32], boxes: list[Box], colours: dict[str, tuple[int, ...]], view: _View
) -> Image.Image:
    """Higher points are brighter. Those inside a box have its colour, so that a wrong height shows too."""
    canvas = np.zeros((view.side, view.side, 3), np.uint8)
    points = points[np.argsort(points[:, 2])]
    columns, rows = np.floor(view.pixels(points[:, :2])).astype(np.int64).T
    is_seen = (np.minimum(columns, rows) >= 0) & (np.maximum(columns, rows) < view.side)
    points, columns, rows = points[is_seen], columns[is_seen], rows[is_seen]
    canvas[rows, columns] = np.linspace(*_GREYS, len(points))[:, None]
    for box in boxes:
        is_inside = box.holds(points)
        canvas[rows[is_inside], columns[is_inside]] = colours[box.name]
    return Image.fromarray(canvas)


def _draw_box(draw: ImageDraw.ImageDraw, box: Box, colour: tuple[int, ...], view: _View) -> None:
    """A line from its centre through its front shows the heading, even of a box of a few pixels."""
    draw.polygon(view.pixels(_footprint(box)).ravel().tolist(), outline=colour)
    centre = np.array([box.x, box.y])
    tip = centre + box.axes()[0] * (box.length / 2 + 5 / view.scale)
    draw.line(view.pixels([centre, tip]).ravel().tolist(), fill=colour)


def _name_boxes(
    draw: ImageDraw.ImageDraw, boxes: list[Box], colours: dict[str, tuple[int, ...]], view: _View
) -> None:
    """Writes each name above its box, unless it would cover a box or another name."""
    corners = [view.pixels(_footprint(box)) for box in boxes]
    taken = [(*each.min(axis=0), *each.max(axis=0)) for each in corners]
    for box, (left, top, _, _) in zip(boxes, list(taken), strict=True):
        name = drawable(box.name)[:_NAME_LENGTH]
        corner = (min(left, view.side - draw.textlength(name)), top - _LINE - 5)
        x0, y0, x1, y1 = wanted = draw.textbbox(corner, name)
        if not any(x0 < other[2] and other[0] < x1 and y0 < other[3] and other[1] < y1 for other in taken):
            draw.text(corner, name, fill=colours[box.name])
            taken.append(wanted)


def _draw_scale(draw: ImageDraw.ImageDraw, view: _View) -> None:
    """Draws a bar of a round length, and a cross at the origin."""
    most = view.side / 4 / view.scale
    power = 10.0 ** math.floor(math.log10(most))
    metres = max(step * power for step in (0.5, 1, 2, 5) if step * power <= most)
    left, right, y = 8, 8 + metres * view.scale, view.side - 8
    draw.line([(left, y - 4), (left, y), (right, y), (right, y - 4)], fill="white")
    draw.text((left + 4, y - _LINE - 4), f"{metres:g} m", fill="white")
    axes = "x right, y up"
    draw.text((view.side - 8 - draw.textlength(axes), y - _LINE), axes, fill="white")
    x, y = view.pixels((0, 0)).tolist()
    draw.line((x - 4, y, x + 4, y), fill="white")
    draw.line((x, y - 4, x, y + 4), fill="white")


def _read(frame: Frame) -> tuple[NDArray[np.float32], list[Box], str]:
    """Returns what can be drawn, and words for the caption about the rest."""
    points, boxes, remarks = np.zeros((0, 3), np.float32), [], ""
    try:
        points = point_clouds.read_floats(frame.path, frame.columns)[:, :3]
    except (Error, ValueError):
        remarks += " unreadable"
    try:
        boxes = frame.boxes()
    except Error:
        remarks += " unreadable boxes"
    sound_points = points[(np.abs(points) < _MAX_METRES).all(axis=1)]
    sound_boxes = [box for box in boxes if all(abs(number) < _MAX_METRES for number in box[1:])]
    for name, count in (
        ("points", len(points) - len(sound_points)),
        ("boxes", len(boxes) - len(sound_boxes)),
    ):
        if count:
            remarks += f" ({name} out of range or NaN: {count:,})"
    return sound_points, sound_boxes, remarks


def draw_frame(frame: Frame, caption: str, side: int, labels: dict[str, int]) -> Image.Image:
    """`labels` gains each new class, so that a class has one colour on the whole sheet."""
    points, boxes, remarks = _read(frame)
    counts = collections.Counter(box.name for box in boxes)
    colours = {name: colour_of(labels.setdefault(name, len(labels))) for name in counts}
    view = _view_of(points, boxes, side)
    canvas = _painted_points(points, boxes, colours, view)
    draw = ImageDraw.Draw(canvas)
    _draw_scale(draw, view)
    for line, (name, count) in enumerate(counts.most_common()):
        draw_name(draw, (2, 2 + _LINE * line), f"{count} {drawable(name)[:_NAME_LENGTH]}", colours[name])
    _name_boxes(draw, boxes, colours, view)
    for box in boxes:
        _draw_box(draw, box, colours[box.name], view)
    return with_caption(canvas, caption + remarks)
