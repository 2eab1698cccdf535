"""Each trainer's own train loader, with a worker for each core, and the recipe that stands for it.

Both give a stream of (images, number of boxes). Each runs in its framework's environment.
"""

import collections
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from harness import OFFLINE, tree_cpu_seconds
from onecopy import vision
from onecopy._os.resources import usable_cores
from stock_loader import (
    MMDET,
    detectron2_loader,
    drop_albumentations,
    imagenet_dataset,
    mmdet_loader,
    mmseg_loader,
)

Stream = Iterable[tuple[Any, int]]
_WARM_UP = 320  # samples, which fill each worker's buffer of partners
_SECONDS = 4
_TIMM_POLICY = "rand-m9-mstd0.5-inc1"


def _for_ever(batches: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(batches))


def _ultralytics(task: str, root: str, cache: str | bool = False, is_whole: bool = False) -> Stream:
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_dataloader, build_yolo_dataset
    from ultralytics.data.utils import check_det_dataset

    data = check_det_dataset(f"{root}/{task}/data.yaml")
    dataset = build_yolo_dataset(get_cfg(overrides={"task": task, "cache": cache}), data["train"], 16, data)
    if not is_whole:
        drop_albumentations(dataset)
    return ((batch["img"], len(batch["cls"])) for batch in _for_ever(build_dataloader(dataset, 16, 8)))


def _our_ultralytics(task: Any, root: str, caches: bool = False) -> Stream:
    dataset = vision.Detection(f"{root}/{task}/data.yaml")
    options: Any = {"batch_size": 16, "then": vision.Batch.to_ultralytics, "cache_pixels": caches}
    batches = vision.recipes.ultralytics(dataset, task=task, epochs=10_000, **options)
    if caches:
        collections.deque(batches, maxlen=0)
        os.sync()
    return ((batch["img"], len(batch["cls"])) for batch in _for_ever(batches))


def _of_mmdet(batches: Iterable[dict[str, Any]]) -> Stream:
    for batch in _for_ever(batches):
        yield batch["inputs"], sum(len(each.gt_instances) for each in batch["data_samples"])


def _coco(root: str) -> tuple[str, str]:
    return f"{root}/photos.json", f"{root}/photos"


def _mmdet(name: str, root: str) -> Stream:
    return _of_mmdet(mmdet_loader(MMDET[name], *_coco(root), usable_cores()))


def _our_mmdet(name: str, root: str) -> Stream:
    recipe = getattr(vision.recipes, name.lower())
    return _of_mmdet(recipe(vision.Detection(*_coco(root)), batch_size=8, then=vision.Batch.to_mmdet))


def _mmseg(_: str, root: str) -> Stream:
    for batch in mmseg_loader(f"{root}/classes/all", f"{root}/label_maps", usable_cores()):
        yield batch["inputs"], 0


def _resized_batch(samples: list[Any]) -> tuple[torch.Tensor, int]:
    sizes = [640, 640, *range(480, 801, 32)]
    images = torch.stack([image for image, _ in samples])
    resized = torch.nn.functional.interpolate(images, sizes[int(torch.randint(len(sizes), ()))])
    return resized, sum(len(target["boxes"]) for _, target in samples)


def _rt_detr(_: str, root: str) -> Stream:
    """RT-DETR is no package. These are the torchvision transforms that its dataloader.yml lists."""
    from torchvision import datasets
    from torchvision.transforms import v2

    from recorded_programs import zooming_steps

    steps = [
        *zooming_steps(),
        v2.SanitizeBoundingBoxes(),
        v2.PILToTensor(),
        v2.ToDtype(torch.float32, scale=True),
        v2.ConvertBoundingBoxFormat("CXCYWH"),
    ]
    annotations, folder = _coco(root)
    coco = datasets.CocoDetection(folder, annotations, transforms=v2.Compose(steps))
    coco.ids = [each for each in coco.ids if coco.coco.getAnnIds(each)]
    dataset = datasets.wrap_dataset_for_transforms_v2(coco, ("boxes", "labels"))
    options: Any = {"num_workers": usable_cores(), "persistent_workers": True, "collate_fn": _resized_batch}
    return _for_ever(torch.utils.data.DataLoader(dataset, 16, shuffle=True, **options))


def _our_rt_detr(_: str, root: str) -> Stream:
    dataset = vision.Detection(*_coco(root))
    batches = vision.recipes.rt_detr(dataset, batch_size=16, skip_empty=True, then=vision.Batch.to_detr)
    return (
        (images, sum(len(each["boxes"]) for each in targets)) for images, _, targets in _for_ever(batches)
    )


def _timm(variant: str, root: str) -> Stream:
    from timm.data import create_dataset, create_loader

    loader = create_loader(
        create_dataset("", f"{root}/classes"),
        (3, 224, 224),
        32,
        is_training=True,
        auto_augment=_TIMM_POLICY,
        interpolation="random",
        num_workers=usable_cores(),
        use_prefetcher=variant == "uint8",
        device=torch.device("cpu"),
    )
    # Its prefetcher would normalise on the GPU, so that work is left out.
    return ((images, 0) for images, _ in _for_ever(loader.loader if variant == "uint8" else loader))


def _our_timm(_: str, root: str) -> Stream:
    batches = vision.recipes.timm(vision.ImageFolder(Path(root, "classes")), randaugment=9, batch_size=32)
    return ((batch.images, 0) for batch in _for_ever(batches))


def _detectron2(_: str, root: str) -> Stream:
    for batch in detectron2_loader(*_coco(root), usable_cores()):
        yield [each["image"] for each in batch], sum(len(each["instances"]) for each in batch)


def _imagenet(_: str, root: str) -> Stream:
    dataset = imagenet_dataset(f"{root}/classes", 224)
    loader = torch.utils.data.DataLoader(dataset, 32, shuffle=True, num_workers=usable_cores())
    return ((images, 0) for images, _ in _for_ever(loader))


_UNMODIFIED: dict[str, Callable[[str, str], Stream]] = {
    "detectron2": _detectron2,
    "imagenet": _imagenet,
    "mmdet": _mmdet,
    "mmseg": _mmseg,
    "ultralytics": partial(_ultralytics, is_whole=True),
}
_LOADERS: dict[str, tuple[Callable[[str, str], Stream], Callable[[str, str], Stream]]] = {
    "ultralytics": (_ultralytics, _our_ultralytics),
    "cached ultralytics": (partial(_ultralytics, cache="ram"), partial(_our_ultralytics, caches=True)),
    "mmdet": (_mmdet, _our_mmdet),
    "rt_detr": (_rt_detr, _our_rt_detr),
    "timm": (_timm, _our_timm),
}


def time_loader(trainer: str, variant: str, root: str, is_ours: bool) -> dict[str, Any]:
    return _timed(partial(_LOADERS[trainer][is_ours], variant, root), 0)


def time_unmodified(trainer: str, variant: str, root: str, skipped: int) -> dict[str, Any]:
    """Whether `--fast` is on is up to the environment. The first `skipped` samples fill the pixel cache."""
    return _timed(partial(_UNMODIFIED[trainer], variant, root), skipped)


def _timed(make: Callable[[], Stream], skipped: int) -> dict[str, Any]:
    """Also the mean pixel value and the boxes of a sample, which tell whether two loaders do the same job."""
    os.environ |= OFFLINE
    torch.set_num_threads(1)
    stream = iter(make())
    while skipped > 0:
        skipped -= len(next(stream)[0])
    os.sync()
    levels, boxes = list[float](), 0
    while len(levels) < _WARM_UP:
        images, count = next(stream)
        levels += [float(image[:, ::8, ::8].float().mean()) for image in images]
        boxes += count
    started, cpu_started, done = time.perf_counter(), tree_cpu_seconds(), 0
    thread_started = time.thread_time()
    while (seconds := time.perf_counter() - started) < _SECONDS or done < 2 * _WARM_UP:
        images, count = next(stream)
        done, boxes = done + len(images), boxes + count
    return {
        "rate": done / seconds,
        "cpu": 1000 * (tree_cpu_seconds() - cpu_started) / done,
        "own thread": 1000 * (time.thread_time() - thread_started) / done,
        "level": sum(levels) / len(levels),
        "boxes": boxes / (len(levels) + done),
    }
