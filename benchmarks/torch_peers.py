"""The image jobs as people write them for a DataLoader."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import io
from torchvision.transforms.v2 import functional

from image_jobs import Job, Work, by_opencv, measured, normalised
from onecopy._os.resources import usable_cores


def _by_torchvision(work: Work) -> Any:
    left, top, width, height = work.crop
    decoded = io.decode_image(work.path, io.ImageReadMode.RGB)
    pixels = functional.resized_crop(decoded, top, left, height, width, work.size[::-1])
    return (pixels.flip(-1) if work.flip else pixels).permute(1, 2, 0).numpy()


def _by_pillow(work: Work) -> Any:
    left, top, width, height = work.crop
    image = Image.open(work.path).convert("RGB")
    image = image if (width, height) == image.size else image.crop((left, top, left + width, top + height))
    image = image.resize(work.size, Image.Resampling.BILINEAR)
    return np.array(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if work.flip else image)


LIBRARIES: dict[str, Callable[[Work], Any]] = {
    "OpenCV": by_opencv,
    "torchvision": _by_torchvision,
    "Pillow": _by_pillow,
}


class Photos(torch.utils.data.Dataset[Any]):
    def __init__(self, job: Job, library: str) -> None:
        self.job, self.load = job, LIBRARIES[library]

    def __len__(self) -> int:
        return len(self.job.records)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, Any]:
        work = self.job.work(index)
        if not self.job.is_detection:
            return torch.from_numpy(normalised(self.load(work))), work.boxes
        return torch.from_numpy(self.load(work)), torch.from_numpy(work.boxes)


def pad(samples: list[tuple[torch.Tensor, Any]]) -> tuple[torch.Tensor, list[torch.Tensor]]:
    height, width = (max(pixels.shape[axis] for pixels, _ in samples) for axis in (0, 1))
    images = torch.zeros((len(samples), height, width, 3), dtype=torch.uint8)
    for padded, (pixels, _) in zip(images, samples, strict=True):
        padded[: pixels.shape[0], : pixels.shape[1]] = pixels
    return images, [boxes for _, boxes in samples]


def run_data_loader(library: str, job_arguments: list[Any], output: str) -> dict[str, Any]:
    job = Job(*job_arguments)
    loader = torch.utils.data.DataLoader(
        Photos(job, library),
        batch_sampler=job.batches(),
        collate_fn=pad if job.is_detection else None,
        num_workers=usable_cores(),
        persistent_workers=True,
    )
    return measured(job, lambda: loader, output)
