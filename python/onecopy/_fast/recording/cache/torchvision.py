"""Serves torchvision's decoders at their operators, so that its own Python still checks the arguments."""

import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from onecopy import _core
from onecopy._fast.recording.bypassed import is_torch_watched
from onecopy._fast.recording.cache.entries import LEAST_PIXELS, Entries, fill, key_for, serving
from onecopy._fast.recording.cache.soundness import SIGNATURE_BYTES, has_known_format, is_sound
from onecopy._fast.recording.patches import Patch

_DTYPES = (torch.uint8, getattr(torch, "uint16", None))


def _memory_of(tensor: torch.Tensor) -> Any:
    """The tensor has no gaps, and must outlive the result. `numpy()` would forbid resizing it for good."""
    shape, data = (tensor.numel() * tensor.element_size(),), (tensor.data_ptr(), False)
    interface = {"version": 3, "typestr": "|u1", "shape": shape, "data": data}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


def _content_of(file: object) -> Any:
    if type(file) is not torch.Tensor or file.dtype != torch.uint8 or file.device.type != "cpu":
        return None
    if file.layout != torch.strided or file.stride() != (1,) or len(file) < SIGNATURE_BYTES:
        return None
    content = _memory_of(file)
    return content if has_known_format(content[:SIGNATURE_BYTES].tobytes()) else None


def _is_worth_keeping(image: Any) -> bool:
    if type(image) is not torch.Tensor or image.ndim != 3 or image.dtype not in _DTYPES:
        return False
    by_stride = sorted(range(3), key=image.stride, reverse=True)
    has_no_gaps = image.storage_offset() == 0 and image.permute(by_stride).is_contiguous()
    return bool(has_no_gaps) and image.shape[1] * image.shape[2] >= LEAST_PIXELS


def _cached(cache: Entries, key: bytes) -> torch.Tensor | None:
    if (entry := cache.find(key)) is None:
        return None
    dtype, *sides = entry.description
    image = torch.empty_strided(sides[:3], sides[3:6], dtype=_DTYPES[dtype], device="cpu")
    return image if fill(_memory_of(image), entry) else None


class _Operator:
    """It takes the place of one in `torch.ops.image`, whose overloads and attributes it keeps."""

    def __init__(self, name: str, stock: Any) -> None:
        self._stock = stock
        torchvision = sys.modules["torchvision"]
        self._identity = name, getattr(torchvision, "__version__", None), torchvision.__file__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)


class _Decoder(_Operator):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        cache, options = serving(), arguments[1:]
        is_plain = options and not named and all(type(each) in (int, bool) for each in options)
        if not cache or not is_plain or is_torch_watched() or (file := _content_of(arguments[0])) is None:
            return self._stock(*arguments, **named)
        key = key_for((self._identity, options), _core.content_digest(file))
        if (cached := _cached(cache, key)) is not None:
            return cached
        image = self._stock(*arguments)
        if _is_worth_keeping(image):
            pixels = _memory_of(image)
            description = _DTYPES.index(image.dtype), *image.shape, *image.stride()
            cache.keep(
                key,
                pixels.size,
                file.size,
                lambda: pixels if is_sound(file, uses_libpng=True) else None,
                description,
            )
        return image


class _Encoder(_Operator):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        file = self._stock(*arguments, **named)
        if cache := serving():
            cache.note_encoded(file.numel())
        return file


def patches() -> Iterator[Patch]:
    kinds: dict[str, type[_Operator]] = {
        **dict.fromkeys(("decode_image", "decode_jpeg", "decode_png", "decode_webp"), _Decoder),
        **dict.fromkeys(("encode_jpeg", "encode_png"), _Encoder),
    }
    for name, kind in kinds.items():
        try:
            stock = getattr(torch.ops.image, name)
        except (AttributeError, RuntimeError):  # this build lacks it
            continue
        if type(stock).__module__ == "torch._ops":
            yield Patch(torch.ops.image, name, stock, kind(name, stock))
