"""Pascal VOC: an XML file of boxes for each image."""

from onecopy._formats.voc.reader import detects, read

__all__ = ["detects", "read"]
