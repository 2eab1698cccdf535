"""The lidar frames of a data set, for `onecopy show` and `onecopy check`. No pipeline reads these."""

from onecopy._formats.lidar import of_kitti, of_pickles, of_tables
from onecopy._formats.lidar.frames import UNLISTED, Box, Frame, Lidar
from onecopy._formats.table import Detected

__all__ = ["UNLISTED", "Box", "Frame", "Lidar", "of_kitti", "of_tables", "read_lidar"]

_READERS = {"kitti": of_kitti.read, "nuscenes": of_tables.read, "openmmlab": of_pickles.read}


def read_lidar(found: Detected) -> Lidar:
    """Returns no frames for a data set of images alone."""
    read = _READERS.get(found.format.name)
    return read(found.request) if read else Lidar([], has_images=True)
