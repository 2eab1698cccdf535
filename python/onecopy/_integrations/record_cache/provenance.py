"""Tells whether a framework's result follows from its source, its arguments and its annotations alone."""

import contextlib
import functools
import os
import pickle
import sys
import threading
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import psutil

import onecopy
from onecopy._cache import FileUse, key_of, watching_files
from onecopy._loader import rng
from onecopy._reachable_code import installed_folders

_OUR_FOLDER = os.path.dirname(onecopy.__file__) + os.sep
# These open files on a framework's behalf.
_STORAGE_PACKAGES = ("_cache", "_store", "_formats", "_datasets", "_run", "_os")
_NOT_THE_FRAMEWORK = ("<frozen importlib", *(_OUR_FOLDER + name for name in _STORAGE_PACKAGES))


def _folder_of(package: str) -> str:
    return os.path.dirname(sys.modules[package].__file__ or "") + os.sep


def _files_in(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in os.scandir(folder):
        if entry.name.endswith((".py", ".so")):
            yield entry
        elif entry.name not in ("__pycache__", "configs") and entry.name[0] != "." and entry.is_dir():
            yield from _files_in(entry.path)


@functools.cache
def source_key(package: str) -> str | None:
    """Returns None if a file has changed since this process began, which may then run the older code."""
    statuses = {entry.path: entry.stat() for entry in _files_in(_folder_of(package))}
    last_change_ns = max(status.st_ctime_ns for status in statuses.values())
    if last_change_ns >= (psutil.Process().create_time() - 1) * 1e9:
        return None
    stamps = [(path, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for path, each in statuses.items()]
    return key_of(sorted(stamps))


def _file_of(definition: Any) -> str | None:
    """Returns where a function or class was written, and None for any other value."""
    if isinstance(definition, property):
        definition = definition.fget
    if isinstance(definition, classmethod | staticmethod):
        definition = definition.__func__
    if type(definition) is types.FunctionType:
        return definition.__code__.co_filename
    if isinstance(definition, type):
        built_in = _OUR_FOLDER if definition.__module__ != "__main__" else ""
        return getattr(sys.modules.get(definition.__module__), "__file__", None) or built_in
    if isinstance(definition, functools.partial | functools.partialmethod | types.MethodType):
        return ""  # which is in no trusted folder
    return None


def trusted_folders(packages: Iterable[str], *, or_installed: bool = False) -> tuple[str, ...]:
    """Returns the folders of these packages and of onecopy, and perhaps of everything that is installed."""
    return _OUR_FOLDER, *map(_folder_of, packages), *(installed_folders() if or_installed else ())


def has_only_code_of(namespace: Mapping[str, Any], packages: Iterable[str]) -> bool:
    """Returns whether nobody else has put a function or class into this namespace."""
    folders = trusted_folders(packages)
    return all(file is None or file.startswith(folders) for file in map(_file_of, list(namespace.values())))


def plain_key(value: Any) -> Any:
    """Returns a JSON form of arguments, in which unlike values differ.

    Raises TypeError for an unknown kind.
    """
    kind = type(value).__qualname__
    if value is None or isinstance(value, str | bytes | int | float | range | os.PathLike):
        return [kind, repr(value)]
    if isinstance(value, type):
        return [value.__module__, value.__qualname__]
    if isinstance(value, Mapping):
        return [kind, *(plain_key(item) for item in value.items())]
    if isinstance(value, list | tuple):
        return [kind, *map(plain_key, value)]
    if isinstance(value, set | frozenset):
        return [kind, *sorted(map(plain_key, value), key=repr)]
    if kind == "ndarray" and value.dtype != object:
        return [value.dtype.str, value.shape, value.tobytes().hex()]
    raise TypeError(kind)


def _is_the_frameworks_own_call(frame: types.FrameType | None, outermost: types.FrameType) -> bool:
    """Returns False for what our own stores and notices, and Python's imports, do on its behalf."""
    while frame and frame is not outermost:
        file = frame.f_code.co_filename
        if file.startswith(_NOT_THE_FRAMEWORK):
            return False
        if frame.f_code.co_name in ("emit", "getline"):  # messages, and the source lines in them
            return False
        frame = frame.f_back
    return True


@contextlib.contextmanager
def other_inputs(declared: Iterable[str]) -> Iterator[list[str]]:
    """Afterwards the list has what else this thread depended on: other files, or random numbers."""
    found: list[str] = []
    known = set(map(os.path.abspath, declared))
    thread, outermost = threading.get_ident(), sys._getframe(2)

    def note(use: FileUse) -> None:
        is_new = not found and threading.get_ident() == thread and use.path not in known
        if is_new and _is_the_frameworks_own_call(use.caller, outermost):
            found.append(f"it also reads {use.path}")

    def random_state() -> bytes:
        return pickle.dumps(rng.to_plain(rng.capture()))

    before = random_state()
    with watching_files(note):
        yield found
    if random_state() != before:
        found.append("it draws random numbers")
