"""mmdetection3d 1.0 on nuScenes, with spawned workers. With --fork it runs."""

import hashlib
import itertools
import multiprocessing
import sys

from mmdet.apis import set_random_seed
from mmdet3d.datasets import NuScenesDataset, build_dataloader

PIPELINE = [
    {"type": "LoadPointsFromFile", "coord_type": "LIDAR", "load_dim": 5, "use_dim": 5},
    {"type": "LoadAnnotations3D"},
    {"type": "GlobalRotScaleTrans"},
    {"type": "DefaultFormatBundle3D", "class_names": ["car"]},
    {"type": "Collect3D", "keys": ["points", "gt_bboxes_3d", "gt_labels_3d"], "meta_keys": []},
]

if __name__ == "__main__":
    multiprocessing.set_start_method("fork" if "--fork" in sys.argv else "spawn")
    set_random_seed(0)
    dataset = NuScenesDataset(f"{sys.argv[1]}/infos.pkl", PIPELINE, sys.argv[1], classes=["car"])
    digest = hashlib.sha256()
    for batch in itertools.islice(build_dataloader(dataset, 1, 2, dist=False, seed=0), 500):
        for tensor in (batch["points"].data[0][0], batch["gt_bboxes_3d"].data[0][0].tensor):
            digest.update(tensor.numpy().tobytes())
    print("samples", digest.hexdigest())
