"""Text files that list each split's images: VOC's ImageSets, and a train.txt in a set's own folder."""

import collections
import os
import re
from collections.abc import Collection, Container, Iterator
from typing import NamedTuple

from onecopy._errors import InputError
from onecopy._formats.folders import extension_of, names_in, subfolder, without_extension
from onecopy._formats.splits import (
    UnknownSplitError,
    is_held_out,
    is_only_a_split_name,
    splits_among,
    usual_split_name,
)
from onecopy._formats.text_files import MAX_LIST_BYTES, first_text, numbered_lines, read_text
from onecopy._images import SUFFIXES

# A list for one class, such as cat_train.txt, says of each image whether it has that class.
_LINE_OF_A_CLASS = re.compile(r"\S+\s+-?[01]")
_LIST_NAME = re.compile(
    r"(autosplit_|list_)?(?P<split>.+?)([-_]?(list|files|ids|names))?\.txt", re.IGNORECASE
)
# These are the labels of an image that happens to be called test.jpg.
_NUMBERS = re.compile(r"[-+\d.eE]+(\s+[-+\d.eE]+){4,}")
_MAX_PARTS = 64  # of a line, in which to look for a name


class ImageSet(NamedTuple):
    """The images of one split: those that its lists name, or else all that they do not."""

    lists: tuple[str, ...]
    rest_of: tuple[str, ...] = ()  # the splits whose lists these are, if this one has all other images

    def stems(self, known: Collection[str]) -> list[str]:
        """Returns the images' paths without extensions, as `known` has them. Unknown ones stay as written."""
        listed = [stem for path in self.lists for stem in _listed_stems(path, known)]
        if not self.rest_of:
            return listed if len(self.lists) == 1 else list(dict.fromkeys(listed))
        if unknown := [stem for stem in listed if stem not in known]:
            raise InputError(
                f"{' or '.join(self.lists)}: it lists {unknown[0]!r:.80}, which is no image of the set, so "
                "the images for training cannot be told. Correct the list, or write a train.txt beside it."
            )
        held_out = set(listed)
        if rest := [stem for stem in known if stem not in held_out]:
            return rest
        raise UnknownSplitError(
            f"{self.lists[0]}: no image is left for training. Ask for the split {self.rest_of[0]!r}.",
            self.rest_of,
        )


def _forms_of(line: str) -> Iterator[str]:
    """A line may have folders, an extension, and more columns. The longest reading comes first."""
    line = line.replace("\\", "/").replace('"', "")
    ends = [gap.start() for gap in re.finditer(r"[\s,;]+", line)][:_MAX_PARTS]
    # After an extension comes another column, which may name a file of the same name elsewhere.
    first_file = [end for end in ends if re.search(r"\.[A-Za-z]{3,4}$", line[:end])][:1]
    for end in (*first_file, len(line), *reversed(ends)):
        parts = line[:end].split("/")
        for start in range(max(0, len(parts) - _MAX_PARTS), len(parts)):
            yield (path := "/".join(parts[start:]))
            yield without_extension(path)


def _listed_stems(path: str, known: Container[str]) -> list[str]:
    lines = [line for _, line in numbered_lines(read_text(path, MAX_LIST_BYTES))]
    if not lines:
        raise InputError(f"{path}: expected the names of images, found none. List one on each line.")
    stems = [
        line if line in known else next((form for form in _forms_of(line) if form in known), line)
        for line in lines
    ]
    if not any(stem in known for stem in stems):
        raise InputError(
            f"{path}: expected the names of the set's images, found none of them. Its first line is "
            f"{lines[0]!r:.80}. Correct the list, or put its files there."
        )
    return stems


def _first_line(path: str) -> str:
    lines = numbered_lines(first_text(path, 1000))
    return lines[0][1] if lines else ""


def _of_voc(root: str, task: str) -> dict[str, ImageSet]:
    folder = subfolder(root, "ImageSets")
    if folder is None:
        return {}
    folder = subfolder(folder, task, "Main") or folder
    sets, of_classes = {}, collections.defaultdict(list)
    for name in names_in(folder):
        path, stem = os.path.join(folder, name), without_extension(name)
        if extension_of(name) != ".txt" or not (line := _first_line(path)):
            continue
        split = stem.rpartition("_")[2]
        if "_" not in stem or not _LINE_OF_A_CLASS.fullmatch(line):
            sets[stem] = ImageSet((path,))
        elif is_only_a_split_name(split):
            of_classes[split].append(path)
    return sets or {split: ImageSet(tuple(paths)) for split, paths in of_classes.items()}


def _named_as_splits(folder: str) -> dict[str, ImageSet]:
    names = names_in(folder)
    images = {without_extension(name) for name in names if extension_of(name) in SUFFIXES}
    sets = {}
    for name in names:
        is_a_label = name[:-4] in images and not name[:-4].isalpha()  # which saves opening every one
        if not is_a_label and (match := _LIST_NAME.fullmatch(name)) and usual_split_name(match["split"]):
            line = _first_line(path := os.path.join(folder, name))
            if line and not _NUMBERS.fullmatch(line):
                sets[match["split"]] = ImageSet((path,))
    # Beside train.txt, test_results.txt lists no split.
    plain = list(filter(is_only_a_split_name, sets))
    splits = splits_among(sets, lambda _: False)
    sets = {split: sets[split] for split in (plain if len(plain) > 1 else splits)}
    if sets and all(map(is_held_out, sets)):  # as fastai keeps its sets
        lists = tuple(path for each in sets.values() for path in each.lists)
        return {"train": ImageSet(lists, rest_of=tuple(sets)), **sets}
    return sets


def _has_validation(splits: Collection[str]) -> bool:
    return "val" in map(usual_split_name, splits)


def image_sets(root: str, task: str, split_folders: Collection[str] = ()) -> dict[str, ImageSet]:
    """Returns each split's list, from ImageSets/`task`, `root`, or its splits/ or annotations/.

    A set that has `split_folders` goes by those, unless only a list says which images are for validation.
    """
    if sets := _of_voc(root, task):
        return sets
    sets = _named_as_splits(root)
    for name in ("splits", "split", "lists", "annotations"):
        if not sets and (folder := subfolder(root, name)):
            sets = _named_as_splits(folder)
    if split_folders and (_has_validation(split_folders) or not _has_validation(sets)):
        return {}
    return sets
