"""Serves `cv2.imread` and `cv2.imdecode`, under whatever names the program's modules have for them."""

import contextlib
import functools
import os
import pathlib
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._cache import key_of
from onecopy._fast.recording.cache.entries import LEAST_PIXELS, Entries, fill, key_for, serving
from onecopy._fast.recording.cache.soundness import SIGNATURE_BYTES, has_known_format, is_sound
from onecopy._fast.recording.patches import Patch

Function = Callable[..., Any]

_DTYPES = (np.dtype(np.uint8), np.dtype(np.uint16))
# A program may have replaced `cv2.imread`, so OpenCV's own functions are known by their documentation.
_SIGNATURES = {
    "imread": "imread(filename[, flags])",
    "imdecode": "imdecode(buf, flags",
    "imencode": "imencode(ext, img",
    "imwrite": "imwrite(filename, img",
}


def _cached(cache: Entries, key: bytes, version: int = 0) -> Any:
    if (entry := cache.find(key, version)) is None:
        return None
    dtype, dimensions, *shape = entry.description
    image = np.empty(shape[:dimensions], _DTYPES[dtype])
    return image if fill(image, entry) else None


def _keep(
    cache: Entries, key: bytes, image: Any, file_size: int, is_fit: Callable[[], bool], version: int = 0
) -> None:
    if type(image) is not np.ndarray or image.ndim not in (2, 3) or image.dtype not in _DTYPES:
        return
    if image.shape[0] * image.shape[1] >= LEAST_PIXELS and image.flags.c_contiguous:
        description = _DTYPES.index(image.dtype), image.ndim, *image.shape
        cache.keep(key, image.nbytes, file_size, lambda: image if is_fit() else None, description, version)


def _source_and_flags(name: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Any]:
    """The source is None for a call with more, such as an array to write into."""
    if named:
        given = dict(zip((name, "flags"), arguments, strict=False)) | named
        if len(given) != len(arguments) + len(named) or not given.keys() <= {name, "flags"}:
            return None, ()
        arguments = given.pop(name, None), *given.values()
    is_plain = len(arguments) == 1 or (len(arguments) == 2 and type(arguments[1]) is int)
    return (arguments[0], arguments[1:]) if is_plain else (None, ())


def _path_of(name: object) -> bytes | None:
    """Returns the absolute path of the file that OpenCV will open, which it names in UTF-8."""
    if type(name) is str or isinstance(name, pathlib.Path):
        with contextlib.suppress(OSError, ValueError):
            text = os.fspath(name)
            path = text.encode()
            return path if os.path.isabs(text) else os.path.join(os.getcwdb(), path)
    return None


def _is_still_sound(path: bytes, version: int) -> bool:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        if has_known_format(file.read(SIGNATURE_BYTES)):
            file.seek(0)
            return is_sound(file.read(), uses_libpng=True) and _core.file_version(path) == version
    return False


def _imread(stock: Function, release: str) -> Function:
    def imread(*arguments: Any, **named: Any) -> Any:
        """A file is known by its inode, size and times, so a hit does not read it."""
        name, flags = _source_and_flags("filename", arguments, named)
        if (
            not (cache := serving())
            or not (path := _path_of(name))
            or not (version := _core.file_version(path))
        ):
            return stock(*arguments, **named)
        key = key_for(("imread", release, flags, type(name) is str), path)  # older releases refuse a Path
        if (image := _cached(cache, key, version)) is None:
            image = stock(*arguments, **named)
            with contextlib.suppress(OSError):
                _keep(
                    cache, key, image, os.path.getsize(path), lambda: _is_still_sound(path, version), version
                )
        return image

    return imread


def _is_file(array: Any) -> bool:
    return (
        type(array) in (np.ndarray, np.memmap)
        and array.dtype == np.uint8
        and array.flags.c_contiguous
        and array.shape in ((array.size,), (array.size, 1))
        and has_known_format(array[:SIGNATURE_BYTES].tobytes())
    )


def _imdecode(stock: Function, release: str) -> Function:
    def imdecode(*arguments: Any, **named: Any) -> Any:
        file, flags = _source_and_flags("buf", arguments, named)
        if not (cache := serving()) or not _is_file(file):
            return stock(*arguments, **named)
        key = key_for(("imdecode", release, flags), _core.content_digest(file))
        if (image := _cached(cache, key)) is None:
            image = stock(*arguments, **named)
            _keep(cache, key, image, file.size, lambda: is_sound(file, uses_libpng=True))
        return image

    return imdecode


def _imencode(stock: Function, release: str) -> Function:
    def imencode(*arguments: Any, **named: Any) -> Any:
        is_encoded, file = result = stock(*arguments, **named)
        if is_encoded and (cache := serving()):
            cache.note_encoded(np.size(file))
        return result

    return imencode


def _imwrite(stock: Function, release: str) -> Function:
    def imwrite(*arguments: Any, **named: Any) -> Any:
        result = stock(*arguments, **named)
        if (cache := serving()) and (path := _path_of(arguments[0] if arguments else named.get("filename"))):
            with contextlib.suppress(OSError, ValueError):
                cache.note_encoded(os.path.getsize(path))
        return result

    return imwrite


def _namespaces() -> Iterable[dict[str, Any]]:
    """Returns the globals of every module. `vars` would load a lazy one."""
    modules = [each for each in list(sys.modules.values()) if issubclass(type(each), types.ModuleType)]
    found = [object.__getattribute__(each, "__dict__") for each in modules]
    # In a spawned worker, the script's module has only a copy of the globals that its functions use.
    for value in list(getattr(sys.modules.get("__main__"), "__dict__", {}).values()):
        members = vars(value).values() if issubclass(type(value), type) else [value]
        found += [each.__globals__ for each in members if type(each) is types.FunctionType]
    return {id(each): each for each in found}.values()


def _aliases() -> Iterator[tuple[dict[str, Any], str, Function]]:
    """Yields each global that is one of OpenCV's four functions."""
    for names in _namespaces():
        for name, value in names.copy().items():
            start = type(value) is types.BuiltinFunctionType and _SIGNATURES.get(value.__name__)
            if start and (value.__doc__ or "").startswith(start):
                yield names, name, value


def patches() -> Iterator[Patch]:
    cv2 = sys.modules["cv2"]
    if not hasattr(cv2, "getBuildInformation"):  # a stub, or half imported
        return
    limits = {name: value for name, value in os.environ.items() if name.startswith("OPENCV_IO")}
    release = key_of(cv2.getBuildInformation(), getattr(cv2, "__file__", None), limits)
    makers = {"imread": _imread, "imdecode": _imdecode, "imencode": _imencode, "imwrite": _imwrite}

    @functools.cache
    def ours(stock: Function) -> Function:
        return functools.wraps(stock)(makers[stock.__name__](stock, release))

    for names, name, stock in _aliases():
        yield Patch(names, name, stock, ours(stock))
