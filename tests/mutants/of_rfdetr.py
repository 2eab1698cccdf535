"""RF-DETR's stock loaders, at a small size."""

import functools

from rfdetr.datasets.coco import make_coco_transforms, make_coco_transforms_square_div_64
from torch.utils.data import DataLoader

from mutants.campaign import Subject
from rf_detr_sets import coco_of, reopened, turned

FILES = {
    "a.jpg": ((71, 95), {}),
    "b.png": ((120, 83), {}),
    "c.jpg": ((64, 64), {}),
    "d.jpg": ((110, 140), {"exif": turned(6)}),
}


def _loader(folder, make_steps, split, options):
    steps = make_steps(split, 96, multi_scale=True, num_windows=1)
    return DataLoader(reopened(folder, steps, **options), collate_fn=list, num_workers=1)


def subjects(folder):
    coco_of(folder, None, FILES)
    square, oblong = make_coco_transforms_square_div_64, make_coco_transforms
    listed = {
        "val": (square, "val", {}),
        "train": (square, "train", {"skip_unreadable": True}),
        "draft": (functools.partial(square, scale_jitter=False), "train", {"draft_size": 35}),
        "oblong": (oblong, "train", {}),
    }
    return {
        name: Subject(functools.partial(_loader, folder, *arguments), ("rfdetr", "torchvision"))
        for name, arguments in listed.items()
    }
