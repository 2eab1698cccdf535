"""The loaders that digests.py digests, a function for each group. They use public interfaces only.

The working directory holds what tests/digest_inputs.py writes.
"""

import json
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, DataLoader

import onecopy
from onecopy import vision
from stock_loader import MMDET

Loaders = dict[str, Callable[[], Iterable[Any]]]

_WORKERS = 2
_PHOTOS = os.path.abspath("coco/train2017")
_INSTANCES = os.path.abspath("coco/annotations/instances_train2017.json")
_PEOPLE = os.path.abspath("coco/annotations/person_keypoints_train2017.json")
_TASKS = ("detect", "segment", "pose", "obb")
_MIXING = {"mixup": 0.3, "cutmix": 0.3, "degrees": 10, "shear": 2, "flipud": 0.3, "mosaic": 0.8}


def _recipe(name: str, dataset: Callable[[], Any], **options: Any) -> Callable[[], Iterable[Any]]:
    return lambda: getattr(vision.recipes, name)(dataset(), **{"batch_size": 4, "threads": 2, **options})


def _coco() -> vision.Detection:
    return vision.Detection(_INSTANCES, _PHOTOS)


def _cameras() -> vision.Cameras:
    return vision.Cameras(onecopy.NuScenes("v1.0-mini", "scenes", verbose=False), channels=["CAM_FRONT"] * 2)


def recipes() -> Loaders:
    folder = partial(vision.ImageFolder, "classes")
    yolo = {task: partial(vision.Detection, f"{task}/data.yaml") for task in _TASKS}
    arguments: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
        "detr": (_coco, {}),
        "imagenet": (folder, {"size": 96}),
        "mask_rcnn": (_coco, {}),
        "nuscenes_cameras": (_cameras, {}),
        "rf_detr": (_coco, {"resolution": 128}),
        "rt_detr": (_coco, {"size": 192}),
        "rtmdet": (_coco, {"size": 192, "epochs": 2, "last_epochs": 1}),
        "selsa": (partial(vision.Video, "videos/videos.json", "videos"), {}),
        "semantic": (partial(vision.Segmentation, "ade20k/images", "ade20k/annotations"), {"batch_size": 2}),
        "timm": (folder, {"size": 96, "randaugment": 9, "erasing": 0.25, "mixup": 0.8, "cutmix": 1.0}),
        "ultralytics": (yolo["detect"], {"imgsz": 192, "epochs": 2, "close_mosaic": 1}),
        "yolov3": (_coco, {}),
        "yolox": (_coco, {"size": 192, "epochs": 2, "last_epochs": 1}),
    }
    loaders = {}
    for name in vision.recipes.__all__:
        dataset, options = arguments[name]
        loaders[name] = _recipe(name, dataset, **options)
        loaders[f"{name}, evaluation"] = _recipe(name, dataset, train=False, **options)
    for task in _TASKS:
        own: Any = {"task": task, "imgsz": 192, "copy_paste": 0.5 if task == "segment" else 0, **_MIXING}
        loaders[f"ultralytics {task}, mixing"] = _recipe("ultralytics", yolo[task], **own)
        own["then"] = vision.Batch.to_ultralytics
        loaders[f"to_ultralytics {task}"] = _recipe("ultralytics", yolo[task], **own)
        loaders[f"to_ultralytics {task}, evaluation"] = _recipe("ultralytics", yolo[task], train=False, **own)
    small = [vision.ResizeShortestEdge(96, max_size=160), vision.RandomFlip()]
    return loaders | {
        "to_detr": _recipe("rt_detr", _coco, size=192, then=vision.Batch.to_detr),
        "to_detr, with masks": _recipe(
            "rf_detr", _coco, resolution=128, masks="bits", then=vision.Batch.to_detr
        ),
        "to_torchvision": lambda: vision.Pipeline(
            _coco(), small, batch_size=4, masks="packed", crowds=True, then=vision.Batch.to_torchvision
        ),
        "polygons, as NumPy": lambda: vision.Pipeline(
            _coco(), small, batch_size=4, masks="polygons", output="numpy"
        ),
    }


def classification() -> Loaders:
    from timm.data import create_dataset, create_loader
    from torchvision import datasets, transforms
    from torchvision.transforms import v2

    def of_torchvision(steps: list[Any], parts: int = 1) -> Iterable[Any]:
        folders = [datasets.ImageFolder("classes", transforms.Compose(steps)) for _ in range(parts)]
        dataset = folders[0] if parts == 1 else ConcatDataset(folders)
        return DataLoader(dataset, 8, shuffle=True, num_workers=_WORKERS)

    def of_timm(**options: Any) -> Any:
        options |= {"num_workers": _WORKERS, "device": torch.device("cpu")}
        return create_loader(create_dataset("", "classes"), (3, 64, 64), 10, **options)

    ending = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    crops = [transforms.RandomResizedCrop(64), transforms.RandomHorizontalFlip(), *ending]
    strong = [v2.RandomResizedCrop(64), v2.TrivialAugmentWide(), v2.PILToTensor()]
    deit = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    return {
        "torchvision": partial(of_torchvision, crops),
        "torchvision v2": partial(of_torchvision, strong),
        "torchvision, a ConcatDataset": partial(of_torchvision, crops, 2),
        "torchvision, validation": partial(
            of_torchvision, [transforms.Resize(72), transforms.CenterCrop(64), *ending]
        ),
        "timm": partial(of_timm, is_training=True, interpolation="random"),
        "timm, DeiT's": partial(of_timm, is_training=True, use_prefetcher=False, **deit),
        "timm, validation": partial(of_timm, interpolation="bicubic"),
    }


def ultralytics() -> Loaders:
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_dataloader, build_yolo_dataset
    from ultralytics.utils import YAML

    def loader(task: str, mode: str, **settings: Any) -> Any:
        cfg, data = (
            get_cfg(overrides={"task": task, "imgsz": 320, **settings}),
            YAML.load(f"{task}/data.yaml"),
        )
        dataset = build_yolo_dataset(
            cfg, os.path.abspath(f"{task}/images"), 8, data, mode, rect=mode == "val"
        )
        return build_dataloader(dataset, 8, _WORKERS, shuffle=mode == "train" and not cfg.rect)

    return {
        **{f"{task}, {mode}": partial(loader, task, mode) for task in _TASKS for mode in ("train", "val")},
        "detect, mixing": partial(loader, "detect", "train", bgr=0.2, **_MIXING),
        "detect, rect": partial(loader, "detect", "train", rect=True),
        "segment, copy and paste": partial(loader, "segment", "train", copy_paste=0.5),
    }


def rf_detr() -> Loaders:
    def loader(split: str) -> Iterable[Any]:
        from rfdetr.datasets.coco import CocoDetection, make_coco_transforms_square_div_64
        from rfdetr.utilities.tensors import collate_fn

        steps = make_coco_transforms_square_div_64(
            split, 128, multi_scale=True, skip_random_resize=True, num_windows=2
        )
        dataset = CocoDetection(_PHOTOS, _INSTANCES, steps, remap_category_ids=True)
        return DataLoader(dataset, 4, shuffle=split == "train", collate_fn=collate_fn, num_workers=_WORKERS)

    return {split: partial(loader, split) for split in ("train", "val")}


def mmdet() -> Loaders:
    import mmdet
    from mmengine import Config
    from mmengine.registry import init_default_scope
    from mmengine.runner import Runner

    def loader(name: str, kind: str, parts: int = 1, annotates: bool = True) -> Any:
        config = Config.fromfile(Path(mmdet.__file__).with_name(".mim") / "configs" / MMDET[name])
        options = config[f"{kind}_dataloader"]
        options.update(num_workers=_WORKERS, batch_size=min(options.batch_size, 2), pin_memory=False)
        dataset = options.dataset.get("dataset", options.dataset)
        dataset.update(data_root=os.path.abspath("coco"), indices=12)
        if not annotates:
            dataset.pipeline = [step for step in dataset.pipeline if step.type != "LoadAnnotations"]
        built = Runner.build_dataloader(options, seed=1)
        if parts == 1:
            return built
        joined = ConcatDataset[Any]([built.dataset] * parts)
        return DataLoader(joined, 4, shuffle=True, num_workers=_WORKERS, collate_fn=built.collate_fn)

    init_default_scope("mmdet")
    return {
        **{f"{name}, train": partial(loader, name, "train") for name in MMDET},
        **{f"{name}, val": partial(loader, name, "val") for name in ("Mask R-CNN", "YOLOX", "RTMDet")},
        "Faster R-CNN, a ConcatDataset": partial(loader, "Faster R-CNN", "train", 2),
        "Faster R-CNN, test": partial(loader, "Faster R-CNN", "val", annotates=False),
        "to_mmdet": _recipe("yolox", _coco, size=192, then=vision.Batch.to_mmdet),
        "to_mmdet, with masks": _recipe(
            "rf_detr", _coco, resolution=128, masks="bits", then=vision.Batch.to_mmdet
        ),
        "to_mmdet, with polygons": _recipe(
            "rf_detr", _coco, resolution=128, masks="polygons", then=vision.Batch.to_mmdet
        ),
    }


def mmtrack() -> Loaders:
    import mmtrack
    from mmcv import Config
    from mmtrack.datasets import build_dataloader, build_dataset

    def loader(is_training: bool) -> Any:
        configs = Path(mmtrack.__file__).with_name(".mim") / "configs"
        config = Config.fromfile(configs / "_base_/datasets/imagenet_vid_fgfa_style.py")
        sets = config.data.train if is_training else [config.data.val]
        for step in (step for each in sets for step in each.pipeline if step.type == "SeqResize"):
            step.img_scale = (100, 60)
        content = json.loads(Path("videos/videos.json").read_text())
        if not is_training:
            content["images"] = [{**image, "is_vid_train_frame": False} for image in content["images"]]
        path = Path(f"videos/{is_training}.json").resolve()
        path.write_text(json.dumps(content))
        own = {"ann_file": str(path), "img_prefix": str(path.parent), "classes": ("a", "b")}
        sets = [{**each, **own} for each in sets]
        dataset = build_dataset(sets if is_training else sets[0])
        return build_dataloader(dataset, 1, _WORKERS, dist=False, shuffle=is_training, seed=0)

    return {"SELSA, train": partial(loader, True), "SELSA, val": partial(loader, False)}


def detectron2() -> Loaders:
    from detectron2 import model_zoo
    from detectron2.data import build_detection_test_loader, build_detection_train_loader
    from detectron2.data.datasets import register_coco_instances
    from detectron2.data.datasets.builtin_meta import _get_builtin_metadata

    vars(np)["int"] = int  # detectron2 0.6 still names it
    register_coco_instances("instances", {}, _INSTANCES, _PHOTOS)
    register_coco_instances("people", _get_builtin_metadata("coco_person"), _PEOPLE, _PHOTOS)

    def config(*settings: Any, file: str = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml") -> Any:
        cfg = model_zoo.get_config(file)
        cfg.DATASETS.TRAIN, cfg.DATALOADER.NUM_WORKERS, cfg.SOLVER.IMS_PER_BATCH = ("instances",), _WORKERS, 2
        cfg.INPUT.MIN_SIZE_TRAIN, cfg.INPUT.MIN_SIZE_TEST = (160, 200), 160
        cfg.merge_from_list(settings)
        return cfg

    def loader(*settings: Any, **options: str) -> Any:
        return build_detection_train_loader(config(*settings, **options))

    converted: Any = {"resolution": 128, "then": vision.Batch.to_detectron2}
    people = partial(vision.Detection, _PEOPLE, _PHOTOS)
    return {
        "Mask R-CNN": loader,
        "bit masks": partial(loader, "INPUT.MASK_FORMAT", "bitmask"),
        "crops": partial(loader, "INPUT.CROP.ENABLED", True, "DATALOADER.ASPECT_RATIO_GROUPING", False),
        "keypoints": partial(
            loader, "DATASETS.TRAIN", ("people",), file="COCO-Keypoints/keypoint_rcnn_R_50_FPN_1x.yaml"
        ),
        "validation": lambda: build_detection_test_loader(config(), "instances"),
        "to_detectron2, with masks": _recipe("rf_detr", _coco, masks="bits", crowds=True, **converted),
        "to_detectron2, with polygons": _recipe("rf_detr", _coco, masks="polygons", **converted),
        "to_detectron2, with keypoints": _recipe("rf_detr", people, keypoints=True, **converted),
    }
