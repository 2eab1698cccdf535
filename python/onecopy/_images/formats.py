"""The raster formats that Pillow may read for us.

Pillow has more. They are left out on purpose: its EPS reader runs Ghostscript, and others hand the file to
whatever reader or handler they find.
"""

# By Pillow's names, in the order in which they are tried. TGA has no signature, so it comes last.
_SUFFIXES_BY_FORMAT = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png", ".apng"),
    "WEBP": (".webp",),
    "BMP": (".bmp", ".dib"),
    "TIFF": (".tif", ".tiff"),
    "GIF": (".gif",),
    "AVIF": (".avif",),
    "JPEG2000": (".jp2", ".j2k"),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm"),
    "DDS": (".dds",),
    "PCX": (".pcx",),
    "PSD": (".psd",),
    "QOI": (".qoi",),
    "SGI": (".sgi",),
    "SUN": (".ras",),
    "DIB": (),
    "ICO": (),  # a folder's icon is not a sample
    # These two only where the program has registered a plugin for them.
    "HEIF": (),
    "JXL": (),
    "TGA": (".tga",),
}

FORMATS = tuple(_SUFFIXES_BY_FORMAT)
FORMAT_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES_BY_FORMAT.items() for suffix in suffixes}
# What counts as an image in a folder, in lower case. The content alone chooses the decoder.
SUFFIXES = frozenset(FORMAT_BY_SUFFIX)
