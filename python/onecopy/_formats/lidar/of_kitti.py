"""The scans of a KITTI folder, whose labels are in the rectified camera's frame."""

import functools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onecopy._errors import InputError
from onecopy._formats import kitti, kitti_text
from onecopy._formats.contents import Request, absolute
from onecopy._formats.lidar.frames import Box, Frame, Lidar

COLUMNS = 4
# mmdetection3d writes the second, which is cut to the camera's view.
POINT_FOLDERS = ("velodyne", "velodyne_reduced")


def lidar_to_camera(rectification: ArrayLike, to_unrectified: ArrayLike) -> NDArray[np.float64]:
    """Joins R0_rect and Tr_velo_to_cam, with or without their padding, into one 4 x 4 matrix."""
    matrix = np.eye(4)
    matrix[:3] = np.asarray(rectification)[:3, :3] @ np.asarray(to_unrectified)[:3]
    return matrix


def box_from_camera(name: str, values: Sequence[float], to_lidar: NDArray[np.floating[Any]]) -> Box:
    """`values` are the bottom's centre, the length, height and width, and rotation_y."""
    *location, length, height, width, turn = values
    x, y, bottom, _ = (to_lidar @ (*location, 1)).tolist()
    heading = to_lidar[:3, :3] @ (np.cos(turn), 0, -np.sin(turn))
    return Box(name, x, y, bottom, length, width, height, math.atan2(heading[1], heading[0]))


def _boxes(root: str, frame: str) -> list[Box]:
    if not os.path.isdir(os.path.join(root, "label_2")):
        return []
    objects = kitti_text.read_objects(os.path.join(root, "label_2", f"{frame}.txt"))
    path = os.path.join(root, "calib", f"{frame}.txt")
    matrices = kitti_text.read_calibration(path)
    try:
        to_lidar = np.linalg.inv(lidar_to_camera(matrices["R0_rect"], matrices["Tr_velo_to_cam"]))
    except (KeyError, np.linalg.LinAlgError):
        raise InputError(
            f"{path}: expected R0_rect and Tr_velo_to_cam, which can be inverted. Copy the file again."
        ) from None
    boxes = []
    for each in objects:
        if each["type"] != "DontCare":
            height, width, length = each["dimensions"]
            values = [*each["location"], length, height, width, each["rotation_y"]]
            boxes.append(box_from_camera(each["type"], values, to_lidar))
    return boxes


def scans_by_folder(root: str, names: list[str]) -> list[list[Frame]]:
    """Returns the frames of these names once for each folder of points that is there."""
    scans = []
    for part in POINT_FOLDERS:
        if os.path.isdir(folder := os.path.join(root, part)):
            files = kitti.files_by_frame(folder, kitti.PARTS["velodyne"])
            paths = {name: files.get(name, os.path.join(folder, f"{name}.bin")) for name in names}
            scans.append(
                [Frame(name, paths[name], COLUMNS, functools.partial(_boxes, root, name)) for name in names]
            )
    return scans


def read(request: Request) -> Lidar:
    root, listing = absolute(request.path), kitti.list_split(request)
    names = kitti.frame_names(listing.files) if listing.listed is None else listing.listed
    has_images = bool(listing.files.get("image_2"))
    choices = [Lidar(frames, has_images) for frames in scans_by_folder(root, names)] or [
        Lidar([], has_images)
    ]
    return next(filter(Lidar.has_point_files, choices), choices[0])
