"""A program with a dataset of its own, which prints a digest of each loader's batches.

Usage: recorded_job.py FOLDER WAY...
"""

import hashlib
import os
import random
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
from torchvision import transforms
from torchvision.datasets import ImageFolder

STEPS = transforms.Compose(
    [transforms.RandomResizedCrop(56), transforms.ToTensor(), transforms.Normalize([0.4] * 3, [0.2] * 3)]
)


class Photos(Dataset):
    """Each sample says whether its image had real pixels, which no digest includes."""

    def __init__(self, folder, dies_at=None):
        self.files, self.dies_at = sorted(Path(folder).rglob("*.jpg")), dies_at

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        mark = self.files[0].with_name("died")
        if index == self.dies_at and not mark.exists():
            mark.touch()
            os._exit(9)
        image = Image.open(self.files[index]).convert("RGB").rotate(random.uniform(-20, 20), Image.BILINEAR)
        is_recorded = type(image._im).__name__ != "ImagingCore"
        if index % 4 == 0:
            ImageDraw.Draw(image).line([0, 0, 30, np.random.randint(50)], "red")
        return STEPS(image), is_recorded


class Stream(IterableDataset):
    def __init__(self, folder):
        self.photos = Photos(folder)

    def __iter__(self):
        info = get_worker_info()
        return map(self.photos.__getitem__, range(info.id, len(self.photos), info.num_workers))


def loader_for(way, folder):
    if way == "stream":
        return DataLoader(Stream(folder), 2, num_workers=2)
    if way == "folder":
        return DataLoader(ImageFolder(folder, STEPS), 2, shuffle=True)
    if way == "ours":
        import onecopy

        return onecopy.DataLoader(Photos(folder), 2, shuffle=True, num_workers=1)
    options = {
        "no workers": {},
        "workers": {"num_workers": 2},
        "spawn": {"num_workers": 1, "multiprocessing_context": "spawn"},
        "death": {"num_workers": 2},
    }[way]
    dies_at = 3 if way == "death" and os.environ.get("ONECOPY_FAST") else None
    return DataLoader(Photos(folder, dies_at), 2, shuffle=True, **options)


if __name__ == "__main__":
    for way in sys.argv[2:]:
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        batches = list(loader_for(way, sys.argv[1]))
        digest = hashlib.sha256(b"".join(images.numpy().tobytes() for images, _ in batches)).hexdigest()
        print(way, len(batches), digest, "recorded" if all(flags.all() for _, flags in batches) else "real")
