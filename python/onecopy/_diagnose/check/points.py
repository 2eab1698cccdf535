"""Checks that point files are there, and that their sizes fit whole points."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from onecopy._diagnose.check.kinds import Tally
from onecopy._formats.lidar import Lidar


class PointFile(NamedTuple):
    path: str
    columns: int | None  # None for a radar's file, which has a header
    place: dict[str, Any]
    may_be_empty: bool = False


def _fault(file: PointFile) -> tuple[str, str] | None:
    """Returns its kind, and what follows the path in a message."""
    if not os.path.isfile(file.path):
        return "missing-file", ""
    size = os.path.getsize(file.path)
    if file.columns and (rest := size % (4 * file.columns)):
        return (
            "damaged-file",
            f"is not whole points of {file.columns} floats: {rest} of {size:,} bytes are over",
        )
    return None if size or file.may_be_empty else ("empty-point-file", "")


def check_point_files(files: Sequence[PointFile], tally: Tally, *, is_optional: bool) -> None:
    """Where all are missing and another sensor can be trained on, there is only one warning."""
    if files and is_optional and not any(os.path.isfile(file.path) for file in files):
        tally.add("no-point-files", {"place": files[0].path, "detail": f"the first of {len(files):,}"})
        return
    for file in files:
        if fault := _fault(file):
            kind, problem = fault
            subject = file.path if file.place["place"] != file.path else "it" if problem else ""
            detail = f"{subject} {problem}".strip()
            tally.add(kind, {**file.place, "detail": detail} if detail else file.place)


def _files_of(lidar: Lidar) -> Iterator[PointFile]:
    for frame in lidar.frames:
        yield PointFile(
            frame.path, frame.columns, {"place": frame.path, "id": frame.id}, lidar.is_object_database
        )
    for frame in lidar.frames:
        for path in frame.sweeps:
            yield PointFile(path, frame.columns, {"place": path, "id": frame.id})


def check_frames(lidar: Lidar, tally: Tally) -> int:
    """Returns the number of files. One that several frames list is named once, with the first one's id."""
    files: dict[str, PointFile] = {}
    for file in _files_of(lidar):
        files.setdefault(file.path, file)
    check_point_files(list(files.values()), tally, is_optional=lidar.has_images)
    return len(files)
