"""Semantic segmentation: a mask for each image, whose grey values, palette indices or colours are classes."""

from onecopy._formats.semantic.reader import detects, read

__all__ = ["detects", "read"]
