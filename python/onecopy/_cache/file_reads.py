"""Reports the files and folders that a build uses through Python's own functions."""

import builtins
import contextlib
import functools
import io
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import NamedTuple


class FileUse(NamedTuple):
    path: str  # absolute
    is_listing: bool
    is_writing: bool
    caller: types.FrameType


_FUNCTIONS = [
    (builtins, "open"),
    (io, "open"),
    *((os, name) for name in ("open", "stat", "listdir", "scandir")),
]
_watchers: list[Callable[[FileUse], None]] = []
_originals: list[Callable[..., object]] = []


def _is_for_writing(mode: object) -> bool:
    if isinstance(mode, int):
        return bool(mode & (os.O_WRONLY | os.O_CREAT))
    return isinstance(mode, str) and "r" not in mode


def _watched(function: Callable[..., object], name: str) -> Callable[..., object]:
    @functools.wraps(function)
    def call(*arguments: object, **options: object) -> object:
        path = arguments[0] if arguments else options.get("file", options.get("path", "."))
        if isinstance(path, str | bytes | os.PathLike):
            mode = arguments[1] if len(arguments) > 1 else options.get("flags", options.get("mode"))
            path = os.path.abspath(os.fsdecode(path))
            use = FileUse(path, name in ("listdir", "scandir"), _is_for_writing(mode), sys._getframe(1))
            for watcher in list(_watchers):
                watcher(use)
        return function(*arguments, **options)

    return call


@contextlib.contextmanager
def watching_files(watcher: Callable[[FileUse], None]) -> Iterator[None]:
    """Calls `watcher` before each use, on the thread that makes it."""
    _watchers.append(watcher)
    if not _originals:
        _originals.extend(getattr(*place) for place in _FUNCTIONS)
        for (module, name), function in zip(_FUNCTIONS, _originals, strict=True):
            setattr(module, name, _watched(function, name))
    try:
        yield
    finally:
        _watchers.remove(watcher)
        if not _watchers:
            for place, function in zip(_FUNCTIONS, _originals, strict=True):
                setattr(*place, function)
            _originals.clear()
