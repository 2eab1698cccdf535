"""Tells which kind of dataset a folder has."""

import contextlib
import os

from onecopy._datasets.kitti import part_folders
from onecopy._errors import MissingFileError


def _kind_of(folder: str) -> str | None:
    if any(os.path.isfile(os.path.join(folder, f"{name}.json")) for name in ("scene", "sample_data")):
        return "scenes"
    return "kitti" if part_folders(folder) else None


def find_folders(path: str) -> list[tuple[str, str]]:
    """This folder, or else those in it, each after its kind: "scenes" for nuScenes and Lyft, or "kitti"."""
    folders = [path]
    with contextlib.suppress(OSError):
        if not _kind_of(path):
            folders = [os.path.join(path, name) for name in sorted(os.listdir(path))]
    if found := [(kind, folder) for folder in folders if (kind := _kind_of(folder))]:
        return found
    raise MissingFileError(
        f"{path}: expected nuScenes or Lyft tables, or KITTI's folders, in it or one level down. "
        "For COCO, LVIS and CocoVID, give the JSON file."
    )
