"""A training script that knows nothing of onecopy, with one cause of slowness planted in it."""

import argparse
import io
import os
import time
import urllib.request

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms


def compute(seconds):
    """Of this thread's own time, which a busy machine does not change."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(1000))


class Elastic:
    def __init__(self, seconds):
        self.seconds = seconds

    def __call__(self, image):
        compute(self.seconds)
        return image


class Blur(Elastic):
    pass


class Sharpen(Elastic):
    pass


class Remote:
    def __init__(self, url):
        self.url = url

    def __call__(self, path):
        with urllib.request.urlopen(f"{self.url}/{os.path.basename(path)}") as answer:
            return Image.open(io.BytesIO(answer.read())).convert("RGB")


class Volumes(torch.utils.data.Dataset):
    volume = torch.ones(3, 640, 640)

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return self.volume, index


class ByProcess:
    def __call__(self, tensor):
        return tensor + os.getpid() % 997 * 1e-9 + np.random.default_rng().random() * 1e-4


def dataset_of(options):
    if options.cause == "huge-batches":
        return Volumes()
    extra = {
        "slow-transform": [Elastic(0.015)],
        "too-few-workers": [Elastic(0.004), Blur(0.004), Sharpen(0.004)],
    }.get(options.cause, [])
    steps = [transforms.RandomResizedCrop(32), *extra, transforms.ToTensor()]
    steps += [ByProcess()] if options.cause == "unseeded" else []
    reading = {"loader": Remote(options.url)} if options.url else {}
    folder = datasets.ImageFolder(options.folder, transforms.Compose(steps), **reading)
    return torch.utils.data.ConcatDataset([folder] * 500)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("cause")
    parser.add_argument("--url")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    loader = torch.utils.data.DataLoader(dataset_of(options), 8, shuffle=True, num_workers=options.workers)
    print("training <b>starts</b>")
    for _ in loader:
        time.sleep(0.15 if options.cause == "model" else 0.001)
