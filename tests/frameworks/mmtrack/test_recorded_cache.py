"""mmdetection 2 gets the pixel cache, with a Pillow that is too old to be recorded."""

import pytest
import torch
from mmdet.datasets.pipelines import Compose

from cached_runs import check_cached_epochs, write_photos


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths, steps):
        self.paths, self.steps = paths, Compose(steps)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.steps({"img_prefix": None, "img_info": {"filename": self.paths[index]}})["img"]


@pytest.mark.parametrize("backend", ["cv2", "pillow"])
def test_either_of_mmcvs_decoders_is_served(backend, tmp_path, cache, monkeypatch):
    monkeypatch.setattr("mmcv.image.io.imread_backend", backend)
    steps = [{"type": "LoadImageFromFile"}, {"type": "Resize", "img_scale": (64, 48), "keep_ratio": False}]
    dataset = Photos(write_photos(tmp_path, 6), steps)
    check_cached_epochs(lambda: torch.utils.data.DataLoader(dataset, 2, num_workers=2), cache, len(dataset))
