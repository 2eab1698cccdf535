"""Checks the files of a KITTI split that its canonical records leave out."""

import os

from onecopy._diagnose.check.boxes_3d import check_3d_boxes
from onecopy._diagnose.check.kinds import Tally
from onecopy._diagnose.check.points import check_frames
from onecopy._errors import Error
from onecopy._formats import kitti, kitti_text
from onecopy._formats.lidar import Lidar, of_kitti


def _check_calibrations(folder: str, files: dict[str, str], frames: list[str], tally: Tally) -> None:
    for frame in frames:
        if frame not in files:
            tally.add("missing-file", {"place": os.path.join(folder, f"{frame}.txt"), "id": frame})
            continue
        try:
            kitti_text.read_calibration(files[frame])
        except Error as error:
            tally.add("malformed-record", {"place": str(error), "id": frame})


def _of_listed_frames(reduced: Lidar, root: str, frames: list[str]) -> Lidar:
    """mmdetection3d reduces only the frames that a split lists."""
    names = dict.fromkeys(frames)
    try:
        listed = {name for each in kitti.lists_of(root).values() for name in each.stems(names)}
    except Error:  # a list that cannot be read excuses no frame
        return reduced
    return reduced._replace(frames=[frame for frame in reduced.frames if not listed or frame.id in listed])


def check_other_kitti_files(root: str, tally: Tally) -> int:
    """Returns the number of frames."""
    folders = kitti.part_folders(root)
    files = {part: kitti.files_by_frame(path, kitti.PARTS[part]) for part, path in folders.items()}
    frames = kitti.frame_names(files)
    if "calib" in folders:
        _check_calibrations(folders["calib"], files["calib"], frames, tally)
    has_images = bool(files.get("image_2"))
    choices = [Lidar(scans, has_images) for scans in of_kitti.scans_by_folder(root, frames)]
    # An empty folder beside a full one is not the one in use.
    if in_use := list(filter(Lidar.has_point_files, choices)):
        check_frames(in_use[0], tally)
        check_3d_boxes(in_use[0], tally)
        if len(in_use) > 1:
            check_frames(_of_listed_frames(in_use[1], root, frames), tally)
    elif choices:  # without points, the labels may be only of 2-D boxes
        check_frames(choices[0], tally)
    return len(frames)
