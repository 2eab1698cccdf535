"""mmdetection 2 on COCO, with spawned workers, as in a process that torch.multiprocessing started."""

import hashlib
import itertools
import multiprocessing
import sys

from mmdet.apis import set_random_seed
from mmdet.datasets import CocoDataset, build_dataloader

PIPELINE = [
    {"type": "LoadImageFromFile"},
    {"type": "LoadAnnotations"},
    {"type": "RandomFlip", "flip_ratio": 0.5},
    {"type": "DefaultFormatBundle"},
    {"type": "Collect", "keys": ["img", "gt_bboxes"], "meta_keys": []},
]

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    set_random_seed(0)
    dataset = CocoDataset(f"{sys.argv[1]}/coco.json", PIPELINE, classes=["thing"], img_prefix=sys.argv[1])
    digest = hashlib.sha256()
    for batch in itertools.islice(build_dataloader(dataset, 2, 4, dist=False, seed=0), 500):
        for tensor in (batch["img"].data[0], *batch["gt_bboxes"].data[0]):
            digest.update(tensor.numpy().tobytes())
    print("samples", digest.hexdigest())
