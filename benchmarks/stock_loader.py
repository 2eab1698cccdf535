"""A framework's stock train loader, with no onecopy in it. Run as: PIPELINE JSON FOLDER BATCHES STEP_SECONDS.

It prints a line before the loader starts, one when it is warm, and one with its result.
"""

import importlib
import itertools
import json
import os
import random
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import psutil
import torch

MMDET = {
    "Faster R-CNN": "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py",
    "Mask R-CNN": "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py",
    "YOLOv3": "yolo/yolov3_d53_8xb8-ms-608-273e_coco.py",
    "YOLOX": "yolox/yolox_s_8xb8-300e_coco.py",
    "RTMDet": "rtmdet/rtmdet_s_8xb32-300e_coco.py",
    "DINO": "dino/dino-4scale_r50_8xb2-12e_coco.py",
}
_WORKERS, _MAX_BATCH_SIZE = 2, 8


def _mmengine_loader(library: str, config: str, workers: int, **paths: Any) -> Any:
    from mmengine import Config
    from mmengine.registry import init_default_scope
    from mmengine.runner import Runner
    from mmengine.utils.dl_utils import set_multi_processing

    init_default_scope(library)
    set_multi_processing(opencv_num_threads=0)
    home = importlib.import_module(library).__path__[0]
    options = Config.fromfile(os.path.join(home, ".mim/configs", config)).train_dataloader
    options.update(num_workers=workers, batch_size=min(options.batch_size, _MAX_BATCH_SIZE), pin_memory=False)
    dataset = options.dataset.get("dataset", options.dataset)
    dataset.update(data_root=None, **paths)
    return Runner.build_dataloader(options, seed=1)


def mmdet_loader(config: str, annotations: str, folder: str, workers: int) -> Any:
    return _mmengine_loader("mmdet", config, workers, ann_file=annotations, data_prefix={"img": folder})


def mmseg_loader(images: str, label_maps: str, workers: int) -> Any:
    """Returns the train loader of PSPNet's stock config for ADE20K."""
    config = "pspnet/pspnet_r50-d8_4xb4-80k_ade20k-512x512.py"
    return _mmengine_loader(
        "mmseg", config, workers, data_prefix={"img_path": images, "seg_map_path": label_maps}
    )


def detectron2_loader(annotations: str, folder: str, workers: int) -> Any:
    """Returns the train loader of Mask R-CNN's stock config."""
    from detectron2 import model_zoo
    from detectron2.data import build_detection_train_loader
    from detectron2.data.datasets import register_coco_instances

    vars(np)["int"] = int  # detectron2 0.6 prints no class table without it
    register_coco_instances("train", {}, annotations, folder)
    cfg = model_zoo.get_config("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml")
    cfg.DATASETS.TRAIN, cfg.DATALOADER.NUM_WORKERS, cfg.SOLVER.IMS_PER_BATCH = ("train",), workers, 2
    return build_detection_train_loader(cfg)


def drop_albumentations(dataset: Any) -> None:
    """Ultralytics has that step only where the package is installed, which by default it is not."""
    steps = dataset.transforms.transforms
    steps[:] = [step for step in steps if type(step).__name__ != "Albumentations"]


def imagenet_dataset(folder: str, size: int) -> Any:
    """Returns a folder with the transforms of torchvision's references/classification/presets.py."""
    from torchvision import datasets, transforms

    steps = [
        transforms.RandomResizedCrop(size),
        transforms.RandomHorizontalFlip(),
        transforms.PILToTensor(),
        transforms.ConvertImageDtype(torch.float32),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    return datasets.ImageFolder(folder, transforms.Compose(steps))


def _mmdet(config: str, annotations: str, folder: str) -> Iterable[list[torch.Tensor]]:
    loader = mmdet_loader(config, annotations, folder, _WORKERS)
    return (batch["inputs"] for _ in itertools.count() for batch in loader)


def _detectron2(mask_format: str, annotations: str, folder: str) -> Iterable[list[torch.Tensor]]:
    from detectron2.config import get_cfg
    from detectron2.data import build_detection_train_loader
    from detectron2.data.datasets import register_coco_instances

    register_coco_instances("train", {}, annotations, folder)
    cfg = get_cfg()
    cfg.DATASETS.TRAIN, cfg.DATALOADER.NUM_WORKERS, cfg.SOLVER.IMS_PER_BATCH = ("train",), _WORKERS, 2
    cfg.INPUT.MIN_SIZE_TRAIN = (640, 672, 704, 736, 768, 800)
    cfg.MODEL.MASK_ON, cfg.INPUT.MASK_FORMAT = True, mask_format
    loader = build_detection_train_loader(cfg)
    return ([sample["image"] for sample in batch] for _ in range(1) for batch in loader)


def _cpu_seconds() -> float:
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(member.cpu_times()[:4]) for member in family)


def _train(batches: Iterator[list[torch.Tensor]], count: int, step_seconds: float) -> list[int]:
    """A checksum of each image, which reads all its pages."""
    checksums = []
    for images in itertools.islice(batches, count):
        checksums += [zlib.crc32(image.numpy().ravel("K")[::1021].tobytes()) for image in images]
        time.sleep(step_seconds)
    return checksums


def main() -> None:
    name, annotations, folder = sys.argv[1:4]
    count, step_seconds = int(sys.argv[4]), float(sys.argv[5])
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    build, choice = (_mmdet, MMDET[name]) if name in MMDET else (_detectron2, name)
    batches = iter(build(choice, annotations, folder))
    print("RESULT {}", flush=True)
    input()
    started = _cpu_seconds()
    checksums = _train(batches, count // 3, step_seconds)
    print("RESULT {}", flush=True)
    checksums += _train(batches, count - count // 3, step_seconds)
    seconds = (_cpu_seconds() - started) / len(checksums)
    print("RESULT", json.dumps({"cpu_seconds": seconds, "output": checksums}), flush=True)
    input()


if __name__ == "__main__":
    main()
