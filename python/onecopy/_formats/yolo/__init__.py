"""YOLO: a text file of boxes, polygons, poses or oriented boxes for each image."""

from onecopy._formats.yolo.description import Description
from onecopy._formats.yolo.paths import listed_images, locate_entry, with_folder_renamed
from onecopy._formats.yolo.reader import description_of_masks, detects, read, read_description

__all__ = [
    "Description",
    "description_of_masks",
    "detects",
    "listed_images",
    "locate_entry",
    "read",
    "read_description",
    "with_folder_renamed",
]
