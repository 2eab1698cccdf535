"""mmtracking on ImageNet VID, as SELSA trains. Start it with torchrun."""

import hashlib
import itertools
import sys

from mmdet.apis import set_random_seed
from mmtrack.datasets import ImagenetVIDDataset, build_dataloader
from torch import distributed

PIPELINE = [
    {"type": "LoadMultiImagesFromFile"},
    {"type": "SeqLoadAnnotations", "with_track": True},
    {"type": "SeqRandomFlip", "share_params": True, "flip_ratio": 0.5},
    {"type": "VideoCollect", "keys": ["img", "gt_bboxes"]},
    {"type": "ConcatVideoReferences"},
    {"type": "SeqDefaultFormatBundle"},
]

distributed.init_process_group("gloo")
set_random_seed(0)
dataset = ImagenetVIDDataset(
    ann_file=f"{sys.argv[1]}/vid.json",
    img_prefix=sys.argv[1],
    classes=["thing"],
    pipeline=PIPELINE,
    ref_img_sampler={"num_ref_imgs": 2, "frame_range": 9, "method": "bilateral_uniform"},
)
digest = hashlib.sha256()
for batch in itertools.islice(build_dataloader(dataset, 1, 2, seed=0), 300):
    digest.update(
        batch["ref_img"].data[0].numpy().tobytes() + batch["ref_gt_bboxes"].data[0][0].numpy().tobytes()
    )
distributed.barrier()
sys.stdout.write(f"samples {digest.hexdigest()}\n")
