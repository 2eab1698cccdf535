"""Checks the files of a KITTI split that its canonical records leave out."""

import os

from onecopy._diagnose.check.kinds import Tally
from onecopy._errors import Error
from onecopy._formats import kitti, kitti_text

_POINT_BYTES = 16


def _check_file(part: str, path: str, frame: str, tally: Tally) -> None:
    try:
        if part == "calib":
            kitti_text.read_calibration(path)
        elif os.path.getsize(path) % _POINT_BYTES:
            tally.add(
                "damaged-file", {"place": path, "id": frame, "detail": "it is not whole points of 4 floats"}
            )
    except (Error, OSError) as error:
        tally.add("malformed-record", {"place": str(error), "id": frame})


def check_other_kitti_files(root: str, tally: Tally) -> int:
    """Returns the number of frames."""
    folders = kitti.part_folders(root)
    files = {part: kitti.files_by_frame(path, kitti.PARTS[part]) for part, path in folders.items()}
    frames = sorted(set().union(*files.values()))
    for part in filter(folders.__contains__, ("calib", "velodyne")):
        for frame in frames:
            if frame in files[part]:
                _check_file(part, files[part][frame], frame, tally)
            else:
                missing = os.path.join(folders[part], frame + kitti.PARTS[part][0])
                tally.add("missing-file", {"place": missing, "id": frame})
    return len(frames)
