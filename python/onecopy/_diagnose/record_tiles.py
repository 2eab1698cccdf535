"""Draws a data set's records as the pipeline reads them, however wrong they are."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from PIL import Image

from onecopy import _core
from onecopy._diagnose.contact_sheet import TILE_SIDE, Shape, draw_labels, with_caption
from onecopy._errors import Error
from onecopy._formats import Contents

_MAX_BLANK_SIDE = 8192


def _decoded(name: bytes, labelled_size: tuple[int, int] | None, contents: Contents) -> Image.Image | None:
    """Turned the other way, if only that fits the annotations."""
    applies_exif, storage = contents.applies_exif, contents.files()
    try:
        image = Image.fromarray(_core.decode_file(name, applies_exif, False, storage)[0])
        if image.size != labelled_size == image.size[::-1]:
            return Image.fromarray(_core.decode_file(name, not applies_exif, False, storage)[0])
        return image
    except Error:
        return None


def _shape(annotation: _core._Annotation, contents: Contents, flagged_places: Collection[str]) -> Shape:
    label, own_place = annotation["label"], annotation["place"]
    return Shape(
        name="?" if label is None else contents.class_name(label),
        label=-1 if label is None else label,
        box=annotation["box"],
        is_flagged=any(place == own_place or place.startswith(f"{own_place}.") for place in flagged_places),
        polygons=annotation["polygons"],
        runs=annotation["runs"],
        size_of_runs=annotation["size_of_runs"],
        keypoints=annotation["keypoints"],
        oriented_box=annotation["oriented_box"],
    )


def draw_record(
    contents: Contents, records: _core.Records, row: int, caption: str, flagged_places: Collection[str]
) -> Image.Image:
    """Grey where the image cannot be read."""
    record = records.image(row)
    size = record.get("size") if record else None
    image = _decoded(record["file_name"], size, contents) if record else None
    if image is None:
        caption += " unreadable"
        image = Image.new(
            "RGB", size if size and max(size) < _MAX_BLANK_SIDE else (TILE_SIDE, TILE_SIDE), "grey"
        )
    shapes, label_map = [], None
    with contextlib.suppress(Error):
        annotations = records.annotations(row, contents.labels_to_inspect())
        shapes = [_shape(annotation, contents, flagged_places) for annotation in annotations]
    if record and "label" in record:
        caption += f" ({contents.class_name(record['label'])})"
    if record and "label_map" in record:
        colors = contents.mask_labels()
        try:
            label_map = _core.decode_label_map(
                record["label_map"], contents.applies_exif, colors, contents.files()
            )
        except Error:
            caption += " unreadable mask"
    return with_caption(draw_labels(image, shapes, label_map, contents.class_name), caption)
