from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from onecopy._datasets.scenes import StoredScenes
from onecopy._errors import ArgumentTypeError, InputError
from onecopy.vision._records import as_json, kept_store
from onecopy.vision._source import Source

_CHANNELS = ("CAM_FRONT", "CAM_FRONT_RIGHT", "CAM_FRONT_LEFT", "CAM_BACK", "CAM_BACK_LEFT", "CAM_BACK_RIGHT")
_TABLES_READ = ("scene", "sample", "sample_data", "calibrated_sensor", "ego_pose")


def _pose(record: dict[str, Any]) -> dict[str, Any]:
    return {"translation": record["translation"], "rotation": record["rotation"]}


def _camera_record(tables: Any, sample: dict[str, Any], channel: str) -> Any:
    token = sample["data"].get(channel)
    shot = token and tables.get("sample_data", token)
    sensor = shot and tables.get("calibrated_sensor", shot["calibrated_sensor_token"])
    if not sensor or np.shape(sensor.get("camera_intrinsic")) != (3, 3):
        raise InputError(
            f"sample {sample['token']}: expected the camera {channel}, found the sensors "
            f"{sorted(sample['data'])}. Name its cameras in channels=."
        )
    return as_json({
        "id": token, "file_name": shot["filename"], "width": shot.get("width"), "height": shot.get("height"),
        "channel": channel, "sample_token": sample["token"], "timestamp": shot["timestamp"],
        "intrinsics": sensor["camera_intrinsic"], "camera_to_ego": _pose(sensor),
        "ego_to_global": _pose(tables.get("ego_pose", shot["ego_pose_token"])),
    })  # fmt: skip


def _records(tables: Any, channels: list[str], scenes: list[str] | None) -> Iterator[Any]:
    names = {scene["token"]: scene["name"] for scene in tables.scene}
    wanted = set(scenes or ())
    if unknown := wanted - set(names.values()):
        raise InputError(
            f"scenes has {len(unknown)} names that scene.json has not, such as {min(unknown)!r}."
        )
    for sample in tables.sample:
        if scenes is None or names[sample["scene_token"]] in wanted:
            yield from (_camera_record(tables, sample, channel) for channel in channels)


class Cameras(Source):
    """The key frames of a `NuScenes` or `LyftDataset`. A sample is one image from each of `channels`.

    `scenes` are the names of a split's scenes. `dataset[i]` has a record for each camera, with its
    "sample_token", "intrinsics", "camera_to_ego" and "ego_to_global".
    """

    _views: int

    def __init__(
        self, tables: Any, *, channels: Iterable[str] = _CHANNELS, scenes: Iterable[str] | None = None
    ) -> None:
        root = getattr(tables, "dataroot", None) or getattr(tables, "data_path", None)
        if root is None:
            raise ArgumentTypeError(
                f"tables must be a NuScenes or a LyftDataset, not {type(tables).__name__}."
            )
        super().__init__(str(root), root, "ignore", "Open the tables with the folder that has samples/.")
        cameras = [channels] if isinstance(channels, str) else list(channels)
        if not cameras:
            raise InputError("channels is empty. Name one camera or more.")
        chosen = None if scenes is None else sorted([scenes] if isinstance(scenes, str) else scenes)
        key = None
        if (
            isinstance(tables, StoredScenes)
            and tables._store
            and all(map(tables._is_as_loaded, _TABLES_READ))
        ):
            key = [tables._store.identity, cameras, chosen]
        self._views, self._categories = len(cameras), []
        self._store = kept_store("cameras for the image pipeline", key, _records(tables, cameras, chosen))
        self._attach()

    def _attach(self) -> None:
        super()._attach()
        self._native.set_group_size(self._views)

    def _complete(self, fields: dict[str, Any]) -> None:
        rows = fields["indices"]
        intrinsics = [[self._native.record(row)["intrinsics"] for row in sample] for sample in rows.tolist()]
        fields["intrinsics"] = (fields["matrices"] @ np.array(intrinsics)).astype(np.float32)
        fields["indices"] = rows[:, 0] // self._views

    def __len__(self) -> int:
        return self._length // self._views

    def __getitem__(self, index: Any) -> Any:
        first = range(0, self._length, self._views)[index]
        if isinstance(first, range):
            return [self[row // self._views] for row in first]
        return super().__getitem__(slice(first, first + self._views))

    def __repr__(self) -> str:
        return f"<Cameras of {len(self):,} samples of {self._views} images: {self._name}>"
