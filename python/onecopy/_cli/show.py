"""`onecopy show ANNOTATIONS IMAGES`."""

import argparse
import collections
import contextlib
import itertools
import json
from typing import Any

from onecopy import _core
from onecopy._cli.check import require_folder
from onecopy._datasets.document import COCO_INDEXES, open_document
from onecopy._diagnose import contact_sheet
from onecopy._diagnose.coco_check import check_coco, file_name_of, is_id
from onecopy._diagnose.findings import FOUND_ERRORS, finite, in_order
from onecopy._diagnose.kinds import Tally
from onecopy._errors import InputError, checked_integer
from onecopy._os.files import locate
from onecopy._progress import printable
from onecopy._store.editable import stored_rows


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("show", help="draw images with their boxes, masks and class names")
    parser.add_argument("annotations", metavar="ANNOTATIONS", help="a COCO, LVIS or CocoVID file")
    parser.add_argument("images", metavar="IMAGES", help="the folder that file names are relative to")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--ids", nargs="+", metavar="ID", help="of images (default: the first ones)")
    choice.add_argument("--flagged", action="store_true", help="those that `onecopy check` finds fault with")
    parser.add_argument(
        "--limit", type=int, help=f"images on the sheet (default: 16; at most {contact_sheet.MAX_TILES})"
    )
    parser.add_argument("--out", default="sheet.png", metavar="FILE", help="(default: sheet.png)")
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def _rows_with(records: Any, field: str, value: Any) -> list[int]:
    rows = stored_rows(records)
    index = _core.field_index(rows.table, field) if rows else None
    with contextlib.suppress(TypeError):
        return index.find(value) if index else []
    return []


def _image_row(document: dict[str, Any], typed: str, path: str) -> int:
    forms: list[Any] = [typed]
    with contextlib.suppress(ValueError):
        forms.insert(0, int(typed))
    for form in forms:
        if rows := _rows_with(document.get("images"), "id", form):
            return rows[-1]
    raise InputError(f"{path}: no image has the id {typed}. Give ids from $.images.")


def _flagged(
    document: dict[str, Any], options: argparse.Namespace
) -> tuple[dict[int, list[str]], set[str], bool]:
    """The kinds of fault by image row, worst first; the annotations' places; and whether any is an error."""
    tally, kinds, places = Tally(), collections.defaultdict(list), set()
    check_coco(options.annotations, options.images, tally)
    for finding in in_order(tally.findings()):
        for place in finding.places:
            places.add(place["place"].partition("].")[0] + "]")
            for row in _rows_with(document.get("images"), "id", place.get("image_id"))[-1:]:
                kinds[row].append(finding.kind)
    return kinds, places, any(finding.severity == "error" for finding in tally.findings())


def _shapes(document: dict[str, Any], image: dict[str, Any], flagged: set[str]) -> list[Any]:
    categories = [c for c in document.get("categories") or () if type(c) is dict and is_id(c.get("id"))]
    classes = {
        category["id"]: (category.get("name", category["id"]), at) for at, category in enumerate(categories)
    }
    shapes = []
    for row in _rows_with(document.get("annotations"), "image_id", image.get("id")):
        annotation = document["annotations"][row]
        segments = annotation.get("segments_info")
        for shape in segments if type(segments) is list else [annotation]:
            if type(shape) is dict:
                category = shape.get("category_id") if is_id(shape.get("category_id")) else "?"
                shapes.append(
                    (shape, *classes.get(category, (category, -1)), f"$.annotations[{row}]" in flagged)
                )
    return shapes


def run(options: argparse.Namespace) -> int:
    require_folder(options.images)
    wanted = (
        min(max(16, len(options.ids or ())), contact_sheet.MAX_TILES)
        if options.limit is None
        else options.limit
    )
    limit = checked_integer("--limit", wanted, 1, contact_sheet.MAX_TILES)
    document = open_document(options.annotations, COCO_INDEXES)[1]
    images = document.get("images") if isinstance(document.get("images"), list) else None
    if not images:
        raise InputError(
            f"{options.annotations}: $.images: expected a list of images. Give a COCO, LVIS or CocoVID file."
        )
    kinds, places, has_errors = _flagged(document, options) if options.flagged else ({}, set(), False)
    rows: Any = kinds if options.flagged else range(len(images))
    if options.ids:
        rows = [_image_row(document, typed, options.annotations) for typed in options.ids]
    tiles, shown = [], []
    for row in itertools.islice(rows, limit):
        image = images[row] if type(images[row]) is dict else {}
        name, faults = file_name_of(image) or "", list(dict.fromkeys(kinds.get(row, ())))
        caption = f"{image.get('id')}: {' '.join(f'[{fault}]' for fault in faults)} {name}"
        tiles.append(
            contact_sheet.draw_tile(
                locate(options.images, name), image, _shapes(document, image, places), caption
            )
        )
        shown.append({"id": image.get("id"), "file_name": name, "faults": faults})
    if tiles:
        contact_sheet.save_sheet(tiles, options.out)
    if options.json:
        print(
            json.dumps(
                finite(
                    {
                        "sheet": options.out if tiles else None,
                        "images": shown,
                        "left_out": len(rows) - len(tiles),
                    }
                )
            )
        )
    elif tiles:
        print(f"Drew {len(tiles)} of {len(rows):,} images. Open {printable(options.out)}.")
    else:
        print(
            "No image is flagged, so there is nothing to draw."
            + " `onecopy check` lists other faults." * has_errors
        )
    return FOUND_ERRORS * has_errors
