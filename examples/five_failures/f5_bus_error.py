"""detectron2's training loader, as it runs in a container."""

import hashlib
import itertools
import sys

from detectron2.config import get_cfg
from detectron2.data import build_detection_train_loader
from detectron2.data.datasets import register_coco_instances
from detectron2.utils.env import seed_all_rng

register_coco_instances("things", {}, f"{sys.argv[1]}/coco.json", sys.argv[1])
cfg = get_cfg()
cfg.DATASETS.TRAIN, cfg.SOLVER.IMS_PER_BATCH = ("things",), 2
seed_all_rng(0)
digest = hashlib.sha256()
for batch in itertools.islice(build_detection_train_loader(cfg), 100):
    for sample in batch:
        digest.update(
            sample["image"].numpy().tobytes() + sample["instances"].gt_boxes.tensor.numpy().tobytes()
        )
print("samples", digest.hexdigest())
