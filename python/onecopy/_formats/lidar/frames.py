"""What every lidar format is read as."""

import math
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

UNLISTED = "unlisted"  # the class of mmdetection3d's label -1, which training leaves out


class Box(NamedTuple):
    """An upright box in the lidar's frame, in metres. Its yaw turns from +x towards +y."""

    name: str
    x: float
    y: float
    bottom: float
    length: float  # along its heading
    width: float
    height: float
    yaw: float

    @classmethod
    def around(cls, name: str, centre: Sequence[float], size: Sequence[float], yaw: float) -> "Box":
        """`size` is the length, width and height."""
        (x, y, z), (length, width, height) = centre, size
        return cls(name, x, y, z - height / 2, length, width, height, yaw)

    def axes(self) -> NDArray[np.float64]:
        """Returns two rows: the unit vectors to its front and to its left, seen from above."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return np.array([[cos, sin], [-sin, cos]])

    def holds(self, points: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Returns whether each point lies strictly inside."""
        along, across = np.abs(self.axes() @ (points[:, :2] - (self.x, self.y)).T)
        above = points[:, 2] - self.bottom
        is_inside = (
            (along < self.length / 2) & (across < self.width / 2) & (above > 0) & (above < self.height)
        )
        return np.asarray(is_inside)


class Frame(NamedTuple):
    """One scan, or one object of a database for pasting."""

    id: str | int
    path: str
    columns: int  # the 4-byte floats of a point, which begin with x, y and z
    boxes: Callable[[], list[Box]]  # reads them, and raises onecopy.Error if it cannot
    token: str | None = None  # of its sample, in nuScenes and Lyft
    sweeps: Sequence[str] = ()  # the paths of the earlier scans that it lists


class Lidar(NamedTuple):
    """The frames of one split."""

    frames: list[Frame]
    has_images: bool  # whether the data set also names camera images
    is_object_database: bool = False

    def has_point_files(self) -> bool:
        """Whether any is there. Those who train on cameras alone often download none."""
        return any(os.path.isfile(frame.path) for frame in self.frames)
