"""Loaders that no table takes get the pixel cache beneath their libraries, and keep their batches."""

import io
import tarfile

import albumentations
import cv2
import numpy as np
import pytest
import torch
import webdataset
from PIL import Image
from ultralytics.utils.patches import imread as ultralytics_imread

import datasets
from cached_runs import check_cached_epochs, write_photos

COUNT = 6


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), COUNT)


class Augmented(torch.utils.data.Dataset):
    def __init__(self, paths, read):
        self.paths, self.read = paths, read
        self.steps = albumentations.Compose(
            [albumentations.ImageCompression(quality_range=(20, 80), p=1), albumentations.RandomCrop(64, 64)],
            seed=0,
        )

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.steps(image=self.read(self.paths[index]))["image"]


@pytest.mark.parametrize("read", [lambda path: cv2.imread(path), ultralytics_imread])
def test_albumentations_caches_the_files_and_not_its_recompressions(paths, read, cache):
    check_cached_epochs(lambda: torch.utils.data.DataLoader(Augmented(paths, read), 2), cache, COUNT)


def small(image):
    return np.array(image.convert("RGB").resize((40, 30), Image.BILINEAR))


def test_hugging_faces_datasets(paths, cache):
    rows = [{"path": None, "bytes": np.fromfile(path, np.uint8).tobytes()} for path in paths]
    dataset = datasets.Dataset.from_dict({"image": rows}).cast_column("image", datasets.Image())
    dataset.set_transform(lambda batch: {"pixels": list(map(small, batch["image"]))})
    check_cached_epochs(lambda: torch.utils.data.DataLoader(dataset, 2, num_workers=2), cache, COUNT)


def test_webdataset(paths, cache, tmp_path):
    with tarfile.open(shard := tmp_path / "shard.tar", "w") as archive:
        for number, path in enumerate(paths):
            content = np.fromfile(path, np.uint8).tobytes()
            member = tarfile.TarInfo(f"{number}.{path.rpartition('.')[2]}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    stream = webdataset.WebDataset(str(shard), shardshuffle=False).decode("pil")
    stream = stream.to_tuple("jpg;png;webp").map_tuple(small)
    check_cached_epochs(lambda: torch.utils.data.DataLoader(stream, 2, num_workers=1), cache, COUNT)
