"""mmdetection3d's stock loaders, on the sets of lidar_scenes.py. The tests use it too."""

from pathlib import Path
from typing import Any

import mmdet3d
import numpy as np
from mmengine import Config, MMLogger
from mmengine.registry import DefaultScope
from mmengine.runner import Runner

MIM = Path(mmdet3d.__file__).with_name(".mim")
CONFIGS = {
    "CenterPoint": "centerpoint/centerpoint_pillar02_second_secfpn_8xb4-cyclic-20e_nus-3d.py",
    "CenterPoint, voxels": "centerpoint/centerpoint_voxel01_second_secfpn_8xb4-cyclic-20e_nus-3d.py",
    "PointPillars": "pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class.py",
    "PointPillars, nuScenes": "pointpillars/pointpillars_hv_fpn_sbn-all_8xb4-2x_nus-3d.py",
    "KITTI's base": "_base_/datasets/kitti-3d-3class.py",
}

vars(np).setdefault("long", int)  # mmdetection3d 1.4 still names it


def _rooted(value: Any, root: Path) -> Any:
    if isinstance(value, dict):
        return {key: _rooted(each, root) for key, each in value.items()}
    if isinstance(value, list):
        return [_rooted(each, root) for each in value]
    if isinstance(value, str) and value.startswith("data/"):
        return f"{root}/{value.removeprefix('data/')}"
    return value


def stock_settings(name: str, split: str, root: Path) -> dict[str, Any]:
    """Returns the config's loader for "train" or "val". `root` takes the place of data/."""
    config = Config.fromfile(MIM / "configs" / CONFIGS[name])
    settings: dict[str, Any] = _rooted(config[f"{split}_dataloader"], root)
    return settings


def build_loader(settings: dict[str, Any], seed: int = 0) -> Any:
    MMLogger.get_current_instance().setLevel("ERROR")
    np.random.seed(seed)  # for class balancing, and for the database's first order
    with DefaultScope.overwrite_default_scope("mmdet3d"):
        return Runner.build_dataloader(settings, seed=seed)
