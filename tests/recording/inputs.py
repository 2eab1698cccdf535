"""Makes the pixels and the files that a generated program starts from. Each follows from its arguments."""

import functools
import io
import random
import struct

import numpy as np
import torch
from PIL import Image

JPEG_KINDS = (
    "444",
    "422",
    "420",
    "440",
    "411",
    "grey",
    "restarts",
    "optimized",
    "exif",
    "rough",
    "untransformed",
)
OTHER_KINDS = "progressive", "cmyk", "mpo", "png", "palette png", "gif", "bmp", "tiff"
DAMAGES = "cut", "no end", "header", "scan", "gap", "marker", "trailer"
_OPTIONS = {
    "444": {"subsampling": 0},
    "422": {"subsampling": 1},
    "440": {"subsampling": 1},
    "restarts": {"restart_marker_blocks": 3},
    "optimized": {"optimize": True, "quality": 100},
    "rough": {"quality": 4},
    "untransformed": {"keep_rgb": True},
    "progressive": {"progressive": True},
    "palette png": {"format": "PNG", "transparency": 3},
    **{name: {"format": name} for name in ("png", "gif", "bmp", "tiff")},
}
_MODES = {"grey": "L", "cmyk": "CMYK", "palette png": "P", "gif": "P", "bmp": "L"}


def _pixels(size, seed):
    """Noise lies beside flat patches, where filters overshoot, and a ramp, where roundings tie."""
    (width, height), rng = size, np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (height, width, 3), np.uint8)
    pixels[: height // 3] = pixels[: height // 3] // 128 * 255
    pixels[height // 2 :, : width // 2] = np.arange(width // 2)[:, None] * rng.integers(0, 4, 3) + seed % 200
    return pixels


def picture(mode, size, seed):
    image = Image.frombytes("RGB", size, _pixels(size, seed).tobytes())
    if mode == "P":
        image = image.getchannel(0)
        image.putpalette(random.Random(seed).randbytes(768))
        image.load()
    elif mode != "RGB":
        image = image.convert("L" if mode == "I;16" else "RGB").convert(mode)
    return image


def tensor(size, seed, dtype, layout):
    pixels = torch.from_numpy(_pixels(size, seed)).permute(2, 0, 1).to(dtype)
    if dtype.is_floating_point and seed % 2 and min(size) > 2:
        pixels[:, 0, :3] = torch.tensor(
            [[-0.0, 1e-42, 3e38], [torch.inf, -1e-38, 1e-30], [torch.nan, 0.1, -7]]
        )
    return {
        "interleaved": lambda: pixels,
        "planar": pixels.contiguous,
        "part": lambda: pixels.contiguous()[:, 1:],
        "offset": lambda: torch.stack([pixels, pixels]).contiguous()[1],
        "batch": lambda: pixels[None],
        "grey": lambda: pixels[:1],
        "repeated": lambda: pixels[:1].expand(3, -1, -1),
        "negated": lambda: torch._neg_view(pixels),
        "gradient": lambda: pixels.float().requires_grad_(),
    }[layout]()


def _resampled(content, kind):
    """Pillow writes neither 4:4:0 nor 4:1:1, but they have the blocks of 4:2:2 and 4:2:0 in another shape."""
    at = content.index(b"\xff\xc0") + 5
    height, width = struct.unpack_from(">HH", content, at)
    sides, factors = ((width, height), 0x12) if kind == "440" else (((height + 1) // 2, 2 * width), 0x41)
    struct.pack_into(">HH", content, at, *sides)
    content[at + 6] = factors


def _damage(content, damage, rng):
    scan = max(content.find(b"\xff\xda"), 0) + 14
    at = rng.randrange(min(scan, len(content) - 1), len(content))
    if damage == "cut":
        del content[rng.choice([at, at, rng.randrange(scan)]) :]
    elif damage == "no end":
        del content[-rng.randint(1, 2) :]
    elif damage == "header":
        content[rng.randrange(2, scan)] ^= 1 << rng.randrange(8)
    elif damage == "scan":
        content[at : at + 3] = rng.randbytes(3)
    elif damage == "gap":
        del content[at : min(at + rng.randint(1, 400), len(content) - 2)]
    elif damage == "marker":
        content[at:at] = bytes([0xFF, rng.choice([0xD9, 0xD0, 0xD3, 0xC4, 0xDA, 0xE1, 0xFF, 0x01, 0x00])])
    elif damage == "trailer":
        content += rng.randbytes(50)


@functools.lru_cache(64)
def encoded(kind, size, seed, damage=None):
    image, file = picture(_MODES.get(kind, "RGB"), size, seed), io.BytesIO()
    options = {"format": "JPEG", **_OPTIONS.get(kind, {})}
    if kind == "exif":
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = seed % 9
    elif kind == "mpo":
        options = {"format": "MPO", "save_all": True, "append_images": [picture("RGB", size, seed + 1)]}
    image.save(file, **options)
    content = bytearray(file.getvalue())
    if kind in ("440", "411"):
        _resampled(content, kind)
    _damage(content, damage, random.Random(seed))
    return bytes(content)
