"""The canonical records of one split."""

import collections
import os
from collections.abc import Container, Iterator, Mapping
from typing import Any

from onecopy._errors import Error
from onecopy._formats.folders import files_under, without_extension
from onecopy._formats.records import box_from_corners, stored_name
from onecopy._formats.voc.annotation import Annotation, FaultyObject, Object, read_annotation
from onecopy._formats.voc.layout import Split
from onecopy._images import SUFFIXES
from onecopy._progress import progress_bar


class _Images:
    def __init__(self, folder: str | None, labelled_stems: Container[str]) -> None:
        self._labelled_stems = labelled_stems
        self._by_stem: dict[str, list[str]] = collections.defaultdict(list)
        self._by_name: dict[str, list[str]] = collections.defaultdict(list)
        for path in files_under(folder, SUFFIXES) if folder else []:
            self._by_stem[without_extension(path)].append(path)
            self._by_name[os.path.basename(path)].append(path)

    def of(self, stem: str, written_name: str) -> str:
        """The XML file's own name counts first, since renaming a file seldom corrects <filename>."""
        if paths := self._by_stem.get(stem):
            return next((path for path in paths if os.path.basename(path) == written_name), paths[0])
        paths = self._by_name.get(written_name, [])
        if len(paths) == 1 and without_extension(paths[0]) not in self._labelled_stems:
            return paths[0]
        return f"{stem}.jpg"  # which is missing, and is reported so


def _instance(found: Object | FaultyObject, labels: Mapping[str, int], class_list: str) -> dict[str, Any]:
    if isinstance(found, FaultyObject):
        return {"fault": found.fault, "line": found.line}
    if found.name not in labels:
        fault = f"the class {found.name[:80]!r} is not in {class_list}. Add it there, or correct the name."
        return {"fault": _storable(fault), "line": found.line}
    return {
        "category_id": labels[found.name],
        "bbox": box_from_corners(found.corners),
        "iscrowd": found.is_difficult,
        "line": found.line,
    }


def _storable(text: str) -> str:
    """A path in it need not be valid text."""
    return text.encode(errors="backslashreplace").decode()


def _annotation_or_fault(path: str) -> Annotation | str:
    try:
        return read_annotation(path)
    except Error as error:
        # A failure that may pass, such as a disk's, must not be kept in a store.
        if isinstance(error, OSError) and os.path.isfile(path) and os.access(path, os.R_OK):
            raise
        return _storable(error.args[0].removeprefix(f"{path}: "))


def records_of(split: Split, labels: Mapping[str, int], class_list: str) -> Iterator[dict[str, Any]]:
    """`class_list` is what to call the source of `labels` in a fault."""
    files = {without_extension(name): name for name in files_under(split.annotations, {".xml"})}
    stems = split.image_set.stems(files) if split.image_set else list(files)
    images = _Images(split.images, files)
    with progress_bar(f"Reading {os.path.basename(split.annotations)}", len(stems), delay=0.5) as show:
        for row, stem in enumerate(stems):
            show(row)
            source = os.path.join(split.annotations, files.get(stem, f"{stem}.xml"))
            found = _annotation_or_fault(source)
            image = images.of(stem, "" if isinstance(found, str) else found.file_name)
            record: dict[str, Any] = {
                "id": row,
                "file_name": stored_name(image),
                "source": stored_name(source),
            }
            if isinstance(found, str):
                yield {**record, "annotations": [], "fault": found}
                continue
            if found.size:
                record["width"], record["height"] = found.size
            yield {**record, "annotations": [_instance(each, labels, class_list) for each in found.objects]}


def class_names_in(paths: list[str]) -> tuple[set[str], bool]:
    """The names that these XML files use, and whether any file says that it is the VOC challenge's."""
    names: set[str] = set()
    is_of_the_challenge = False
    with progress_bar("Finding the classes", len(paths), delay=0.5) as show:
        for done, path in enumerate(paths):
            show(done)
            if isinstance(found := _annotation_or_fault(path), Annotation):
                names.update(each.name for each in found.objects if isinstance(each, Object))
                is_of_the_challenge |= found.is_of_the_challenge
    return names, is_of_the_challenge
