"""Finds what a set's paths mean on this machine: they were often written on another."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from onecopy._errors import MissingFileError
from onecopy._formats.folders import normal_path
from onecopy._formats.splits import is_only_a_split_name
from onecopy._formats.text_files import MAX_LIST_BYTES, numbered_lines, read_text
from onecopy._os.files import with_slashes

# Roboflow writes the first before its paths, and CVAT the second, though the files are right there.
_CUSTOMARY_PREFIXES = (["."], [".."], ["data"])
_IMAGE_FOLDERS = ("images", "jpegimages")
_MAX_PARTS = 64  # of a path's end, in which to look for what is here


class Located(NamedTuple):
    path: str
    root: str
    is_guess: bool  # it was found only without some of its first folders


def find_entry(entry: str, roots: Sequence[str]) -> Located | None:
    """The last of the roots is the description's own folder."""
    if "\0" in entry:
        return None
    slashed = os.path.expanduser(entry.replace("\\", "/"))
    for spelling in dict.fromkeys([entry, slashed]):
        for root in roots:
            if os.path.exists(path := os.path.join(root, spelling)):
                return Located(normal_path(path), root, is_guess=False)
    parts = [part for part in slashed.split("/") if part]
    # Without its split's name, `valid/images` would be taken for the images of another split.
    named_splits = [position for position, part in enumerate(parts) if is_only_a_split_name(part)]
    last_start = named_splits[-1] if named_splits else len(parts) - 1
    for start in range(max(1, len(parts) - _MAX_PARTS), last_start + 1):
        for root in roots:
            if os.path.exists(path := os.path.join(root, *parts[start:])):
                return Located(normal_path(path), root, is_guess=parts[:start] not in _CUSTOMARY_PREFIXES)
    # Darknet's own paths are relative to where it runs.
    if os.path.exists(slashed) and not is_only_a_split_name(parts[0] if parts else ""):
        return Located(normal_path(slashed), os.getcwd(), is_guess=True)
    return None


def locate_entry(entry: str, roots: Sequence[str], place: str) -> Located:
    if found := find_entry(entry, roots):
        return found
    tried = dict.fromkeys(os.path.normpath(os.path.join(root, entry)) for root in roots)
    raise MissingFileError(
        f"{place}: there is no {' or '.join(tried)}. Correct the path, or put the files there: onecopy "
        "downloads nothing."
    )


def listed_images(list_file: str, roots: Sequence[str]) -> list[str]:
    """The absolute paths in a list. What is missing is among them, so that its record can say so."""
    roots = list(dict.fromkeys([os.path.dirname(list_file), *roots]))
    folders: dict[str, str] = {}
    paths = []
    for _, line in numbered_lines(read_text(list_file, MAX_LIST_BYTES)):
        line = line.strip('"').replace("\\", "/")
        written, name = os.path.split(line)
        if written not in folders:
            if image := find_entry(line, roots):
                folders[written] = os.path.dirname(image.path)
            elif folder := find_entry(written, roots):
                folders[written] = folder.path
            else:
                folders[written] = with_slashes(os.path.normpath(os.path.join(roots[0], written)))
        paths.append(f"{folders[written]}/{name}")
    return paths


def with_folder_renamed(path: str, old_names: Sequence[str], new_names: Sequence[str]) -> str | None:
    """The folder that has one of the new names in place of the last of the old ones, if it is there."""
    parts = with_slashes(path).split("/")
    positions = [position for position, part in enumerate(parts) if part.lower() in old_names]
    if not positions:
        return None
    for name in new_names:
        renamed = "/".join([*parts[: positions[-1]], name, *parts[positions[-1] + 1 :]])
        if os.path.isdir(renamed):
            return renamed
    return None


def label_folder_of(images: str, mirror: tuple[str, str] | None = None) -> str:
    """With `labels` for the last `images` in its path. If there is no such folder, they lie side by side."""
    if mirror:
        return mirror[1] + images.removeprefix(mirror[0])
    names = ("labels", "Labels")
    return (
        with_folder_renamed(images, _IMAGE_FOLDERS, names)
        or with_folder_renamed(os.path.realpath(images), _IMAGE_FOLDERS, names)
        or images
    )
