"""Finds the datasets behind a loader, through the wrappers that only choose among their samples."""

import bisect
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from onecopy._fast.obstacles import Obstacle, full_name
from onecopy._fast.tested_code import require_tested
from onecopy._fast.translation import Translation

# By a base class: the module in `frameworks`, and the class there that translates it.
_TRANSLATIONS = {
    "detectron2.data.common.MapDataset": ("detectron2", "Detectron2"),
    "mmdet.datasets.dataset_wrappers.MultiImageMixDataset": ("mmdet", "MmDet"),
    "mmdet.datasets.base_det_dataset.BaseDetDataset": ("mmdet", "MmDet"),
    "mmtrack.datasets.coco_video_dataset.CocoVideoDataset": ("mmtrack", "MmTrack"),
    "rfdetr.datasets.coco.CocoDetection": ("rfdetr", "RfDetr"),
    "timm.data.dataset.ImageDataset": ("classification", "TimmFolder"),
    "torchvision.datasets.folder.DatasetFolder": ("classification", "TorchvisionFolder"),
    "ultralytics.data.dataset.YOLODataset": ("ultralytics", "Ultralytics"),
}


def _repeated_index(dataset: Any, index: int) -> int:
    return int(dataset._get_ori_dataset_idx(index))


def _aligned_index(dataset: Any, index: int) -> int:
    beyond = index - dataset._dataset_length
    return index if beyond < 0 else int(dataset._pad_indices[beyond])


# By a base class: the attribute with the inner dataset, and its index for one of the wrapper's.
_WRAPPERS: dict[str, tuple[str, Callable[[Any, int], int]]] = {
    "torch.utils.data.dataset.Subset": ("dataset", lambda subset, index: int(subset.indices[index])),
    "mmengine.dataset.dataset_wrapper.RepeatDataset": ("dataset", _repeated_index),
    "mmengine.dataset.dataset_wrapper.ClassBalancedDataset": ("dataset", _repeated_index),
    "rfdetr.training.module_data.GradAccumAlignedDataset": ("_dataset", _aligned_index),
}
_CONCAT = "torch.utils.data.dataset.ConcatDataset"


class Translated(NamedTuple):
    parts: list[Translation]
    locate: Callable[[int], tuple[int, int]]  # from an index to a part's number, and the index in that


def _alone(dataset: Any, module: str, kind: str) -> Translated:
    part = getattr(importlib.import_module(f"{__package__}.frameworks.{module}"), kind)(dataset)
    indices = range(len(dataset))
    return Translated([part], lambda index: (0, indices[index]))


def _concatenated(dataset: Any) -> Translated:
    inner = list(map(translated, dataset.datasets))
    ends, firsts = list(dataset.cumulative_sizes), [0]
    for each in inner:
        firsts.append(firsts[-1] + len(each.parts))

    def locate(index: int) -> tuple[int, int]:
        number = bisect.bisect_right(ends, index)
        part, own = inner[number].locate(index - (ends[number - 1] if number else 0))
        return firsts[number] + part, own

    return Translated([part for each in inner for part in each.parts], locate)


def translated(dataset: Any) -> Translated:
    for name in map(full_name, type(dataset).__mro__):
        if name in _TRANSLATIONS:
            module, kind = _TRANSLATIONS[name]
            return _alone(dataset, module, kind)
        if name == _CONCAT or name in _WRAPPERS:
            require_tested(dataset, supplying=["full_init"])
            return _concatenated(dataset) if name == _CONCAT else _wrapped(dataset, *_WRAPPERS[name])
    raise Obstacle(
        f"its dataset, {full_name(type(dataset))}, is not one that --fast knows. Use one of those in "
        "docs/fast.md, or load the data with a vision.Pipeline"
    )


def _wrapped(dataset: Any, attribute: str, index_of: Callable[[Any, int], int]) -> Translated:
    inner = translated(getattr(dataset, attribute))
    return Translated(inner.parts, lambda index: inner.locate(index_of(dataset, index)))
