"""Reads with Pillow what the native decoders do not. The extension calls this, from any thread.

Every exception becomes an ImageError there, and the caller adds the file's name to its text.
"""

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, TiffImagePlugin

from onecopy._errors import ImageError
from onecopy._images.formats import FORMATS

# In this order, as Image.open would: the program's own calls then still try the common formats first.
Image.preinit()
Image.init()

_ORIENTATION_TAG = 0x0112
_SIGNATURE_BYTES = 32
_UNNAMED_BAND = 0  # among a TIFF's extra samples, where 1 and 2 are alpha
# How a Pillow plugin says that a file is not of its format.
_NOT_THIS_FORMAT = (SyntaxError, IndexError, TypeError, struct.error)


class Header(NamedTuple):
    width: int
    height: int
    orientation: int
    format: str


class Pixels(NamedTuple):
    width: int
    height: int
    mode: str  # "RGB", or for a label map also "L" or "P"
    content: bytes


def probe(content: bytes) -> Header:
    return _header(io.BytesIO(content))


def probe_file(path: bytes) -> Header:
    with open(path, "rb") as file:
        return _header(file)


def decode(content: bytes, is_label_map: bool) -> Pixels:
    """The first frame. Its size is within our limit: the extension has probed it."""
    image = _open(io.BytesIO(content))
    with _reporting_damage(image.format):
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            if not is_label_map:
                _refuse_lossy_tiff(image)
            # Pillow applies its own pixel limit when it allocates a TIFF. That limit is a global of the
            # program's, and not ours to change.
            image.im = Image.new(image.mode, _stored_size(image), None).im
        image.load()
        image.info.pop("transparency", None)  # which convert() would warn of
        converted = _as_labels(image) if is_label_map else _as_rgb(image)
        return Pixels(*converted.size, converted.mode, converted.tobytes())


def _open(file: IO[bytes]) -> Image.Image:
    """As Image.open with `formats=`, but without Pillow's pixel limit."""
    start = file.read(_SIGNATURE_BYTES)
    damage = None
    for name in FORMATS:
        if name not in Image.OPEN:
            continue
        open_as_format, accepts = Image.OPEN[name]
        with contextlib.suppress(*_NOT_THIS_FORMAT):
            # Text in place of True says that this Pillow was built without the codec.
            verdict = accepts(start) if accepts else True
            if not verdict or isinstance(verdict, str):
                continue
            file.seek(0)
            try:
                return open_as_format(file, "")
            except Exception as error:
                if accepts and not damage:
                    damage = _damage(name, error)
    raise damage or ImageError(f"expected an image, found {_describe_unknown(start)}")


def _describe_unknown(start: bytes) -> str:
    if not start:
        return "an empty file"
    if start[4:11] == b"ftypavi":
        return "an AVIF file, which this Pillow does not read (install Pillow 11.3 or newer)"
    if start[4:8] == b"ftyp":
        return "a video, or a HEIF file (for those, call pillow_heif.register_heif_opener() first)"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer (run `git lfs pull`)"
    if start.startswith(b"<"):
        return "a web page or XML"
    if start.startswith((b"%!PS", b"\xc5\xd0\xd3\xc6", b"%PDF")):
        return "PostScript or PDF, which is never run (convert it to PNG)"
    return f"a file that starts with {start[:8]!r}"


def _damage(format_name: str | None, error: Exception) -> ImageError:
    reason = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, Image.DecompressionBombError):
        reason = "it is past Pillow's own limit: raise PIL.Image.MAX_IMAGE_PIXELS"
    return ImageError(f"the {format_name} cannot be decoded ({reason})")


@contextlib.contextmanager
def _reporting_damage(format_name: str | None) -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except Exception as error:  # Pillow's readers raise all kinds
        raise _damage(format_name, error) from None


def _header(file: IO[bytes]) -> Header:
    image = _open(file)
    with _reporting_damage(image.format):
        orientation = _orientation(image)
        if not isinstance(image, TiffImagePlugin.TiffImageFile):
            return Header(*image.size, orientation, image.format or "")
        # Pillow turns a TIFF upright as it loads it, so for us it is stored upright.
        width, height = _stored_size(image)
        return Header(height, width, 1, "TIFF") if orientation >= 5 else Header(width, height, 1, "TIFF")


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except _NOT_THIS_FORMAT:  # damaged metadata, which the native decoders pass over too
        return 1
    return int(orientation) if orientation is not None and orientation in range(1, 9) else 1


def _stored_size(image: TiffImagePlugin.TiffImageFile) -> tuple[int, int]:
    return image.tag_v2[TiffImagePlugin.IMAGEWIDTH], image.tag_v2[TiffImagePlugin.IMAGELENGTH]


def _refuse_lossy_tiff(image: TiffImagePlugin.TiffImageFile) -> None:
    """Pillow would clip such samples to black or white, or drop the bands."""
    tags = image.tag_v2
    if image.mode in ("F", "I") or set(tags.get(TiffImagePlugin.SAMPLEFORMAT, ())) - {1}:
        raise ImageError(
            "the TIFF has floats, or signed or 32-bit integers, whose range is not known (scale it to "
            "unsigned 8 or 16 bits)"
        )
    has_more_bands = _UNNAMED_BAND in tags.get(TiffImagePlugin.EXTRASAMPLES, ())
    if len(image.getbands()) == 1 and image.is_animated:
        size = _stored_size(image)
        image.seek(1)
        has_more_bands |= _stored_size(image) == size  # a smaller page is a preview
        image.seek(0)
    if has_more_bands:
        raise ImageError(
            "the TIFF has more bands or grey pages than RGB holds (save one band, or three as RGB)"
        )


def _as_rgb(image: Image.Image) -> Image.Image:
    has_16_bits = image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM"))
    if has_16_bits:  # Pillow would clip these to white. OpenCV and our PNG decoder scale them.
        values = np.asarray(image)
        bits = 16
        if isinstance(image, TiffImagePlugin.TiffImageFile):  # which may have 12
            bits = image.tag_v2[TiffImagePlugin.BITSPERSAMPLE][0]
        if bits == 16 and 0 < values.max() < 256:
            raise ImageError(
                "it has 16 bits and no value over 255, so it would be all black (save it with 8 bits)"
            )
        image = Image.fromarray((values >> (bits - 8)).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")


def _as_labels(image: Image.Image) -> Image.Image:
    if image.mode in ("L", "P"):
        return image
    if image.mode in ("LA", "PA"):
        return image.getchannel(0)
    if len(image.getbands()) > 1:
        return _as_rgb(image)
    values = np.asarray(image)
    is_label = (values >= 0) & (values <= 255) & (values == np.trunc(values))
    if not is_label.all():
        raise ImageError(f"a label map's values must be from 0 to 255, but it has {values[~is_label][0]}")
    return Image.fromarray((values != 0 if image.mode == "1" else values).astype(np.uint8))
