"""Checks a split of KITTI's object benchmark."""

import os
from typing import Any

from PIL import Image

from onecopy._datasets import kitti_text
from onecopy._datasets.kitti import PARTS, files_by_frame, part_folders
from onecopy._diagnose.image_check import Picture, check_images
from onecopy._diagnose.kinds import Tally
from onecopy._errors import Error


def _size_of(path: str | None) -> tuple[int, int] | None:
    try:
        with Image.open(path or "") as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _box_fault(found: dict[str, Any], size: tuple[int, int] | None) -> str | None:
    left, top, right, bottom = found["bbox"]
    if any(number - number != 0 for number in found["bbox"]):
        return "malformed-box"
    if right <= left or bottom <= top:
        return "negative-box" if right < left or bottom < top else "empty-box"
    if size and (right <= 0 or bottom <= 0 or left >= size[0] or top >= size[1]):
        return "box-outside-image"
    return "box-past-edge" if size and max(-left, -top, right - size[0], bottom - size[1]) > 1 else None


def _check_file(part: str, path: str, frame: str, image: str | None, tally: Tally) -> None:
    if part == "calib":
        kitti_text.read_calibration(path)
    elif part == "velodyne" and os.path.getsize(path) % 16:
        tally.add(
            "damaged-file", {"place": path, "id": frame, "detail": "it is not whole points of 4 floats"}
        )
    elif part == "label_2":
        size = _size_of(image)
        for (place, _), found in zip(kitti_text.lines_of(path), kitti_text.read_objects(path), strict=True):
            if fault := _box_fault(found, size):
                tally.add(fault, {"place": place, "id": frame, "detail": str(found["bbox"])})


def check_kitti(root: str, tally: Tally) -> dict[str, int]:
    folders = part_folders(root)
    files = {part: files_by_frame(path, PARTS[part]) for part, path in folders.items()}
    frames, images = sorted(set().union(*files.values())), files.get("image_2", {})
    for frame in frames:
        for part, by_frame in files.items():
            if frame not in by_frame:
                tally.add(
                    "missing-file",
                    {"place": os.path.join(folders[part], frame + PARTS[part][0]), "id": frame},
                )
                continue
            try:
                _check_file(part, by_frame[frame], frame, images.get(frame), tally)
            except (Error, OSError) as error:
                tally.add("malformed-record", {"place": str(error), "id": frame})
    check_images(
        (Picture(path, None, {"place": "image_2", "id": frame}) for frame, path in images.items()),
        len(images),
        tally,
    )
    return {"frames": len(frames)}
