"""YOLO: a text file of boxes, polygons, poses or oriented boxes for each image."""

from onecopy._formats.yolo.reader import detects, read

__all__ = ["detects", "read"]
