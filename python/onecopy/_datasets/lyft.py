"""onecopy.LyftDataset. Its method and argument names are those of Lyft's SDK."""

import os
from pathlib import Path
from typing import Any

from onecopy._datasets.base import original_class
from onecopy._datasets.scene_store import LYFT_OPTIONAL, open_tables
from onecopy._datasets.scenes import LEFT_TO_THE_ORIGINAL, StoredScenes, TablesAlone


class _WithoutSdk(TablesAlone):
    def __init__(self, data_path: Any, json_path: Any, verbose: bool, map_resolution: float) -> None:
        self.data_path, self.json_path = Path(data_path).expanduser().absolute(), Path(json_path)
        self._load([])

    def get_sample_data_path(self, sample_data_token: str) -> Any:
        return self.data_path / self.get("sample_data", sample_data_token)["filename"]


_Original: Any = original_class(
    "lyft_dataset_sdk.lyftdataset", "LyftDataset", "lyft-dataset-sdk", LEFT_TO_THE_ORIGINAL, _WithoutSdk
)


class LyftDataset(StoredScenes, _Original):  # type: ignore[misc]
    """Lyft's variant of NuScenes, with the same answers from one copy of the tables per machine."""

    __module__ = "onecopy"

    def __init__(
        self, data_path: Any, json_path: Any, verbose: bool = True, map_resolution: float = 0.1
    ) -> None:
        self._folder = os.fspath(json_path)
        self._store = open_tables(self._folder, LYFT_OPTIONAL)
        super().__init__(data_path, json_path, verbose, map_resolution)
