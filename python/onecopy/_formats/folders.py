"""Looks through the folders of a data set. Hidden files, which macOS and Jupyter leave, do not count."""

import contextlib
import itertools
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from onecopy._errors import file_error
from onecopy._os.files import with_slashes

# A look for the kind of a folder reads this many of its entries, and goes into this many folders.
_SAMPLED_ENTRIES, _SAMPLED_FOLDERS = 500, 20


class Entries(NamedTuple):
    folders: list[str]
    files: list[str]


def extension_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def without_extension(name: str) -> str:
    return os.path.splitext(name)[0]


def _entries(folder: str, limit: int | None) -> Entries:
    found = Entries([], [])
    with os.scandir(folder) as entries:
        visible = (entry for entry in entries if not entry.name.startswith("."))
        for entry in itertools.islice(visible, limit):
            # Unlike the entry's own test, this one is false for a link that leads round in a circle.
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            (found.folders if is_folder else found.files).append(entry.name)
    return Entries(sorted(found.folders), sorted(found.files))


def entries_of(folder: str) -> Entries:
    """The sorted names in a folder."""
    try:
        return _entries(folder, None)
    except OSError as error:
        raise file_error(folder, "list it", error, "Check the path and its permissions.") from None


def some_entries_of(folder: str) -> Entries:
    """All names of a small folder, some of a large one, and none of what cannot be listed."""
    with contextlib.suppress(OSError, ValueError):
        return _entries(folder, _SAMPLED_ENTRIES)
    return Entries([], [])


def names_in(folder: str) -> list[str]:
    """Returns all its names, sorted, and none if it cannot be listed."""
    with contextlib.suppress(OSError, ValueError):
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    return []


def some_files_under(folder: str, extensions: Collection[str]) -> Iterator[str]:
    """Paths from a quick look that goes into few folders, the nearest first."""
    pending = [folder]
    for current in itertools.islice(pending, _SAMPLED_FOLDERS):
        folders, names = some_entries_of(current)
        yield from (os.path.join(current, name) for name in names if extension_of(name) in extensions)
        pending.extend(os.path.join(current, name) for name in folders)


def files_under(folder: str, extensions: Collection[str]) -> list[str]:
    """All such files at every depth, relative to `folder`, and sorted."""
    found: list[str] = []
    pending: list[tuple[str, tuple[str, ...]]] = [("", ())]
    while pending:
        prefix, ancestors = pending.pop()
        real = os.path.realpath(os.path.join(folder, prefix))
        if real in ancestors:  # a link back to a folder above it leads to nothing new
            continue
        folders, names = entries_of(os.path.join(folder, prefix))
        found.extend(prefix + name for name in names if extension_of(name) in extensions)
        pending.extend((f"{prefix}{name}/", (*ancestors, real)) for name in folders)
    return sorted(found)


def subfolder(folder: str, *names: str) -> str | None:
    """The path of the first of these that is there, in any case."""
    present = {name.lower(): name for name in some_entries_of(folder).folders}
    for name in names:
        path = os.path.join(folder, present.get(name.lower(), name))
        if os.path.isdir(path):
            return path
    return None


def normal_path(path: str) -> str:
    """Absolute, with slashes and without `..`. Links stay as they are named, unless a `..` follows one."""
    tidy = os.path.abspath(path)
    is_same = ".." not in with_slashes(path).split("/") or os.path.realpath(tidy) == os.path.realpath(path)
    return with_slashes(tidy if is_same else os.path.realpath(path))


def is_within(path: str, folder: str) -> bool:
    """By their names alone, whichever slashes those have."""
    return with_slashes(path).startswith(with_slashes(os.path.join(folder, "")))


def left_out_note(paths: list[str], kind: str, reason: str) -> list[str]:
    """A note for the files that are in no record, if there are any."""
    if not paths:
        return []
    if len(paths) == 1:
        return [f"1 {kind} is left out, for {reason}: {paths[0]}."]
    return [f"{len(paths):,} {kind}s are left out, for {reason}, such as {paths[0]}."]
