"""`onecopy check ANNOTATIONS [IMAGES]`."""

import argparse
import os
from typing import Any

from onecopy._datasets.folder_kinds import find_folders
from onecopy._diagnose.coco_check import check_coco
from onecopy._diagnose.findings import conclude, wrapped
from onecopy._diagnose.kinds import Tally
from onecopy._diagnose.kitti_check import check_kitti
from onecopy._diagnose.scenes_check import check_scenes
from onecopy._errors import MissingFileError


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("check", help="find what is wrong in a dataset's annotations and images")
    parser.add_argument(
        "annotations", metavar="ANNOTATIONS", help="a file or folder, as for `onecopy import`"
    )
    parser.add_argument(
        "images", nargs="?", metavar="IMAGES", help="the folder that file names are relative to"
    )
    parser.add_argument("--json", action="store_true", help="list up to 1,000 places of each kind")
    parser.set_defaults(run=run)


def require_folder(path: str | None) -> None:
    if path is not None and not os.path.isdir(path):
        raise MissingFileError(f"{path}: expected a folder of images. Check the path.")


def run(options: argparse.Namespace) -> int:
    require_folder(options.images)
    tally, checked = Tally(), {}
    if not os.path.isdir(options.annotations):
        checked[options.annotations] = check_coco(options.annotations, options.images, tally)
    for kind, folder in find_folders(options.annotations) if not checked else ():
        checked[folder] = (
            check_kitti(folder, tally) if kind == "kitti" else check_scenes(folder, options.images, tally)
        )
    lines = [
        wrapped(f"{path}: {', '.join(f'{n:,} {name}' for name, n in counts.items())}")
        for path, counts in checked.items()
    ]
    is_whole = options.images is not None or any("frames" in counts for counts in checked.values())
    otherwise = (
        "Nothing is wrong."
        if is_whole
        else "Nothing is wrong here. To check the images too, give their folder."
    )
    return conclude({"checked": checked}, lines, tally.findings(), otherwise, options.json)
