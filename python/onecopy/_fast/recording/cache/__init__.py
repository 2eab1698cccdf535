"""The machine's pixel cache, beneath the decoders of Pillow, OpenCV and torchvision.

An entry holds what that library gave for that file and those arguments, so a hit has the library's own bytes.
"""

from onecopy._fast.recording.cache.decoders import caching, find_decoders
from onecopy._fast.recording.cache.entries import place_of_jpeg

__all__ = ["caching", "find_decoders", "place_of_jpeg"]
