"""vision.Cameras."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from onecopy._cache import StoreFile
from onecopy._datasets.scenes import StoredScenes
from onecopy._errors import ArgumentTypeError, InputError
from onecopy._formats import Contents, absolute, records
from onecopy.vision._source import Source, existing_folder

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
    record = {
        "id": token,
        "file_name": shot["filename"],
        "width": shot.get("width"),
        "height": shot.get("height"),
        "channel": channel,
        "sample_token": sample["token"],
        "timestamp": shot["timestamp"],
        "intrinsics": sensor["camera_intrinsic"],
        "camera_to_ego": _pose(sensor),
        "ego_to_global": _pose(tables.get("ego_pose", shot["ego_pose_token"])),
    }
    return records.as_json(record)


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


def _unedited_store(tables: object) -> StoreFile | None:
    if isinstance(tables, StoredScenes) and all(map(tables._is_as_loaded, _TABLES_READ)):
        return tables._store
    return None


class Cameras(Source):
    """The key frames of a `NuScenes` or `LyftDataset`. A sample is one image from each of `channels`.

    `dataset[i]` has a record for each camera, with its "sample_token", "intrinsics", "camera_to_ego" and
    "ego_to_global". Batches have `intrinsics` that follow the transforms. For tables that you have not
    edited, the records are made once on each machine.

    Args:
        tables: A `NuScenes` or `LyftDataset`, ours or the library's own.
        channels: The cameras, in the order of a batch's second axis. The default is nuScenes' six.
        scenes: The names of a split's scenes, such as "scene-0061". The default is all.

    Raises:
        onecopy.Error: If a sample lacks one of the cameras, or a scene is unknown.
    """

    _views: int

    def __init__(
        self, tables: object, *, channels: Iterable[str] = _CHANNELS, scenes: Iterable[str] | None = None
    ) -> None:
        root = getattr(tables, "dataroot", None) or getattr(tables, "data_path", None)
        if root is None:
            raise ArgumentTypeError(
                f"tables must be a NuScenes or a LyftDataset, not {type(tables).__name__}."
            )
        folder = existing_folder(root, "Open the tables with the folder that has samples/.")
        cameras = [channels] if isinstance(channels, str) else list(channels)
        if not cameras:
            raise InputError("channels is empty. Name one camera or more.")
        if isinstance(scenes, str):
            scenes = [scenes]
        chosen = None if scenes is None else sorted(scenes)
        key = None
        if (tables_store := _unedited_store(tables)) is not None:
            key = [tables_store.identity, cameras, chosen]
        self._views = len(cameras)
        store = records.cached_store("cameras for the image pipeline", key, _records(tables, cameras, chosen))
        super().__init__(
            Contents(
                format_name="nuScenes or Lyft",
                store=store,
                image_folder=absolute(folder),
                categories=[],
                name=str(root),
                applies_exif=False,
            )
        )

    def _attach(self) -> None:
        super()._attach()
        self._native.set_group_size(self._views)
        self._rows_per_sample = self._views

    def _complete(self, fields: dict[str, Any]) -> None:
        if "matrices" not in fields:
            raise InputError(
                f"{self._name}: the intrinsics must follow the pixels, and a step of your own does not say "
                "how it moves them. Set sample.matrix in it: np.eye(3) if it moves none. In an "
                "Albumentations Compose, keep only the steps that move no pixel."
            )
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
