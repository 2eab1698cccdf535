"""Decodes images on all cores as the pipeline would, and compares them with what the annotations say."""

import collections
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._diagnose.check.kinds import Tally
from onecopy._errors import Error, FileError, MissingFileError
from onecopy._formats import Contents
from onecopy._images import FORMAT_BY_SUFFIX
from onecopy._os.resources import usable_cores
from onecopy._progress import progress_bar

Size = tuple[int, int]

_FILES_PER_TASK = 16
# As the validator takes them.
_NOT_DECODED, _FAILED = (0, 0), (-1, -1)
_IGNORED_LABEL = 255


class ImageFile(NamedTuple):
    path: str
    size: tuple[Any, Any] | None  # the annotations'
    place: dict[str, Any]
    mask: str | None = None
    storage: _core.Storage | None = None  # if there is one, both paths are names in it

    def shown(self, name: str) -> str:
        return os.fsdecode(self.storage.path_of(os.fsencode(name))) if self.storage else name


class _Verdict(NamedTuple):
    size: Size
    faults: list[tuple[str, str]]  # each a kind and a detail


def _unreadable(path: str, error: Exception) -> tuple[str, str]:
    if isinstance(error, MissingFileError | ValueError):
        return "missing-file", path
    return "damaged-file", f"{path}: {str(error).removeprefix(f'{path}: ')}"


def _mask_faults(
    file: ImageFile, name: str, image_size: Size, contents: Contents
) -> Iterator[tuple[str, str]]:
    path, colors = file.shown(name), contents.mask_labels()
    try:
        labels = _core.decode_label_map(os.fsencode(name), contents.applies_exif, colors, file.storage)
    except Error as error:
        yield _unreadable(path, error)
        return
    if labels.shape[::-1] != image_size:
        yield (
            "wrong-size",
            "{} is {} x {}, but its image is {} x {}".format(path, *labels.shape[::-1], *image_size),
        )
    highest = int(labels.max(initial=0, where=labels != _IGNORED_LABEL))
    # One name is the object's, in a set with the labels 0 and 1.
    if contents.categories and highest >= max(len(contents.categories), 2):
        yield (
            "unknown-label",
            f"{path} has the value {highest}, and there are {len(contents.categories)} classes",
        )


def _judge(file: ImageFile | None, contents: Contents | None) -> _Verdict:
    if file is None:
        return _Verdict(_NOT_DECODED, [])
    path = file.shown(file.path)
    try:
        kind, width, height, orientation, damage = _core.inspect_image(os.fsencode(file.path), file.storage)
    except (Error, ValueError) as error:
        if contents and contents.storage and type(error) is FileError:  # no fault of this image
            raise
        return _Verdict(_FAILED, [_unreadable(path, error)])
    faults = []
    if damage:
        faults.append(("damaged-pixels", f"{path}: {damage}"))
    if FORMAT_BY_SUFFIX.get(os.path.splitext(path)[1].lower(), kind.upper()) != kind.upper():
        faults.append(("misnamed-file", f"{path} is a {kind} file"))
    if orientation != 1:
        faults.append(("exif-rotation", f"{path} has orientation {orientation}"))
    is_turned = orientation >= 5 and contents is not None and contents.applies_exif
    size = (height, width) if is_turned else (width, height)
    if file.size not in (None, size):
        detail = "{} is {} x {}, not {} x {}".format(path, *size, *file.size or ())
        if orientation >= 5 and file.size == size[::-1]:
            detail += f". They agree with --exif {'ignore' if is_turned else 'apply'}"
        faults.append(("wrong-size", detail))
    if file.mask is not None and contents is not None:
        faults += _mask_faults(file, file.mask, size, contents)
    return _Verdict(size, faults)


def _verdicts(
    files: Iterable[ImageFile | None], contents: Contents | None
) -> Iterator[tuple[ImageFile | None, _Verdict]]:
    """In order, with only a few files under way at a time."""

    def judge_all(some: list[ImageFile | None]) -> list[tuple[ImageFile | None, _Verdict]]:
        return [(file, _judge(file, contents)) for file in some]

    under_way: collections.deque[Future[list[tuple[ImageFile | None, _Verdict]]]] = collections.deque()
    remaining, cores = iter(files), usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        while some := list(itertools.islice(remaining, _FILES_PER_TASK)):
            under_way.append(pool.submit(judge_all, some))
            if len(under_way) > 2 * cores:
                yield from under_way.popleft().result()
        for task in under_way:
            yield from task.result()


def check_images(
    files: Iterable[ImageFile | None], count: int, tally: Tally, contents: Contents | None = None
) -> NDArray[np.int32]:
    """Returns each file's width and height. Without `contents`, images are taken as stored."""
    tally.has_seen_images = True
    sizes = np.zeros((count, 2), np.int32)
    with progress_bar("Decoding", count, delay=1) as show, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's
        for row, (file, verdict) in enumerate(_verdicts(files, contents)):
            sizes[row] = verdict.size
            if file is not None:
                for kind, detail in verdict.faults:
                    tally.add(kind, {**file.place, "detail": detail})
            show(row)
    return sizes
