"""A nuScenes dataset that keeps the devkit's evaluation settings, as mmdetection3d 0.17 to 1.0 does."""

import hashlib
import sys

import numpy as np
import torch
from nuscenes.eval.detection.config import config_factory
from torch.utils.data import DataLoader, Dataset


class Sweeps(Dataset[torch.Tensor]):
    def __init__(self) -> None:
        self.data_infos = [{"token": f"{i:032x}", "gt_boxes": np.full((9, 7), i / 7)} for i in range(2000)]
        self.eval_detection_configs = config_factory("detection_cvpr_2019")

    def __len__(self) -> int:
        return len(self.data_infos)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(self.data_infos[index]["gt_boxes"]) + torch.rand(7)


if __name__ == "__main__":
    torch.manual_seed(0)
    method = "fork" if "--fork" in sys.argv else "spawn"
    digest = hashlib.sha256()
    for batch in DataLoader(Sweeps(), 4, shuffle=True, num_workers=2, multiprocessing_context=method):
        digest.update(batch.numpy().tobytes())
    print("samples", digest.hexdigest())
