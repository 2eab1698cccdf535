"""mmdetection's stock loaders at a small size, and loaders for the arguments that those do not use."""

import functools
from pathlib import Path

import mmdet
import numpy as np
import torch
from mmdet.datasets import BaseDetDataset, MultiImageMixDataset
from mmengine import Config
from mmengine.dataset import ClassBalancedDataset, RepeatDataset, pseudo_collate
from mmengine.registry import init_default_scope
from mmengine.utils.dl_utils import set_multi_processing
from pycocotools import mask as coco_masks

from mutants.campaign import Subject
from sample_coco import noise

CONFIGS = Path(mmdet.__file__).with_name(".mim") / "configs"
STOCK = {
    "mask_rcnn": "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py",
    "yolov3": "yolo/yolov3_d53_8xb8-ms-608-273e_coco.py",
    "ssd": "ssd/ssd300_coco.py",
    "detr": "detr/detr_r50_8xb2-150e_coco.py",
    "yolox": "yolox/yolox_s_8xb8-300e_coco.py",
    "rtmdet": "rtmdet/rtmdet_s_8xb32-300e_coco.py",
}
SIZES = {"scale", "scales", "size", "crop_size", "img_scale", "border"}
WITH_MASKS = [
    {"type": "LoadImageFromFile"},
    {"type": "LoadAnnotations", "with_mask": True},
    {"type": "RandomCrop", "crop_size": (0.5, 0.7), "crop_type": "relative_range"},
    {"type": "Expand", "mean": (10, 100, 200), "ratio_range": (1, 2)},
    {"type": "MinIoURandomCrop", "min_ious": (0.1,)},
    {"type": "RandomCrop", "crop_size": (0.9, 0.8), "crop_type": "relative", "allow_negative_crop": True},
    {"type": "Resize", "scale": (70, 50)},
    {"type": "RandomFlip", "prob": 0.5, "direction": "vertical"},
    {"type": "Pad", "size_divisor": 32, "pad_val": 30},
    {"type": "FilterAnnotations", "min_gt_bbox_wh": (8, 8)},
    {"type": "PackDetInputs"},
]


class Listed(BaseDetDataset):
    def __init__(self, infos, **options):
        self.infos = infos
        super().__init__(**options)

    def load_data_list(self):
        return list(self.infos)


def _instance(generator, width, height):
    left, top = generator.uniform(-2, [0.7 * width, 0.7 * height])
    right, bottom = generator.uniform([left + 2, top + 2], [width + 2, height + 2])
    mask = [[left, top, right, top + 1, (left + right) / 2, bottom]]
    packed = coco_masks.frPyObjects(mask, height, width)[0]
    others = [{**packed, "counts": packed["counts"].decode()}, [mask[0][:4]]]
    return {
        "bbox": [left, top, right, bottom],
        "bbox_label": int(generator.integers(3)),
        "ignore_flag": int(generator.random() < 0.15),
        "mask": [*others, *[mask] * 4][generator.integers(6)],
    }


def _infos(folder):
    generator, infos = np.random.default_rng(0), []
    for number in range(12):
        width, height = generator.integers(50, 130, 2).tolist()
        # Enlarged noise is smooth, as photos are.
        noise(width // 8, height // 8, number).resize((width, height), 3).save(
            path := folder / f"{number}.png"
        )
        instances = [_instance(generator, width, height) for _ in range((number + 1) % 6)]
        infos.append({"img_path": str(path), "img_id": number, "instances": instances})
    return infos


def _smaller(value, is_size=False):
    if isinstance(value, dict):
        return {name: _smaller(each, name in SIZES) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_smaller(each, is_size) for each in value)
    return value // 8 if is_size else value


def _loader(infos, steps, outer=None, wrap=lambda dataset: dataset):
    dataset = Listed(infos, pipeline=steps)
    dataset = wrap(MultiImageMixDataset(dataset, outer) if outer else dataset)
    return torch.utils.data.DataLoader(
        dataset, 2, num_workers=1, persistent_workers=True, collate_fn=pseudo_collate
    )


def subjects(folder):
    init_default_scope("mmdet")
    set_multi_processing(opencv_num_threads=0)
    infos, arguments = _infos(folder), {}
    for name, path in STOCK.items():
        config = Config.fromfile(CONFIGS / path)
        steps = _smaller(config.train_pipeline)
        inner = config.train_dataloader.dataset.dataset.pipeline if name == "yolox" else None
        arguments[name] = {"steps": inner, "outer": steps} if inner else {"steps": steps}
        if name in ("mask_rcnn", "yolox"):
            arguments[f"{name}_val"] = {"steps": _smaller(config.test_pipeline)}
    arguments["masks"] = {"steps": WITH_MASKS}
    plain = arguments["mask_rcnn"]
    arguments["repeat"] = plain | {"wrap": lambda dataset: RepeatDataset(dataset, 2)}
    arguments["balanced"] = plain | {"wrap": lambda dataset: ClassBalancedDataset(dataset, 0.9)}
    # Which partner or which other sample is taken does not count, since ours come from a window.
    spared = ("get_indexes", "_rand_another")
    return {
        name: Subject(functools.partial(_loader, infos, **each), ("mmcv", "mmdet", "mmengine"), spared=spared)
        for name, each in arguments.items()
    }
