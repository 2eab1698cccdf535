"""The image formats that load. The extension decodes JPEG, PNG and WebP, and calls `fallback` for the "
"rest."""

from onecopy._images.formats import FORMAT_BY_SUFFIX, SUFFIXES

__all__ = ["FORMAT_BY_SUFFIX", "SUFFIXES"]
