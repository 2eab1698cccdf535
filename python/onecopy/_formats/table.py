"""The table of formats, and which of them a path has."""

import dataclasses
import enum
import importlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, cast

from onecopy._cache import StoreFile
from onecopy._errors import Error, InputError, MissingFileError
from onecopy._formats import kitti
from onecopy._formats.contents import OTHER_FORMATS, Contents, Request, absolute
from onecopy._formats.folders import names_in
from onecopy._formats.splits import UnknownSplitError, matching_split
from onecopy._storage import is_url, names_archives, open_storage, shown

_SHOWN_FILES = 3


class Reader(Protocol):
    """What a format's module has."""

    def detects(self, path: str) -> bool:
        """Whether the path looks like this format. It is quick, and never raises."""

    def read(self, request: Request) -> Contents: ...


class Task(enum.Enum):
    """What a format's labels are for. The value is the class of `vision` that takes it."""

    DETECTION = "Detection"
    SEGMENTATION = "Segmentation"
    CLASSIFICATION = "ImageFolder"
    CAMERAS = "Cameras"


class Format(NamedTuple):
    name: str  # of its module
    description: str
    task: Task = Task.DETECTION
    has_split_folders: bool = False  # each split is a whole data set, in a folder of its own
    takes_classes: bool = False  # whether a request's `classes` can replace the data set's
    takes_storage: bool = False  # whether its images may lie in archives or at a URL

    @property
    def reader(self) -> Reader:
        # On first use, so that opening a COCO file imports no other format's libraries.
        return cast(Reader, importlib.import_module(f"{__package__}.{self.name}"))


# The first that detects a path reads it.
FORMATS = (
    Format("coco", "a COCO, LVIS or CocoVID file", takes_storage=True),
    Format("openmmlab", "an OpenMMLab info pickle"),
    Format("nuscenes", "a folder of nuScenes or Lyft tables", Task.CAMERAS, has_split_folders=True),
    Format("kitti", "a KITTI folder", has_split_folders=True),
    Format("voc", "a Pascal VOC folder", takes_classes=True),
    Format("yolo", "a YOLO data.yaml, obj.data or folder", takes_classes=True),
    Format("semantic", "a folder of images and masks", Task.SEGMENTATION, takes_classes=True),
    Format("image_folder", "a folder of images for each class", Task.CLASSIFICATION),
    Format("packed_classes", "an archive or a bucket with a folder for each class", Task.CLASSIFICATION),
)


def format_named(name: str) -> Format:
    return next(each for each in FORMATS if each.name == name)


class UnreadableSplit(NamedTuple):
    """A data set often lists a split that was never downloaded, which should not hide the others."""

    name: str
    error: Error


class RepeatedSplit(NamedTuple):
    """A split that has the very records of an earlier one."""

    name: str
    earlier: str


class Detected(NamedTuple):
    """A data set whose format is known, and that has not been read yet."""

    format: Format
    request: Request

    def read(self) -> Contents:
        request = self.request
        contents = self.format.reader.read(request)
        if contents.store.origin is None:
            options = dataclasses.asdict(dataclasses.replace(request, storage=None))
            for key in ("path", "images", "masks", "classes"):
                if isinstance(options[key], str):
                    options[key] = absolute(options[key])
            contents.store.origin = reopen, (options["path"], self.format.name, options)
        return dataclasses.replace(contents, name=shown(request.path), applies_exif=request.applies_exif)

    def _of_split(self, split: str) -> "Detected":
        return Detected(self.format, dataclasses.replace(self.request, split=split))

    def read_splits(self) -> Iterator[Contents | UnreadableSplit | RepeatedSplit]:
        """The split that was asked for, or else every one, beginning with the one for training."""
        try:
            first = self.read()
        except UnknownSplitError as error:
            if self.request.split is not None:
                raise
            first = self._of_split(error.splits[0]).read()
        yield first
        if self.request.split is not None:
            return
        others = [split for split in first.splits if split != first.split]
        if {"train", "val"} <= set(first.splits) and "trainval" in others:
            others.remove("trainval")  # it only repeats those two
        # File names are relative, so the splits in two folders may have equal stores.
        splits_read = {(first.store.identity, first.image_folder): first.split or ""}
        for split in others:
            try:
                contents = self._of_split(split).read()
            except UnknownSplitError:
                continue  # it has no images
            except Error as error:
                yield UnreadableSplit(split, error)
                continue
            earlier = splits_read.setdefault((contents.store.identity, contents.image_folder), split)
            yield contents if earlier == split else RepeatedSplit(split, earlier)


def reopen(path: str, format_name: str, options: dict[str, Any]) -> StoreFile:
    """Pickles name this, for when the cache no longer has their store."""
    # The pickle knows what its masks' values stand for, so they are not judged again.
    request = Request(**{**options, "path": path, "label_rule": options.get("label_rule") or "as_stored"})
    first = next(Detected(format_named(format_name), request).read_splits())
    assert isinstance(first, Contents)
    return first.store


def _folder_of(split: str, folders: list[str]) -> list[str]:
    """Returns the split's one folder, or none. nuScenes keeps train in v1.0-trainval."""
    found = matching_split(split, folders) or (split == "train" and matching_split("trainval", folders))
    return [found] if found else []


def _in_split_folders(format: Format, request: Request) -> list[Detected]:
    paths = {name: os.path.join(request.path, name) for name in names_in(request.path)}
    splits = {name: path for name, path in paths.items() if format.reader.detects(path)}
    chosen = list(splits)
    if (
        format.name == "kitti"
        and "training" in splits
        and request.split in kitti.listed_splits(splits["training"])
    ):
        return [Detected(format, dataclasses.replace(request, path=splits["training"]))]
    if splits and request.split is not None:
        chosen = _folder_of(request.split, list(splits))
        if not chosen:
            raise InputError(
                f"{request.path}: it has no split {request.split!r}. Choose one of {', '.join(splits)}."
            )
    return [Detected(format, dataclasses.replace(request, path=splits[name], split=None)) for name in chosen]


def _unknown_format(path: str) -> Exception:
    understood = "; ".join(each.description for each in FORMATS)
    message = f"{path}: cannot tell the format. Expected one of these: {understood}. {OTHER_FORMATS}"
    if not os.path.isdir(path):
        return InputError(message)
    folders = [path, *(os.path.join(path, name) for name in names_in(path))]
    files = [os.path.join(f, name) for f in folders for name in names_in(f) if name.lower().endswith(".json")]
    example = f", such as {' or '.join(files[:_SHOWN_FILES])}" if files else ""
    return MissingFileError(
        f"{message} For COCO, LVIS and CocoVID, give the JSON file{example}. For semantic masks "
        "in a folder of their own, use vision.Segmentation or --masks."
    )


def _candidates(request: Request) -> list[Detected]:
    if request.format_name is not None:
        return [Detected(format_named(request.format_name), request)]
    if names_archives(request.path) or is_url(request.path):
        is_file = request.path.startswith("http") or os.path.splitext(shown(request.path))[1] in (
            ".json",
            ".gz",
        )
        name = "coco" if is_file and not names_archives(request.path) else "packed_classes"
        return [Detected(format_named(name), request)]
    for format in FORMATS:
        if format.reader.detects(request.path):
            return [Detected(format, request)]
    for format in FORMATS:
        if format.has_split_folders and (found := _in_split_folders(format, request)):
            return found
    raise _unknown_format(request.path)


def detect_all(request: Request) -> list[Detected]:
    """The data set at the path. Where each split has a folder and none was asked for, every one of them."""
    if request.images is not None and (storage := open_storage(request.images)):
        request = dataclasses.replace(request, images=None, storage=storage)
    if request.images is not None and not os.path.isdir(request.images):
        raise MissingFileError(
            f"{request.images}: expected a folder of images, found no such folder. Give the annotation file "
            "first, and then the folder that its file names are relative to."
        )
    found = _candidates(request)
    format = found[0].format
    if request.storage is not None and names_archives(request.path):
        raise InputError(
            f"{shown(request.path)}: annotations are not read from an archive. Unpack that file."
        )
    if request.storage is not None and not format.takes_storage:
        raise InputError(
            f"{shown(request.path)}: this is {format.description}, whose images must be in a local folder. "
            f"Unpack or download {request.storage.name}."
        )
    if request.classes is not None and not format.takes_classes:
        raise InputError(
            f"{shown(request.path)}: this is {format.description}, with classes of its own. Give none."
        )
    return found


def detect(request: Request) -> Detected:
    """The same, but of several splits the one for training."""
    found = detect_all(request)
    by_folder = {os.path.basename(each.request.path): each for each in found}
    if len(found) == 1:
        return found[0]
    if names := _folder_of("train", list(by_folder)):
        return by_folder[names[0]]
    raise InputError(f"{request.path}: it has several splits. Choose one of {', '.join(by_folder)}.")
