"""The pipeline's kernels by themselves. They release the GIL."""

import os
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._errors import ArgumentTypeError, ImageError, InputError, warn
from onecopy.vision._arguments import (
    Size,
    applies_exif,
    checked_resample,
    checked_size,
    is_opencv,
    native_resample,
)


def decode(file: Any, *, exif: str = "apply", bgr: bool = False) -> NDArray[np.uint8]:
    """Decodes an image to uint8 (height, width, 3), with the pipeline's decoders.

    Args:
        file: A path, or the file's bytes. JPEG, PNG and WebP are decoded natively. TIFF, BMP, GIF, AVIF and
            other raster formats go through Pillow.
        exif: "apply" turns the image upright, and "ignore" leaves it as stored.
        bgr: Give the channels in OpenCV's order.

    Raises:
        ImageError: The file cannot be decoded. One that is damaged but loads gives a warning.
    """
    apply_exif = applies_exif(exif)
    is_path = isinstance(file, str | os.PathLike)
    name = os.fsdecode(file) if is_path else "these bytes"
    if "\0" in name:
        raise InputError(f"{file!r:.100} is not a path. Pass a file's content as bytes.")
    try:
        if is_path:
            pixels, damage = _core.decode_file(os.fsencode(file), apply_exif, bool(bgr))
        else:
            pixels, damage = _core.decode_bytes(np.frombuffer(file, np.uint8), apply_exif, bool(bgr))
    except ImageError as error:
        raise ImageError(f"{name}: {error}. Mend the file.") from None
    except TypeError:
        raise ArgumentTypeError(f"file must be a path or bytes, not {type(file).__name__}.") from None
    if damage:
        warn(f"{name}: the image was decoded, but some pixels may be wrong: {damage}.")
    return pixels


def _resized(
    pixels: NDArray[Any], size: tuple[int, int], opencv: bool, resample: _core.Resample
) -> NDArray[np.uint8]:
    """Resizes an array of (height, width, channels), in any layout."""
    _, width, channels = pixels.shape
    row, pixel, channel = pixels.strides
    if channels == 3 and (pixel, channel) == (3, 1) and row >= 3 * width:
        resized = np.empty((*size, 3), np.uint8)
        _core.resize(pixels, resized, opencv, resample)
        return resized
    if channels == 3 and pixel != 1:
        return _resized(pixels.copy(), size, opencv, resample)
    planes = np.empty((channels, *size, 1), np.uint8)
    for index, plane in enumerate(planes):
        source = pixels[:, :, index : index + 1]
        _core.resize(
            source if pixel == 1 and row >= width else np.ascontiguousarray(source), plane, opencv, resample
        )
    resized = planes[..., 0].transpose(1, 2, 0)
    return resized if pixel == 1 else np.ascontiguousarray(resized)


def resize(image: Any, size: Size, *, interpolation: str = "pillow", resample: str = "bilinear") -> Any:
    """Resizes uint8 pixels to (height, width), within one level of Pillow's or OpenCV's.

    A NumPy array is (height, width) or (height, width, channels). A tensor has its channels first, as in
    torchvision. The result is of the same kind. `resample` is "bilinear", "bicubic" or "nearest".
    """
    size, opencv = checked_size("size", size), is_opencv(interpolation)
    how = native_resample(checked_resample(resample))
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(image, torch.Tensor)
    if is_tensor and (image.device.type != "cpu" or image.is_floating_point()):
        raise ArgumentTypeError(f"image must be uint8 on the CPU, not {image.dtype} on {image.device}.")
    pixels = image.numpy() if is_tensor else np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or not pixels.size:
        raise ArgumentTypeError(
            f"image must be one uint8 picture, not {pixels.dtype} of shape {pixels.shape}."
        )
    if not _core.is_within_pixel_limit(size[0] * size[1]):
        raise InputError(f"size={size} is past the limit on pixels, which ONECOPY_MAX_PIXELS can raise.")
    if pixels.ndim == 2:
        resized = _resized(pixels[:, :, None], size, opencv, how)[:, :, 0]
    elif is_tensor:
        resized = _resized(pixels.transpose(1, 2, 0), size, opencv, how).transpose(2, 0, 1)
    elif pixels.shape[0] <= 4 < pixels.shape[2]:
        raise InputError(f"an array of shape {pixels.shape} seems to have its channels first. Put them last.")
    else:
        resized = _resized(pixels, size, opencv, how)
    return torch.from_numpy(resized) if torch and is_tensor else resized
