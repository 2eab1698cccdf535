"""Serves the files that Pillow itself decodes, in any of its releases.

Only the decoder is replaced. Pillow's `load` still does all else, and reads any chunks after the pixels.
"""

import contextlib
import functools
import importlib
import io
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._fast.recording.cache.entries import LEAST_PIXELS, Entries, fill, key_for, serving
from onecopy._fast.recording.cache.soundness import is_sound
from onecopy._fast.recording.patches import Patch, is_of
from onecopy._fast.unsupported import full_name
from onecopy._pillow import is_whole

Function = Callable[..., Any]

_CODECS = {
    "PIL.JpegImagePlugin.JpegImageFile": "jpeg",
    "PIL.MpoImagePlugin.MpoImageFile": "jpeg",
    "PIL.PngImagePlugin.PngImageFile": "zip",
}
_STEPS = ("load_prepare", "load_read", "load_end")
_OUR_CODEC = "onecopy"


def _cached(cache: Entries, key: bytes) -> tuple[Any, int] | None:
    """Returns the pixels, and the number that was kept with them."""
    if (entry := cache.find(key)) is None:
        return None
    pixels = np.empty(entry.size, np.uint8)
    return (pixels, entry.description[0]) if fill(pixels, entry) else None


class _Copier:
    """It is a decoder for Pillow that has its pixels already, and reads nothing from the file."""

    pulls_fd = True

    def __init__(self, raw_decoder: Any, pixels: Any) -> None:
        self._decoder, self._pixels = raw_decoder, pixels
        self.setimage, self.cleanup = raw_decoder.setimage, raw_decoder.cleanup

    def setfd(self, file: object) -> None:
        pass

    def decode(self, data: bytes) -> Any:
        return self._decoder.decode(self._pixels)


def _is_stock(image: Any, module: Any) -> bool:
    """The program's own decoder, or its own step around that, might give other pixels."""
    steps = [getattr(getattr(image, name, None), "__func__", None) for name in _STEPS]
    return image.tile[0][0] not in module.DECODERS and all(
        is_of(each, "PIL") for each in (*steps, module._getdecoder)
    )


def _file_of(image: Any) -> bytes | None:
    """Returns the file's content, if loading would decode all of its first picture from it."""
    own = vars(image)
    if len(image.tile) != 1 or own.get("_im", own.get("im")) is not None:
        return None
    codec, box, offset, _ = image.tile[0]
    if (
        codec != _CODECS.get(full_name(type(image)))
        or not is_whole(box, image.size)
        or (codec == "jpeg" and offset)
    ):
        return None
    if image.width * image.height < LEAST_PIXELS or not isinstance(image.fp, io.BufferedIOBase):
        return None
    try:
        image.fp.seek(0)
        return image.fp.read()
    except (OSError, ValueError):  # Pillow will meet the same
        return None


def _loading(stock: Function, module: Any, release: object) -> Function:
    def load_from(pixels: Any, image: Any) -> Any:
        file, [tile] = image.fp, image.tile
        codec, box, offset, _ = tile
        copier = _Copier(module._getdecoder(image.mode, "raw", image.mode), pixels)
        make_tile = getattr(tile, "_make", tuple)  # newer releases read its fields by name
        image.tile = [make_tile((_OUR_CODEC, box, offset, ()))]
        module.DECODERS[_OUR_CODEC] = lambda *arguments: copier
        try:
            access = stock(image)
        finally:
            del module.DECODERS[_OUR_CODEC]
        if codec == "jpeg" and not file.closed:
            file.seek(0, os.SEEK_END)
        return access

    @functools.wraps(stock)
    def load(image: Any) -> Any:
        if (
            not image.tile
            or not (cache := serving())
            or not _is_stock(image, module)
            or (file := _file_of(image)) is None
        ):
            return stock(image)
        manner = image.mode, image.size, tuple(image.tile[0]), image.decoderconfig
        key = key_for((release, manner), _core.content_digest(file))
        if cached := _cached(cache, key):
            return load_from(cached[0], image)
        access = stock(image)
        pixel_bytes = image.width * image.height * len(image.getbands())
        cache.keep(
            key,
            pixel_bytes,
            len(file),
            lambda: image.tobytes() if is_sound(file, uses_libpng=False) else None,
        )
        return access

    return load


class _WebpDecoder:
    """It wraps Pillow's, which is given the whole file when an image is opened."""

    def __init__(self, stock: Any, file: bytes, release: object) -> None:
        self._stock, self._release = stock, release
        self._file: bytes | None = file  # until the first frame is asked for

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def get_next(self) -> Any:
        file, self._file = self._file, None
        if file is None or not (cache := serving()):
            return self._stock.get_next()
        key = key_for((self._release, "webp"), _core.content_digest(file))
        if cached := _cached(cache, key):
            return cached
        frame = self._stock.get_next()
        if frame and len(pixels := frame[0]) >= 4 * LEAST_PIXELS:
            cache.keep(
                key,
                len(pixels),
                len(file),
                lambda: pixels if is_sound(file, uses_libpng=False) else None,
                frame[1:],
            )
        return frame


def _opening_webp(stock: Function, release: object) -> Function:
    def open_webp(*arguments: Any) -> Any:
        decoder = stock(*arguments)
        is_ours = serving() and len(arguments) == 1 and type(arguments[0]) is bytes
        return _WebpDecoder(decoder, arguments[0], release) if is_ours else decoder

    return open_webp


def _saving(stock: Function) -> Function:
    @functools.wraps(stock)
    def save(image: Any, *arguments: Any, **named: Any) -> Any:
        result = stock(image, *arguments, **named)
        if cache := serving():
            file: Any = arguments[0] if arguments else named.get("fp")
            with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
                is_path = isinstance(file, str | bytes | os.PathLike)
                cache.note_encoded(os.path.getsize(file) if is_path else file.tell())
                if isinstance(file, io.BytesIO):  # one that is used again may be longer
                    cache.note_encoded(len(file.getvalue()))
        return result

    return save


def patches() -> Iterator[Patch]:
    import PIL
    from PIL import Image, ImageFile

    release = PIL.__version__, PIL.__file__
    yield Patch(Image.Image, "save", Image.Image.save, _saving(Image.Image.save))
    if is_of(load := ImageFile.ImageFile.load, "PIL"):
        yield Patch(ImageFile.ImageFile, "load", load, _loading(load, Image, release))
    with contextlib.suppress(ImportError):
        webp = importlib.import_module("PIL._webp")
        if stock := getattr(webp, "WebPAnimDecoder", None):
            yield Patch(webp, "WebPAnimDecoder", stock, _opening_webp(stock, release))
