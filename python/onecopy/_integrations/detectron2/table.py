"""detectron2's DatasetMapper and its augmentations."""

import copy
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from detectron2.structures import BitMasks, Boxes, Instances, Keypoints, PolygonMasks

from onecopy import _core
from onecopy._fast import (
    Conventions,
    Frame,
    Obstacle,
    Order,
    Table,
    Translation,
    assembled,
    full_name,
    mirror_of,
    require,
    require_tested,
    require_values,
)
from onecopy._formats import records
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common
from onecopy.vision._frameworks.detectron2 import FixedSizeCrop, ResizeScale
from onecopy.vision._transforms import Step

_AUGMENTATIONS = "detectron2.data.transforms.augmentation_impl"
_FILTERS = {2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
TABLE = Table["Detectron2"]()


def _filter_of(step: Any) -> str:
    require(int(step.interp) in _FILTERS, step, f"interp={step.interp!r}")
    return _FILTERS[int(step.interp)]


@TABLE.entry("detectron2.data.transforms.augmentation.AugmentationList")
def _list(step: Any, own: "Detectron2") -> list[Step]:
    return TABLE.translate(step.augs, own)


@TABLE.entry(f"{_AUGMENTATIONS}.RandomApply")
def _random_apply(step: Any, own: "Detectron2") -> list[Step]:
    own.is_random = True
    return [t.RandomApply(TABLE.translate([step.aug], own), step.prob)]


@TABLE.entry(f"{_AUGMENTATIONS}.ResizeShortestEdge")
def _shortest_edge(step: Any, own: "Detectron2") -> list[Step]:
    lengths = list(map(int, step.short_edge_length))
    sizes = list(range(lengths[0], lengths[1] + 1)) if step.is_range else lengths
    own.is_random |= len(set(sizes)) > 1
    if set(sizes) == {0}:
        return []
    longest = None if step.max_size > _core.MAX_SIDE else int(step.max_size)
    return [t.ResizeShortestEdge(sizes, max_size=longest, resample=_filter_of(step))]


@TABLE.entry(f"{_AUGMENTATIONS}.Resize")
def _resize(step: Any, own: "Detectron2") -> list[Step]:
    return [t.Resize(tuple(step.shape), resample=_filter_of(step))]


@TABLE.entry(f"{_AUGMENTATIONS}.RandomFlip")
def _flip(step: Any, own: "Detectron2") -> list[Step]:
    own.is_random = True
    require(step.horizontal or not own.mapper.use_keypoint, step, "vertical=True, for keypoints")
    return [(t.RandomFlip if step.horizontal else t.RandomVerticalFlip)(step.prob)]


@TABLE.entry(f"{_AUGMENTATIONS}.RandomCrop")
def _crop(step: Any, own: "Detectron2") -> list[Step]:
    own.is_random = True
    first, second = step.crop_size
    if step.crop_type == "absolute":
        return [t.RandomCrop((first, second))]
    if step.crop_type == "absolute_range":
        return [common.RandomSizeCrop(first, second)]
    is_range = step.crop_type == "relative_range"
    return [common.RelativeCrop(*((share, 1 if is_range else share) for share in (first, second)))]


@TABLE.entry(f"{_AUGMENTATIONS}.ResizeScale")
def _resize_scale(step: Any, own: "Detectron2") -> list[Step]:
    own.is_random = True
    require(_filter_of(step) == "bilinear", step, f"interp={step.interp!r}")
    return [ResizeScale((step.target_height, step.target_width), (step.min_scale, step.max_scale))]


@TABLE.entry(f"{_AUGMENTATIONS}.FixedSizeCrop")
def _fixed_size_crop(step: Any, own: "Detectron2") -> list[Step]:
    own.is_random = True
    return [FixedSizeCrop(tuple(step.crop_size), [int(step.pad_value)] * 3 if step.pad else None)]


class Detectron2(Translation):
    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self._records, self.mapper = dataset._dataset, dataset._map_func._obj
        mapper = self.mapper
        if "detectron2.data.dataset_mapper.DatasetMapper" not in map(full_name, type(mapper).__mro__):
            name = getattr(mapper, "__qualname__", None) or full_name(type(mapper))
            raise Obstacle(f"it has the mapper {name}, which onecopy does not know")
        if full_name(type(self._records)) != "detectron2.data.common.DatasetFromList":
            raise Obstacle(f"its records are a {type(self._records).__name__}, and not a list")
        for each in (dataset, self._records, mapper):
            require_tested(each)
        require_values(mapper, proposal_topk=None)
        require(mapper.image_format in ("BGR", "RGB"), mapper, f"image_format={mapper.image_format!r}")
        self._steps = TABLE.translate([mapper.augmentations], self)
        has_masks, has_keypoints = (
            mapper.is_train and on for on in (mapper.use_instance_mask, mapper.use_keypoint)
        )
        require(
            not has_keypoints or mapper.keypoint_hflip_indices is not None,
            mapper,
            "no keypoint_hflip_indices",
        )
        self.conventions = Conventions(
            applies_exif=True,
            is_opencv=False,
            bgr=mapper.image_format == "BGR",
            masks={"polygon": "polygons", "bitmask": "bits"}[mapper.instance_mask_format]
            if has_masks
            else "none",
            mirror=mirror_of(mapper.keypoint_hflip_indices) if has_keypoints else (),
        )

    def holder(self) -> object:
        return self._records._lst

    def _each_record(self) -> Iterator[dict[str, Any]]:
        for index in range(len(self._records)):
            record = self._records[index]
            if "sem_seg_file_name" in record:
                raise Obstacle("its records have semantic masks")
            kept = ("file_name", "width", "height", "image_id", "annotations")
            yield {name: record[name] for name in kept if name in record}

    def records(self) -> Iterator[dict[str, Any]]:
        return records.canonical_records(self._each_record(), [])

    def steps(self, variant: Hashable) -> list[Step]:
        return self._steps

    def _instances(self, annotations: list[dict[str, Any]], frame: Frame) -> Any:
        boxes = assembled(Boxes, tensor=torch.from_numpy(frame["boxes"]))
        fields = {"gt_boxes": boxes, "gt_classes": torch.from_numpy(frame["labels"])}
        instances = assembled(Instances, _image_size=frame.size, _fields=fields)
        # As in detectron2, an image without instances has neither masks nor keypoints.
        if not any(each.get("iscrowd", 0) == 0 for each in annotations):
            return instances
        if self.conventions.masks == "bits":
            fields["gt_masks"] = BitMasks(torch.from_numpy(frame["masks"]))
        elif self.conventions.masks == "polygons":
            fields["gt_masks"] = assembled(PolygonMasks, polygons=frame["polygons"])
        if self.conventions.mirror:
            fields["gt_keypoints"] = Keypoints(torch.from_numpy(frame["keypoints"]))
        if self.mapper.recompute_boxes:
            instances.gt_boxes = instances.gt_masks.get_bounding_boxes()
            return instances[instances.gt_boxes.nonempty(1e-5)]
        return instances

    def sample(self, index: int, order: Order, frames: list[Frame], has_images: bool = True) -> Any:
        [frame], record = frames, dict(self._records[index])
        annotations = record.pop("annotations", None)
        sample = {
            name: value if type(value) in (str, int) else copy.deepcopy(value)
            for name, value in record.items()
        }
        height, width = frame.original_size
        sample.setdefault("width", width)
        sample.setdefault("height", height)
        sample["image"] = torch.from_numpy(frame.image)
        if self.mapper.is_train and annotations is not None:
            sample["instances"] = self._instances(annotations, frame)
        return sample
