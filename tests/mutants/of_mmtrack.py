"""SELSA's stock loaders, at a small size."""

import functools
from pathlib import Path

import mmtrack
from mmcv import Config
from mmtrack.datasets import build_dataloader, build_dataset

from mutants.campaign import Subject
from sample_videos import write_moving_boxes

CONFIG = Path(mmtrack.__file__).with_name(".mim") / "configs/_base_/datasets/imagenet_vid_fgfa_style.py"


def _loader(options):
    return build_dataloader(build_dataset(options), 1, 1, dist=False, shuffle=False, seed=0)


def subjects(folder):
    own = {"ann_file": str(write_moving_boxes(folder)), "img_prefix": str(folder), "classes": ("a", "b")}
    data, found = Config.fromfile(CONFIG).data, {}
    for name, options in (("selsa", data.train[0]), ("selsa_val", data.val)):
        next(step for step in options.pipeline if step.type == "SeqResize").img_scale = (100, 60)
        make_loader = functools.partial(_loader, {**options, **own, "type": "CocoVideoDataset"})
        found[name] = Subject(make_loader, ("mmcv", "mmdet", "mmtrack"))
    return found
