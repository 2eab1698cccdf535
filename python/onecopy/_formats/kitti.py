"""A split of KITTI's object benchmark: its files, and the 2-D boxes of its left colour camera."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from onecopy._cache import Source, cache_folder
from onecopy._errors import Error, MissingFileError, file_error
from onecopy._formats import kitti_text
from onecopy._formats.contents import Contents, Request, absolute
from onecopy._formats.image_sets import ImageSet, image_sets
from onecopy._formats.records import box_from_corners, cached_store, stored_name
from onecopy._formats.splits import choose_split, usual_split_name

# The folders of a split, and how the names of their files end.
PARTS = {
    "calib": (".txt",),
    "label_2": (".txt",),
    "image_2": (".png", ".jpg", ".jpeg"),
    "velodyne": (".bin",),
}
TYPES = ("Pedestrian", "Cyclist", "Car", "Van", "Truck", "Person_sitting", "Tram", "Misc", "DontCare")


def part_folders(root: str) -> dict[str, str]:
    return {part: path for part in PARTS if os.path.isdir(path := os.path.join(root, part))}


def files_by_frame(folder: str, endings: tuple[str, ...]) -> dict[str, str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise file_error(folder, "list it", error, "Check the path.") from None
    # macOS leaves a "._" file beside each one that it copies.
    chosen = (name for name in names if name.lower().endswith(endings) and not name.startswith("."))
    return {os.path.splitext(name)[0]: os.path.join(folder, name) for name in chosen}


def frame_names(files: dict[str, dict[str, str]]) -> list[str]:
    """Returns the frames that any of the parts has a file for."""
    return sorted(set().union(*files.values()))


def class_names(types: Iterable[object]) -> list[str]:
    """KITTI's own, in mmdetection3d's order, and then any others that a data set in its format has."""
    return [*TYPES, *sorted(set(map(str, types)) - set(TYPES))]


def detects(path: str) -> bool:
    return bool(part_folders(path))


def lists_of(root: str) -> dict[str, ImageSet]:
    """Returns the lists that name this folder's frames. That for test names those of testing/."""
    parent, name = os.path.split(os.path.normpath(absolute(root)))
    lists = image_sets(parent, "Main") if name in ("training", "testing") else {}
    is_for_test = name == "testing"
    return {
        split: each for split, each in lists.items() if (usual_split_name(split) == "test") == is_for_test
    }


def listed_splits(root: str) -> dict[str, ImageSet]:
    """Returns the lists that divide training/."""
    return lists_of(root) if os.path.basename(os.path.normpath(absolute(root))) == "training" else {}


def _instances(path: str) -> Iterator[dict[str, Any]]:
    for line in kitti_text.lines_of(path):
        try:
            found = kitti_text.parse_object(line)
        except Error as error:
            yield {"line": line.number, "fault": str(error).removeprefix(f"{line.place}: ")}
            continue
        yield {
            "bbox": box_from_corners(found["bbox"]),
            "category_id": found["type"],
            "iscrowd": found["type"] == "DontCare",
            "line": line.number,
        }


def _labels(frame: str, folder: str, files: dict[str, str]) -> dict[str, Any]:
    path = files.get(frame, os.path.join(folder, f"{frame}.txt"))
    try:
        return {"source": stored_name(path), "annotations": list(_instances(path))}
    except Error as error:
        return {"source": stored_name(path), "fault": str(error).removeprefix(f"{path}: ")}


def _records(
    folders: dict[str, str], files: dict[str, dict[str, str]], listed: list[str] | None
) -> Iterator[dict[str, Any]]:
    """The first also has the "class_names", since the others have to be read to know them."""
    records = []
    for frame in sorted(set(listed or ()).union(*files.values())):
        image = files.get("image_2", {}).get(frame, f"{frame}.png")
        labels = _labels(frame, folders["label_2"], files["label_2"]) if "label_2" in folders else {}
        records.append({"id": frame, "file_name": stored_name(os.path.basename(image)), **labels})
    instances = [each for record in records for each in record.get("annotations", ()) if "fault" not in each]
    names = class_names(each["category_id"] for each in instances)
    labels = {name: label for label, name in enumerate(names)}
    for each in instances:
        each["category_id"] = labels[each["category_id"]]
    if listed is not None:  # only now, so that a label means the same in every split
        by_frame = {record["id"]: record for record in records}
        records = [by_frame[frame] for frame in listed]
    for row, record in enumerate(records):
        yield record if row else {**record, "class_names": names}


class Listing(NamedTuple):
    """The files of a folder, and which of its frames a split has."""

    split: str | None
    splits: tuple[str, ...]
    folders: dict[str, str]
    files: dict[str, dict[str, str]]  # by part and frame
    listed: list[str] | None  # None is every frame


def list_split(request: Request) -> Listing:
    lists = listed_splits(request.path)
    split = choose_split(request.path, request.split, lists) if lists else None
    if split is None:
        request.refuse_split()
    folders = part_folders(absolute(request.path))
    files = {part: files_by_frame(path, PARTS[part]) for part, path in folders.items()}
    listed = lists[split].stems(dict.fromkeys(frame_names(files))) if split else None
    return Listing(split, tuple(lists), folders, files, listed)


def read(request: Request) -> Contents:
    root = absolute(request.path)
    split, splits, folders, files, listed = list_split(request)
    if request.needs_images and "image_2" not in folders:
        raise MissingFileError(
            f"{request.path}: expected the folder image_2. Extract the left colour images."
        )
    sources = [Source.read(folders["label_2"], cache_folder())] if "label_2" in folders else []
    records = _records(folders, files, listed)
    store = cached_store(f"{root}, for the image pipeline", [files, listed], records, sources)
    names = store.root.value(0)["class_names"] if len(store.root) else TYPES
    return Contents(
        format_name="KITTI",
        store=store,
        image_folder=folders.get("image_2"),
        categories=[{"id": label, "name": name} for label, name in enumerate(names)],
        split=split,
        splits=splits,
    )
