"""Reads every format as the canonical record of docs/formats.md. `table.py` lists the formats."""

from onecopy._formats import (
    coco,
    image_folder,
    kitti,
    kitti_text,
    lidar,
    nuscenes,
    openmmlab,
    packed_classes,
    records,
    scene_tables,
)
from onecopy._formats.coco_objects import read_coco_object
from onecopy._formats.contents import IGNORED_LABEL, Contents, LabelRule, Request, absolute, locate, spelling
from onecopy._formats.splits import is_held_out, usual_split_name
from onecopy._formats.table import Detected, RepeatedSplit, Task, UnreadableSplit, detect, detect_all

__all__ = [
    "IGNORED_LABEL",
    "Contents",
    "Detected",
    "LabelRule",
    "RepeatedSplit",
    "Request",
    "Task",
    "UnreadableSplit",
    "absolute",
    "coco",
    "detect",
    "detect_all",
    "image_folder",
    "is_held_out",
    "kitti",
    "kitti_text",
    "lidar",
    "locate",
    "nuscenes",
    "openmmlab",
    "packed_classes",
    "read_coco_object",
    "records",
    "scene_tables",
    "spelling",
    "usual_split_name",
]
