"""Tells which files may be cached. A decoder reports damage on stderr or not at all, so we look for it."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

from onecopy import _core

SIGNATURE_BYTES = 12
_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
# These are a PNG's colour types, and two of their bits.
_PALETTE, _HAS_COLOR, _HAS_ALPHA = 3, 2, 4
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_TIME = range(1, 13), range(1, 32), range(24), range(60), range(61)  # from the month to the second
# Each pass of an interlaced PNG has a first column and row, and a step across and down.
_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_LAST_FILTER = 4
_OF_SRGB = {
    b"gAMA": struct.pack(">I", 45455),
    b"cHRM": struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000),
}
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")

Chunk = tuple[bytes, memoryview]


def _is_webp(start: bytes) -> bool:
    return start.startswith(b"RIFF") and start[8:12] == b"WEBP"


def has_known_format(start: bytes) -> bool:
    """`start` has the first SIGNATURE_BYTES of a file."""
    return start.startswith((_JPEG, _PNG)) or _is_webp(start)


def _chunks(file: memoryview) -> Iterator[Chunk]:
    at, kind = len(_PNG), b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", file, at)
        end = at + 8 + length
        if (zlib.crc32(file[at + 4 : end]),) != struct.unpack_from(">I", file, end):
            raise ValueError
        yield kind, file[at + 8 : end]
        at = end + 4


def _has_every_row(header: memoryview, stream: bytes) -> bool:
    width, height, depth, color, _, _, is_interlaced = struct.unpack(">2I5B", header)
    inflater = zlib.decompressobj()
    for left, top, across, down in _PASSES if is_interlaced else ((0, 0, 1, 1),):
        columns, rows = len(range(left, width, across)), len(range(top, height, down))
        if columns and rows:
            row_bytes = 1 + (columns * _SAMPLES[color] * depth + 7) // 8
            filtered = inflater.decompress(stream, rows * row_bytes)
            stream = inflater.unconsumed_tail
            if len(filtered) != rows * row_bytes or max(filtered[::row_bytes]) > _LAST_FILTER:
                return False
    return not inflater.decompress(stream, 1) and inflater.eof and not inflater.unused_data


def _is_known(kind: bytes, content: bytes, depth: int, color: int, palette_size: int) -> bool:
    """Tells whether a chunk is one of the common ones, with values that fit the image."""
    if kind in (b"tRNS", b"bKGD") and color != _PALETTE:
        is_allowed = kind == b"bKGD" or not color & _HAS_ALPHA
        levels = struct.unpack(">3H" if color & _HAS_COLOR else ">H", content)
        return is_allowed and max(levels) < 1 << depth
    length = len(content)
    return {
        b"PLTE": color == _PALETTE and length in range(3, (3 << depth) + 1, 3),
        b"tRNS": 0 < length <= palette_size,
        b"bKGD": length == 1 and content[0] < palette_size,
        b"sRGB": length == 1 and content[0] < 4,
        b"pHYs": length == 9,
        b"tIME": length == 7 and all(each in valid for each, valid in zip(content[2:], _TIME, strict=True)),
    }.get(kind, content == _OF_SRGB.get(kind))


def _keeps_libpng_quiet(chunks: list[Chunk]) -> bool:
    """libpng warns of many colour profiles, and of any chunk that is odd, repeated or out of its place."""
    kinds = [kind for kind, _ in chunks]
    (depth, color), first_pixels, palette_size = chunks[0][1][8:10], kinds.index(b"IDAT"), 0
    for at, (kind, content) in enumerate(chunks[1:-1], 1):
        if kind == b"IDAT":
            is_usual = at == first_pixels or kinds[at - 1] == kind
        elif kind in _TEXTS or kind == b"eXIf":
            is_usual = len(content) > 2
        else:
            is_known = _is_known(kind, bytes(content), depth, color, palette_size)
            is_late = at > first_pixels or (palette_size and kind in (b"sRGB", *_OF_SRGB))
            is_usual = is_known and not is_late and kinds.count(kind) == 1
            if kind == b"PLTE":
                palette_size = len(content) // 3
        if not is_usual:
            return False
    return not chunks[-1][1]


def _is_sound_png(file: memoryview, uses_libpng: bool) -> bool:
    try:
        chunks = list(_chunks(file))
        if chunks[0][0] != b"IHDR" or b"acTL" in dict(chunks):
            return False
        if uses_libpng and not _keeps_libpng_quiet(chunks):
            return False
        return _has_every_row(chunks[0][1], b"".join(content for kind, content in chunks if kind == b"IDAT"))
    except (struct.error, zlib.error, ValueError, LookupError):
        return False


def is_sound(content: Any, *, uses_libpng: bool) -> bool:
    """Judges a file that its library has decoded without an error. Only still images can be sound."""
    file = memoryview(content).cast("B")
    start = bytes(file[:21])
    if start.startswith(_JPEG):
        return _core.is_flawless_jpeg(file)
    if start.startswith(_PNG):
        return _is_sound_png(file, uses_libpng)
    # libwebp has no warnings, and gives an error for any damage that it notices.
    is_animated = start[12:16] == b"VP8X" and any(flags & 2 for flags in start[20:])
    return _is_webp(start) and not is_animated and int.from_bytes(start[4:8], "little") + 8 <= len(file)
