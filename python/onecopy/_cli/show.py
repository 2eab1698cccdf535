"""`onecopy show ANNOTATIONS [IMAGES]`."""

import argparse
import collections
import json
import os
from typing import Any, NamedTuple

from onecopy._cli.dataset_options import add_dataset_arguments, request_of
from onecopy._diagnose.check import Tally, check_contents
from onecopy._diagnose.contact_sheet import MAX_TILES, save_sheet
from onecopy._diagnose.findings import Finding, exit_status, finite, in_order
from onecopy._diagnose.record_tiles import draw_record
from onecopy._errors import InputError, checked_integer
from onecopy._formats import Contents, coco, detect, spelling
from onecopy._terminal import printable

_USUAL_TILES = 16


class _Flag(NamedTuple):
    kind: str
    place: str


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("show", help="draw images with their boxes, masks and class names")
    add_dataset_arguments(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--ids", nargs="+", metavar="ID", help="or file names, of images (default: the first ones)"
    )
    choice.add_argument("--flagged", action="store_true", help="those that `onecopy check` finds fault with")
    parser.add_argument(
        "--limit", type=int, help=f"images on the sheet (default: {_USUAL_TILES}; at most {MAX_TILES})"
    )
    parser.add_argument("--out", default="sheet.png", metavar="FILE", help="(default: sheet.png)")
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def _field(contents: Contents, row: int, name: str) -> Any:
    image = contents.image_table.value(row)
    return image.get(name) if isinstance(image, dict) else None


def _rows_by(contents: Contents, field: str) -> dict[str, int]:
    values = ((_field(contents, row, field), row) for row in range(len(contents)))
    return {spelling(value): row for value, row in values if coco.is_id(value)}


def _chosen_rows(contents: Contents, wanted: list[str]) -> list[int]:
    rows = _rows_by(contents, "id")
    if not rows.keys() >= set(wanted):
        by_path = _rows_by(contents, "file_name")
        rows = {os.path.basename(path): row for path, row in by_path.items()} | by_path | rows
    for each in wanted:
        if each not in rows:
            raise InputError(
                f"{contents.title}: no image has the id {each}, or that file name. Give one that it has."
            )
    return [rows[each] for each in wanted]


def _flags_by_row(contents: Contents, findings: list[Finding]) -> dict[int, list[_Flag]]:
    """The worst come first."""
    rows, flags = _rows_by(contents, "id"), collections.defaultdict(list)
    for finding in in_order(findings):
        for place in finding.places:
            if "image_id" in place and (row := rows.get(spelling(place["image_id"]))) is not None:
                flags[row].append(_Flag(finding.kind, place["place"]))
    return flags


def run(options: argparse.Namespace) -> int:
    usual = min(max(_USUAL_TILES, len(options.ids or ())), MAX_TILES)
    limit = checked_integer("--limit", usual if options.limit is None else options.limit, 1, MAX_TILES)
    contents = detect(request_of(options, needs_images=options.images is None)).read()
    if not len(contents):
        raise InputError(f"{contents.title}: it has no images, so there is nothing to draw.")
    tally = Tally()
    if options.flagged:
        check_contents(contents, tally)
    contents = coco.with_instances(contents)
    flags = _flags_by_row(contents, tally.findings()) if options.flagged else {}
    rows = list(flags if options.flagged else range(len(contents)))
    if options.ids:
        rows = _chosen_rows(contents, options.ids)

    records, tiles, shown = contents.records(), [], []
    for row in rows[:limit]:
        image, image_id = records.image(row), _field(contents, row, "id")
        name = os.fsdecode(image["file_name"]) if image else ""
        kinds = list(dict.fromkeys(flag.kind for flag in flags.get(row, ())))
        caption = f"{image_id}: {' '.join(f'[{kind}]' for kind in kinds)} {name}"
        tiles.append(
            draw_record(contents, records, row, caption, [flag.place for flag in flags.get(row, ())])
        )
        shown.append({"id": image_id, "file_name": name, "faults": kinds})
    if tiles:
        save_sheet(tiles, options.out)

    if options.json:
        sheet = options.out if tiles else None
        print(json.dumps(finite({"sheet": sheet, "images": shown, "left_out": len(rows) - len(tiles)})))
    elif tiles:
        print(f"Drew {len(tiles)} of {len(rows):,} images. Open {printable(options.out)}.")
    else:
        print("No image is flagged, so there is nothing to draw.")
        if tally.findings():
            print("`onecopy check` lists other faults.")
    return exit_status(tally.findings())
