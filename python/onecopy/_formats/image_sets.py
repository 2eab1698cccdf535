"""VOC's ImageSets: a text file for each split, which lists its images without their extensions."""

import os
import re
from collections.abc import Container

from onecopy._errors import InputError
from onecopy._formats.folders import extension_of, some_entries_of, subfolder, without_extension
from onecopy._formats.text_files import MAX_LIST_BYTES, first_text, numbered_lines, read_text

# A list for one class, such as cat_train.txt, says of each image whether it has that class.
_LINE_OF_A_CLASS = re.compile(r"\S+\s+-?[01]")


def image_sets(root: str, task: str) -> dict[str, str]:
    """The path of each split's list in ImageSets/`task`. An empty list is no split."""
    folder = subfolder(root, "ImageSets")
    if folder is None:
        return {}
    folder = subfolder(folder, task) or folder
    lists = {}
    for name in some_entries_of(folder).files:
        path = os.path.join(folder, name)
        lines = numbered_lines(first_text(path, 1000)) if extension_of(name) == ".txt" else []
        if lines and not ("_" in name and _LINE_OF_A_CLASS.fullmatch(lines[0][1])):
            lists[without_extension(name)] = path
    return lists


def listed_stems(path: str, known: Container[str]) -> list[str]:
    """Some lists have extensions or folders, so each line is taken in the form that is `known`."""
    stems = []
    for _, line in numbered_lines(read_text(path, MAX_LIST_BYTES)):
        line = line.replace("\\", "/")
        forms = (line, without_extension(line), without_extension(os.path.basename(line)))
        stems.append(next((form for form in forms if form in known), line))
    if not stems:
        raise InputError(f"{path}: expected the names of images, found none. List one on each line.")
    return stems
