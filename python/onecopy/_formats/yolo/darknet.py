"""Darknet's obj.data, which names a file of classes and a list of images for each split."""

import os
from typing import Any

from onecopy import _core
from onecopy._errors import InputError
from onecopy._formats import class_lists
from onecopy._formats.class_lists import ClassEntry, categories_of, whole_number
from onecopy._formats.text_files import MIB, numbered_lines, read_text
from onecopy._formats.yolo.description import Description
from onecopy._formats.yolo.paths import locate_entry

_SPLITS = ("train", "valid", "val", "validation", "test")


def parse_settings(text: str, path: str) -> dict[str, str]:
    settings = {}
    for number, line in numbered_lines(text):
        if line.startswith(("#", ";")):
            continue
        key, equals, value = line.partition("=")
        if not equals:
            raise InputError(
                f"{path}: line {number}: expected a key, = and a value, found {line!r:.40}. Write it as in "
                "`train = data/train.txt`."
            )
        settings[key.strip().lower()] = value.strip()
    return settings


def _categories(settings: dict[str, str], path: str, roots: list[str]) -> list[dict[str, Any]] | None:
    count = whole_number(settings.get("classes"))
    if "classes" in settings and (count is None or not 0 < count <= _core.MAX_CLASSES):
        raise InputError(
            f"{path}: classes: expected a number from 1 to the limit of {_core.MAX_CLASSES:,}. Write how "
            "many classes there are."
        )
    if not settings.get("names"):
        return categories_of([ClassEntry(count - 1)], path) if count else None
    names_file = locate_entry(settings["names"], roots, f"{path}: names").path
    names = [name for _, name in numbered_lines(read_text(names_file, class_lists.MAX_BYTES))]
    if count not in (None, len(names)):
        raise InputError(
            f"{path}: classes is {count}, but {names_file} has {len(names)} names. Correct one of them."
        )
    return categories_of((ClassEntry(number, name) for number, name in enumerate(names)), names_file)


def read_darknet(path: str) -> Description:
    settings = parse_settings(read_text(path, MIB), path)
    splits = {name: [settings[name]] for name in _SPLITS if settings.get(name)}
    if not splits:
        raise InputError(
            f"{path}: expected train or valid, found neither. Give Darknet's obj.data, with a line such as "
            "`train = data/train.txt`."
        )
    folder = os.path.dirname(path)
    return Description(
        path=path,
        folder=folder,
        roots=[folder],
        splits=splits,
        categories=_categories(settings, path, [folder]),
    )
