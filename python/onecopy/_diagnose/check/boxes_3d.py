"""Checks the numbers of lidar frames' boxes."""

import math

from onecopy._diagnose.check.kinds import Tally
from onecopy._errors import Error
from onecopy._formats.lidar import UNLISTED, Box, Lidar


def _problem(box: Box) -> str | None:
    if not all(map(math.isfinite, box[1:])):
        return "has a number that is not finite"
    if min(box.length, box.width, box.height) <= 0:
        return f"is {box.length:g} long, {box.width:g} wide and {box.height:g} high"
    return None


def check_3d_boxes(lidar: Lidar, tally: Tally) -> None:
    for frame in lidar.frames:
        try:
            boxes = frame.boxes()
        except Error:
            continue  # the checks of labels and calibrations name it
        for box in boxes:
            if box.name != UNLISTED and (problem := _problem(box)):
                detail = f"its {box.name} {problem}"
                tally.add("bad-3d-box", {"place": frame.path, "id": frame.id, "detail": detail})
