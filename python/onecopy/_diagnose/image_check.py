"""Decodes images on all cores, and compares them with what the annotations say."""

import collections
import io
import os
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, UnidentifiedImageError

from onecopy import _core
from onecopy._diagnose.kinds import Tally
from onecopy._errors import ImageError
from onecopy._os.resources import usable_cores
from onecopy._progress import progress_bar
from onecopy._store.store_file import open_regular

_MAX_FILE_BYTES = 1 << 30
_AT_ONCE = 16
_NATIVE_FORMATS = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG", b"RIFF": "WEBP", b"BM": "BMP"}
_FORMATS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".png": "PNG",
    ".bmp": "BMP",
    ".webp": "WEBP",
    ".gif": "GIF",
    ".tif": "TIFF",
    ".tiff": "TIFF",
}


class Picture(NamedTuple):
    path: str
    size: tuple[Any, Any] | None  # the annotations'
    place: dict[str, Any]


class _Decoded(NamedTuple):
    kind: str
    width: int
    height: int
    orientation: int
    refusal: str = ""  # the pipeline's, of an image that Pillow reads


def _decode(content: bytes) -> _Decoded:
    kind = next((kind for start, kind in _NATIVE_FORMATS.items() if content.startswith(start)), "")
    try:
        return _Decoded(kind, *_core.inspect_image(content))
    except ImageError as error:
        if kind in ("JPEG", "PNG"):  # Pillow may be set to pass over damage in these
            raise
        refusal = str(error)
    try:
        with Image.open(io.BytesIO(content)) as image:
            image.load()
            return _Decoded(image.format or "", *image.size, image.getexif().get(0x0112, 1), refusal)
    except UnidentifiedImageError:
        raise ImageError(refusal) from None
    except Exception as error:
        raise ImageError(str(error)) from None


def _faults(picture: Picture) -> Iterator[tuple[str, str]]:
    try:
        with open(open_regular(Path(picture.path)), "rb") as file:
            if os.fstat(file.fileno()).st_size > _MAX_FILE_BYTES:
                raise ImageError("it is past the limit of 1 GiB")
            kind, width, height, orientation, refusal = _decode(file.read())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        yield "missing-file", picture.path
        return
    except OSError as error:
        yield "damaged-file", f"{picture.path}: {error.strerror or error}"
        return
    if _FORMATS.get(os.path.splitext(picture.path)[1].lower(), kind) != kind:
        yield "misnamed-file", f"{picture.path} is a {kind} file"
    if refusal:
        yield "unsupported-file", f"{picture.path}: {refusal}"
    upright = (height, width) if orientation >= 5 else (width, height)
    if picture.size not in (None, upright, (width, height)):
        yield "wrong-size", "{} is {} x {}, not {} x {}".format(picture.path, *upright, *picture.size or ())
    if orientation in range(2, 9):
        labelled = ", and the annotations have its size before that" * (
            upright != picture.size == (width, height)
        )
        yield "exif-rotation", f"{picture.path} has orientation {orientation}{labelled}"


def _check_some(pictures: list[Picture]) -> list[tuple[str, dict[str, Any]]]:
    return [
        (kind, {**picture.place, "detail": detail})
        for picture in pictures
        for kind, detail in _faults(picture)
    ]


def check_images(pictures: Iterable[Picture], count: int, tally: Tally) -> None:
    under_way: collections.deque[Future[list[tuple[str, dict[str, Any]]]]] = collections.deque()
    remaining, cores, done = iter(pictures), usable_cores(), 0
    with (
        ThreadPoolExecutor(cores) as pool,
        progress_bar("Decoding", count, delay=1) as show,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # Pillow's
        while (
            some := [picture for _, picture in zip(range(_AT_ONCE), remaining, strict=False)]
        ) or under_way:
            if some:
                under_way.append(pool.submit(_check_some, some))
            if not some or len(under_way) > 2 * cores:
                for kind, place in under_way.popleft().result():
                    tally.add(kind, place)
                show(done := done + _AT_ONCE)
