"""The frames of mmdetection3d's info files and object databases, and where their point files are."""

import collections
import functools
import itertools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from onecopy._cache import Source, StoreFile, cache_folder
from onecopy._formats import openmmlab
from onecopy._formats.contents import Request, absolute
from onecopy._formats.lidar import pickled_samples
from onecopy._formats.lidar.frames import Box, Frame, Lidar
from onecopy._formats.records import cached_store

_KEY_FRAMES, _SWEEPS = "samples/LIDAR_TOP", "sweeps/LIDAR_TOP"
_MEASURED_OBJECTS = 100


class _Layout(NamedTuple):
    """mmdetection3d leaves the folder of the point files to the config."""

    root: str
    folder: str | None  # None takes each path as it is written

    def path_of(self, name: str) -> str:
        if self.folder is None:
            return os.path.join(self.root, name)
        return os.path.join(self.root, self.folder, os.path.basename(name.replace("\\", "/")))

    def path_of_sweep(self, name: str) -> str:
        is_apart = self.folder == _KEY_FRAMES and "samples" not in name
        return (self._replace(folder=_SWEEPS) if is_apart else self).path_of(name)


def _layout(request: Request, names: list[str]) -> _Layout:
    """Returns the first of the stock configs' layouts that has any of these files."""
    path = absolute(request.path)
    kitti, lyft = ("testing", "v1.01-test") if openmmlab.is_for_testing(path) else ("training", "v1.01-train")
    folders = [
        _KEY_FRAMES,
        f"{kitti}/velodyne_reduced",
        f"{kitti}/velodyne",
        f"{lyft}/lidar",
        "lidar",
        "points",
    ]
    roots = [absolute(root) for root in (request.images, os.path.dirname(path)) if root is not None]
    layouts = []
    for root in roots:
        layouts += [_Layout(root, each) for each in folders if os.path.isdir(os.path.join(root, each))]
        layouts.append(_Layout(root, None))
    layouts.append(_Layout(os.getcwd(), None))  # older files have paths from where their converter ran
    return next((each for each in layouts if any(map(os.path.isfile, map(each.path_of, names)))), layouts[0])


def _records(path: str) -> Iterator[dict[str, Any]]:
    content = openmmlab.load(path)
    with openmmlab.naming_faults(path):
        if pickled_samples.is_object_database(content):
            yield from pickled_samples.object_records(content)
        else:
            yield from pickled_samples.frame_records(content, openmmlab.samples_of(content))


def _boxes(store: StoreFile, row: int) -> list[Box]:
    return [Box(*values) for values in store.root.value(row)["boxes"]]


def _measured_columns(frames: list[Frame], counts: list[int]) -> int:
    """A database says how many points each file has, but not how many numbers a point has."""
    sizes = (
        divmod(os.path.getsize(frame.path), 4 * count)
        for frame, count in zip(frames, counts, strict=True)
        if count > 0 and os.path.isfile(frame.path)
    )
    votes = collections.Counter(
        columns for columns, rest in itertools.islice(sizes, _MEASURED_OBJECTS) if columns >= 3 and not rest
    )
    return votes.most_common(1)[0][0] if votes else frames[0].columns


def read(request: Request) -> Lidar:
    openmmlab.refuse_unless_allowed(request)
    path = absolute(request.path)
    source = Source.read(path, cache_folder())
    store = cached_store(f"{path}, for its lidar frames", [], _records(request.path), [source])
    # The boxes stay in the store until a frame is drawn.
    records: list[dict[str, Any]] = [
        {**store.root.value(row), "boxes": None} for row in range(len(store.root))
    ]
    if not records:
        return Lidar([], has_images=True)
    is_database = "count" in records[0]
    layout = _layout(request, [record["path"] for record in records])
    frames = [
        Frame(
            id=record["id"],
            path=layout.path_of(record["path"]),
            columns=record["columns"],
            boxes=functools.partial(_boxes, store, row),
            token=record.get("token"),
            sweeps=list(map(layout.path_of_sweep, record["sweeps"])),
        )
        for row, record in enumerate(records)
    ]
    if is_database:
        columns = _measured_columns(frames, [record["count"] for record in records])
        frames = [frame._replace(columns=columns) for frame in frames]
    return Lidar(frames, any(record.get("has_images") for record in records), is_database)
