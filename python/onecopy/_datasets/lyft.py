"""onecopy.LyftDataset. Its method and argument names are those of Lyft's SDK."""

import os
import pathlib
from typing import Any

from onecopy._datasets.base import Path, original_class
from onecopy._datasets.scenes import LEFT_TO_THE_ORIGINAL, StoredScenes, TablesAlone
from onecopy._formats import scene_tables


class _WithoutSdk(TablesAlone):
    def __init__(self, data_path: Path, json_path: Path, verbose: bool, map_resolution: float) -> None:
        self.data_path = pathlib.Path(data_path).expanduser().absolute()
        self.json_path = pathlib.Path(json_path)
        self._load([])

    def get_sample_data_path(self, sample_data_token: str) -> Any:
        return self.data_path / self.get("sample_data", sample_data_token)["filename"]


_Original: Any = original_class(
    "lyft_dataset_sdk.lyftdataset", "LyftDataset", "lyft-dataset-sdk", LEFT_TO_THE_ORIGINAL, _WithoutSdk
)


class LyftDataset(StoredScenes, _Original):  # type: ignore[misc]
    """Lyft's variant of NuScenes, with the same answers from one copy of the tables per machine.

    It is a subclass of the SDK's class where that is installed. Geometry and rendering are the SDK's own. An
    edit to a record sticks, in this object alone.

    It differs from the original as `onecopy.NuScenes` does.

    Args:
        data_path: The folder that the sensor files' names are relative to.
        json_path: The folder of tables, which has scene.json.
        verbose: Passed on to the SDK.
        map_resolution: Passed on to the SDK: metres for each pixel of a map.

    Raises:
        onecopy.Error: If a table is missing or cannot be read, or a token refers to no record.
    """

    __module__ = "onecopy"

    def __init__(
        self, data_path: Path, json_path: Path, verbose: bool = True, map_resolution: float = 0.1
    ) -> None:
        self._folder = os.fspath(json_path)
        self._store = scene_tables.open_tables(self._folder, scene_tables.LYFT_OPTIONAL)
        super().__init__(data_path, json_path, verbose, map_resolution)
