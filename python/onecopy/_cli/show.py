"""`onecopy show ANNOTATIONS [IMAGES]`."""

import argparse
import collections
import json
import os
from typing import Any, NamedTuple

from PIL import Image

from onecopy._cli.dataset_options import add_dataset_arguments, request_of
from onecopy._diagnose.check import Tally, check_3d_boxes, check_contents, check_frames
from onecopy._diagnose.contact_sheet import MAX_TILES, TILE_SIDE, save_sheet
from onecopy._diagnose.findings import Finding, exit_status, finite, in_order
from onecopy._diagnose.lidar_tiles import draw_frame
from onecopy._diagnose.record_tiles import draw_record
from onecopy._errors import InputError, checked_integer
from onecopy._formats import Contents, coco, detect, spelling
from onecopy._formats.lidar import Frame, Lidar, read_lidar
from onecopy._terminal import printable

_USUAL_TILES = 16
_MAX_LARGE_FRAMES = 4  # so few are drawn at twice the size


class _Flag(NamedTuple):
    kind: str
    place: str


class _Drawn(NamedTuple):
    tiles: list[Image.Image]
    entries: list[dict[str, Any]]  # what --json says of each


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("show", help="draw images and lidar frames with their labels")
    add_dataset_arguments(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--ids", nargs="+", metavar="ID", help="or file names, of images or frames (default: the first ones)"
    )
    choice.add_argument("--flagged", action="store_true", help="those that `onecopy check` finds fault with")
    parser.add_argument(
        "--limit",
        type=int,
        help=f"images, and lidar frames, on the sheet (default: {_USUAL_TILES}; at most {MAX_TILES})",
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


def _rows_by_name(contents: Contents, wanted: list[str]) -> dict[str, int]:
    rows = _rows_by(contents, "id")
    if not rows.keys() >= set(wanted):
        by_path = _rows_by(contents, "file_name")
        rows = {os.path.basename(path): row for path, row in by_path.items()} | by_path | rows
    return rows


def _frames_by_name(frames: list[Frame]) -> dict[str, Frame]:
    """Of the frames that share a sample's token, the first has it."""
    by_name: dict[str, Frame] = {}
    for frame in frames:
        for name in (frame.id, frame.token, os.path.basename(frame.path)):
            if name is not None:
                by_name.setdefault(str(name), frame)
    return by_name


def _named(
    wanted: list[str], contents: Contents | None, frames: list[Frame], title: str
) -> tuple[list[int], list[Frame]]:
    """An id may name both an image and a frame, as in KITTI."""
    rows, by_name = {} if contents is None else _rows_by_name(contents, wanted), _frames_by_name(frames)
    for each in wanted:
        if each not in rows and each not in by_name:
            kind = "image or lidar frame" if frames else "image"
            raise InputError(
                f"{title}: no {kind} has the id {each}, or that file name. Give one that it has."
            )
    return [rows[each] for each in wanted if each in rows], [
        by_name[each] for each in wanted if each in by_name
    ]


def _flags_by_row(contents: Contents, findings: list[Finding]) -> dict[int, list[_Flag]]:
    """The worst come first."""
    rows, flags = _rows_by(contents, "id"), collections.defaultdict(list)
    for finding in in_order(findings):
        for place in finding.places:
            if "image_id" in place and (row := rows.get(spelling(place["image_id"]))) is not None:
                flags[row].append(_Flag(finding.kind, place["place"]))
    return flags


def _faults_by_frame(lidar: Lidar, tally: Tally) -> dict[str | int, list[str]]:
    """The tally must be empty, since the places of other faults have ids too."""
    check_frames(lidar, tally)
    if lidar.has_point_files():
        check_3d_boxes(lidar, tally)
    faults = collections.defaultdict(list)
    for finding in in_order(tally.findings()):
        for frame_id in dict.fromkeys(place["id"] for place in finding.places if "id" in place):
            faults[frame_id].append(finding.kind)
    return faults


def _has_image_files(contents: Contents, rows: list[int]) -> bool:
    images = filter(None, map(contents.records().image, rows))
    return any(os.path.isfile(contents.files().path_of(image["file_name"])) for image in images)


def _caption(entry: dict[str, Any], name: str) -> str:
    return f"{entry['id']}: {' '.join(f'[{kind}]' for kind in entry['faults'])} {name}"


def _draw_images(contents: Contents | None, rows: list[int], flags: dict[int, list[_Flag]]) -> _Drawn:
    drawn = _Drawn([], [])
    if contents is None:
        return drawn
    records = contents.records()
    for row in rows:
        image, own_flags = records.image(row), flags.get(row, [])
        name = os.fsdecode(image["file_name"]) if image else ""
        kinds = list(dict.fromkeys(flag.kind for flag in own_flags))
        entry = {"id": _field(contents, row, "id"), "file_name": name, "faults": kinds}
        places = [flag.place for flag in own_flags]
        drawn.tiles.append(draw_record(contents, records, row, _caption(entry, name), places))
        drawn.entries.append(entry)
    return drawn


def _draw_frames(
    frames: list[Frame], faults: dict[str | int, list[str]], contents: Contents | None
) -> _Drawn:
    drawn = _Drawn([], [])
    # A class has the colour that it has in the images.
    labels = {contents.class_name(at): at for at in range(len(contents.categories))} if contents else {}
    side = 2 * TILE_SIDE if len(frames) <= _MAX_LARGE_FRAMES else TILE_SIDE
    for frame in frames:
        entry = {"id": frame.id, "file_name": frame.path, "faults": faults.get(frame.id, [])}
        drawn.tiles.append(draw_frame(frame, _caption(entry, os.path.basename(frame.path)), side, labels))
        drawn.entries.append(entry)
    return drawn


def run(options: argparse.Namespace) -> int:
    usual = min(max(_USUAL_TILES, len(options.ids or ())), MAX_TILES)
    limit = checked_integer("--limit", usual if options.limit is None else options.limit, 1, MAX_TILES)
    found = detect(request_of(options, needs_images=options.images is None))
    lidar = read_lidar(found)
    contents = found.read() if lidar.has_images or not lidar.frames else None
    title = options.annotations if contents is None else contents.title
    if not lidar.frames and not contents:
        raise InputError(f"{title}: it has no images, so there is nothing to draw.")
    tally, flags = Tally(), {}
    faults = _faults_by_frame(lidar, tally) if options.flagged else {}
    if contents is not None:
        if options.flagged:
            check_contents(contents, tally)
        contents = coco.with_instances(contents)
        flags = _flags_by_row(contents, tally.findings()) if options.flagged else {}

    rows, frames = list(range(len(contents or ()))), lidar.frames
    if options.flagged:
        rows, frames = list(flags), [frame for frame in frames if frame.id in faults]
    elif options.ids:
        rows, frames = _named(options.ids, contents, frames, title)
    elif contents and frames:  # many download only the cameras' files, or only the lidar's
        if not lidar.has_point_files():
            frames = []
        elif not _has_image_files(contents, rows):
            rows = []
    images = _draw_images(contents, rows[:limit], flags)
    scans = _draw_frames(frames[:limit], faults, contents)
    count = len(images.tiles) + len(scans.tiles)
    if count:
        save_sheet(scans.tiles, options.out, below=images.tiles)

    if options.json:
        answer = {"sheet": options.out if count else None, "images": images.entries}
        if lidar.frames:
            answer["frames"] = scans.entries
        print(json.dumps(finite({**answer, "left_out": len(rows) + len(frames) - count})))
    elif count:
        totals = {"objects" if lidar.is_object_database else "lidar frames": len(frames), "images": len(rows)}
        parts = [f"{min(total, limit)} of {total:,} {name}" for name, total in totals.items() if total]
        print(f"Drew {' and '.join(parts)}. Open {printable(options.out)}.")
    else:
        kind = "image or lidar frame" if lidar.frames else "image"
        print(f"No {kind} is flagged, so there is nothing to draw.")
        if tally.findings():
            print("`onecopy check` lists other faults.")
    return exit_status(tally.findings())
