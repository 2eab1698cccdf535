"""onecopy.NuScenes. Its method and argument names are the devkit's own."""

import os
import sys
from typing import Any

from onecopy._datasets.base import Path, original_class
from onecopy._datasets.scenes import LEFT_TO_THE_ORIGINAL, StoredScenes, TablesAlone
from onecopy._formats import scene_tables
from onecopy._store import same_exactly


class _WithoutDevkit(TablesAlone):
    def __init__(
        self,
        version: str = "v1.0-mini",
        dataroot: Path = "/data/sets/nuscenes",
        verbose: bool = True,
        map_resolution: float = 0.1,
        colormap: Any = None,
    ) -> None:
        self.version, self.dataroot, self.verbose = version, dataroot, verbose
        self._load(
            [name for name in scene_tables.LABEL_TABLES if os.path.exists(f"{self.table_root}/{name}.json")]
        )

    @property
    def table_root(self) -> str:
        return os.path.join(self.dataroot, self.version)

    def get_sample_data_path(self, sample_data_token: str) -> Any:
        return os.path.join(self.dataroot, self.get("sample_data", sample_data_token)["filename"])


_Original: Any = original_class(
    "nuscenes.nuscenes", "NuScenes", "nuscenes-devkit", LEFT_TO_THE_ORIGINAL, _WithoutDevkit
)


def _default_colours() -> dict[str, Any]:
    return getattr(sys.modules.get(_Original.__module__), "get_colormap", dict)()


class NuScenes(StoredScenes, _Original):  # type: ignore[misc]
    """The nuScenes devkit's NuScenes, with the same answers from one copy of the tables per machine.

    It is a subclass of the devkit's class where that is installed. Geometry, rendering and evaluation are the
    devkit's own. An edit to a record sticks, in this object alone.

    It reads the lidarseg and panoptic tables where those exist, and differs from the devkit in these ways:

    - All tables but `category`, `attribute`, `visibility`, `sensor`, `log` and `map` are proxies.
    - The fields that the devkit adds to its records are computed at each read, from the unedited tables. A
      `sample` takes about 0.2 ms, and any other record about 5 µs.
    - After an edit, `__make_reverse_index__` runs the devkit's own code, with its time and memory.
    - Repeated tokens get one warning.
    - Without the devkit there is no `colormap`, `explorer`, `map[i]["mask"]` or lidarseg name mapping.

    Args:
        version: The name of the folder of tables in `dataroot`, such as "v1.0-trainval".
        dataroot: The folder that has it, and samples/.
        others: The devkit's further arguments, by position.
        options: The same by name, such as `verbose` and `map_resolution`.

    Raises:
        onecopy.Error: If a table is missing or cannot be read, or a token refers to no record.

    Examples:
        >>> nusc = onecopy.NuScenes("v1.0-mini", "data/nuscenes")
        >>> points = nusc.load_points(nusc.sample[0]["data"]["LIDAR_TOP"])
    """

    __module__ = "onecopy"

    def __init__(
        self, version: str = "v1.0-mini", dataroot: Path = "/data/sets/nuscenes", *others: Any, **options: Any
    ) -> None:
        self._folder = os.path.join(dataroot, version)
        self._store = scene_tables.open_tables(self._folder, scene_tables.NUSCENES_EXTRAS)
        super().__init__(version, dataroot, *others, **options)

    def _default_state(self) -> dict[str, Any]:
        colours = _default_colours()
        if not self._store or not any(map(self._store.root.find, scene_tables.LABEL_TABLES)):
            return {"colormap": colours}
        categories = StoredScenes.__load_table__(self, "category")
        ordered = sorted(categories, key=lambda category: category.get("index", 0))
        return {
            "colormap": {category["name"]: colours.get(category["name"]) for category in ordered},
            "lidarseg_idx2name_mapping": {category.get("index"): category["name"] for category in categories},
            "lidarseg_name2idx_mapping": {category["name"]: category.get("index") for category in categories},
        }

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        defaults = [
            key for key, value in self._default_state().items() if same_exactly(state.get(key), value)
        ]
        return {**{key: value for key, value in state.items() if key not in defaults}, "_defaults": defaults}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        defaults = self._default_state()
        for key in self.__dict__.pop("_defaults"):
            setattr(self, key, defaults[key])
