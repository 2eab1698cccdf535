"""A subclass of torchvision's CocoDetection with forked workers, as in maskrcnn-benchmark."""

import hashlib
import sys
from typing import Any

import torch
from torch.utils.data import DataLoader
from torchvision.datasets import CocoDetection


class Instances(CocoDetection):  # type: ignore[misc]
    def __getitem__(self, index: int) -> Any:
        image, objects = super().__getitem__(index)
        objects = [found for found in objects if not found["iscrowd"]]
        polygons = [torch.tensor(found["segmentation"][0]) for found in objects]
        return image.size, [found["bbox"] for found in objects], [float(points.sum()) for points in polygons]


torch.manual_seed(0)
dataset = Instances(sys.argv[1], f"{sys.argv[1]}/coco.json")
digest = hashlib.sha256()
loader: Any = DataLoader(
    dataset, 8, shuffle=True, num_workers=4, collate_fn=list, multiprocessing_context="fork"
)
for step, batch in enumerate(loader):
    digest.update(repr(batch).encode())
    if step % 100 == 0:
        print("step", step, flush=True)
print("samples", digest.hexdigest())
