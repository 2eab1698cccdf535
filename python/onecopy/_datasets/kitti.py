"""onecopy.KITTI."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from onecopy._cache import Source, build_once, cache_folder, key_of
from onecopy._datasets import point_clouds
from onecopy._datasets.base import Path, Record
from onecopy._errors import InputError, MissingFileError, checked_integer
from onecopy._formats import kitti, kitti_text
from onecopy._store import writer_of
from onecopy._store.edits import EditableList, EditedRows


def _chosen_frames(frames: Path | Iterable[int | str], known: set[str], root: str) -> list[str]:
    named: Iterable[tuple[str, Any]]
    if isinstance(frames, str | os.PathLike):
        named = [(line.place, line.text) for line in kitti_text.lines_of(os.fspath(frames))]
        if not named:
            raise InputError(f"{frames}: line 1: expected frames, found an empty file. Write one to a line.")
    else:
        named = ((f"frames[{position}]", frame) for position, frame in enumerate(frames))
    chosen = []
    for place, frame in named:
        name = frame if isinstance(frame, str) else str(checked_integer(place, frame, 0))
        chosen.append(name if name in known else name.zfill(6))
        if chosen[-1] not in known:
            raise InputError(f"{place}: expected a frame of {root}, found {name!r:.40}. Check the split.")
    return chosen


def _records(frames: list[str], files: dict[str, dict[str, str]], folders: dict[str, str]) -> Iterator[Any]:
    def parsed(part: str, frame: str, read: Any) -> Any:
        if part not in files:
            return None
        if frame not in files[part]:
            raise MissingFileError(
                f"{os.path.join(folders[part], frame)}.txt: expected this file, as frame {frame} has others. "
                "Add it (a frame with no objects has an empty label file), or choose `frames`."
            )
        return read(files[part][frame])

    for frame in frames:
        yield {
            "id": frame,
            "image_path": files.get("image_2", {}).get(frame),
            "points_path": files.get("velodyne", {}).get(frame),
            "calibration": parsed("calib", frame, kitti_text.read_calibration),
            "objects": parsed("label_2", frame, kitti_text.read_objects),
        }


class KITTI(Sequence[Record]):
    """The frames of KITTI's object benchmark as records, from one copy per machine.

    A record has these keys. A value is None where the folder has no such files.

    - `id` is the frame's name, such as "000007".
    - `image_path` and `points_path` lead into `image_2` and `velodyne`.
    - `calibration` has float64 arrays by name. `P0` to `P3`, `Tr_velo_to_cam` and `Tr_imu_to_velo` are 3x4,
      and `R0_rect` is 3x3.
    - `objects` has dicts, as in torchvision's `Kitti`: `type`, `truncated`, `occluded`, `alpha`, `bbox`,
      `dimensions` (height, width, length), `location` and `rotation_y`, and `score` in results.

    Args:
        folder: `training` or `testing`, with any of calib, label_2, image_2 and velodyne.
        frames: To choose some: a file such as `ImageSets/val.txt`, or their numbers.
        labels: A folder to read in place of label_2, such as one of results.

    Raises:
        onecopy.Error: If a line is malformed, or a frame lacks its label or calibration file.

    Examples:
        >>> kitti = onecopy.KITTI("kitti/training", frames="kitti/ImageSets/val.txt")
        >>> types = [each["type"] for each in kitti[0]["objects"]]
    """

    __module__ = "onecopy"

    def __init__(
        self, folder: Path, *, frames: Path | Iterable[int | str] | None = None, labels: Path | None = None
    ) -> None:
        root = os.path.join(os.getcwd(), folder)
        folders = kitti.part_folders(root)
        if not folders:
            raise MissingFileError(
                f"{root}: expected a folder with {', '.join(kitti.PARTS)} or some of them. Give "
                "`training` or `testing`."
            )
        if labels is not None:
            folders["label_2"] = os.path.join(os.getcwd(), labels)
        files = {part: kitti.files_by_frame(path, kitti.PARTS[part]) for part, path in folders.items()}
        known = {frame for by_frame in files.values() for frame in by_frame}
        chosen = sorted(known) if frames is None else _chosen_frames(frames, known, root)
        cache = cache_folder()
        sources = [Source.read(folders[part], cache) for part in ("calib", "label_2") if part in folders]
        write = writer_of(_records(chosen, files, folders), is_dict=False)
        self._store = build_once(cache, root, ["kitti", key_of(chosen, files)], sources, write)
        self._records = EditableList(EditedRows(self._store))

    def __len__(self) -> int:
        return len(self._records)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: Any) -> Any:
        return self._records[index]

    def load_points(self, index: int) -> NDArray[np.float32]:
        """A frame's point cloud, one point to a row: x, y, z and reflectance."""
        record = self[index]
        if record["points_path"] is None:
            raise MissingFileError(
                f"frame {record['id']} has no point cloud. Add velodyne/{record['id']}.bin."
            )
        return point_clouds.read_floats(record["points_path"], 4)
