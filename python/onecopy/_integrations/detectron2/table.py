"""Translates detectron2's DatasetMapper and its augmentations."""

import copy
import operator
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from onecopy import _core
from onecopy._fast import (
    BatchMaker,
    Conventions,
    Frame,
    Indices,
    Order,
    Table,
    Translation,
    Unsupported,
    full_name,
    is_tested_function,
    mirror_of,
    require,
    require_tested,
    require_values,
)
from onecopy._formats import records
from onecopy._integrations.snapshots import copied_records, with_attributes
from onecopy._integrations.stored_records import StoredRecords, record_fingerprint
from onecopy.vision import _transforms as t
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._frameworks import common
from onecopy.vision._frameworks.detectron2 import FixedSizeCrop, ResizeScale, instances_of
from onecopy.vision._transforms import Step

_AUGMENTATIONS = "detectron2.data.transforms.augmentation_impl"
_FILTERS = {2: "bilinear", 3: "bicubic"}  # the keys are Pillow's numbers
_COLLATE = "detectron2.data.build.trivial_batch_collator"
_SCALARS = frozenset({str, int, float, bool})
TABLE = Table["Detectron2"]()

Sample = dict[str, Any]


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


def _takes_first(collate_fn: object) -> bool:
    """Tells whether it is `itemgetter(0)`, by which detectron2 takes samples one at a time to group them."""
    return type(collate_fn) is operator.itemgetter and collate_fn.__reduce__()[1] == (0,)


def _copy_of(dataset: Any) -> Any:
    """Returns a MapDataset with its own mapper and records. Serialized ones are never edited in place."""
    listed, wrapper = dataset._dataset, dataset._map_func
    is_serialized = listed._serialize or type(listed._lst) is StoredRecords
    return with_attributes(
        dataset,
        _dataset=with_attributes(listed, _lst=listed._lst if is_serialized else copied_records(listed._lst)),
        _map_func=type(wrapper)(copy.deepcopy(wrapper._obj)),
    )


def _joined(batches: list[Any]) -> object:
    if isinstance(batches[0], dict):  # the collate_fn keeps only the first sample
        return batches[0]
    return [sample for batch in batches for sample in batch]


class Detectron2(Translation):
    join_batches = staticmethod(_joined)

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self._records, self.mapper = dataset._dataset, dataset._map_func._obj
        mapper = self.mapper
        if "detectron2.data.dataset_mapper.DatasetMapper" not in map(full_name, type(mapper).__mro__):
            name = getattr(mapper, "__qualname__", None) or full_name(type(mapper))
            raise Unsupported(f"it has the mapper {name}, which onecopy does not know")
        if full_name(type(self._records)) != "detectron2.data.common.DatasetFromList":
            raise Unsupported(f"its records are a {type(self._records).__name__}, and not a list")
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

    def snapshot(self) -> "Detectron2":
        return Detectron2(_copy_of(self.dataset))

    def draw_seed(self) -> int:
        return int(np.random.randint(2**32, dtype=np.uint32))

    def holder(self) -> object:
        return self._records._lst

    def record_fingerprint(self, index: int) -> Hashable:
        listed = self._records
        if not listed._serialize:
            return record_fingerprint(listed._lst, index)
        return bytes(listed._lst[listed._addr[index - 1] if index else 0 : listed._addr[index]])

    def _each_record(self) -> Iterator[dict[str, Any]]:
        for index in range(len(self._records)):
            record = self._records[index]
            if "sem_seg_file_name" in record:
                raise Unsupported("its records have semantic masks")
            kept = ("file_name", "width", "height", "image_id", "annotations")
            yield {name: record[name] for name in kept if name in record}

    def records(self) -> Iterator[dict[str, Any]]:
        return records.canonical_records(self._each_record(), [])

    def steps(self, variant: Hashable) -> list[Step]:
        return self._steps

    def _metadata(self, index: int) -> Sample:
        """Returns a copy of the record, without its annotations."""
        if type(stored := self._records._lst) is StoredRecords:
            return stored.without(index, "annotations")
        return copy.deepcopy(
            {key: value for key, value in self._records[index].items() if key != "annotations"}
        )

    def _instances(self, index: int, batch: RenderedBatch, at: int) -> Any:
        """Returns None for a record that has no annotations at all."""
        (height, width), (start, end) = batch.size_list[at], batch.offset_list[at : at + 2]
        boxes, labels = torch.from_numpy(batch.boxes[start:end]), torch.from_numpy(batch.labels[start:end])
        if start == end:
            if (annotations := self._records[index].get("annotations")) is None:
                return None
            # As in detectron2, an image that never had an instance has neither masks nor keypoints.
            if all(each.get("iscrowd", 0) != 0 for each in annotations):
                return instances_of((height, width), boxes, labels)
        form = self.conventions.masks
        instances = instances_of(
            (height, width),
            boxes,
            labels,
            masks=torch.from_numpy(batch.masks(at).numpy()) if form == "bits" else None,
            polygons=batch.polygons(at) if form == "polygons" else None,
            keypoints=torch.from_numpy(batch.keypoints[start:end]) if self.conventions.mirror else None,
        )
        if self.mapper.recompute_boxes:
            instances.gt_boxes = instances.gt_masks.get_bounding_boxes()
            return instances[instances.gt_boxes.nonempty(1e-5)]
        return instances

    def _sample(self, index: int, batch: RenderedBatch, at: int, pins: bool) -> Sample:
        sample = self._metadata(index)
        # The threads have pinned the image, and torch does not look into an `Instances`.
        if pins and not _SCALARS.issuperset(map(type, sample.values())):
            sample = pin_memory(sample)
        if "width" not in sample or "height" not in sample:
            height, width = batch.original_sizes[at].tolist()
            sample.setdefault("width", width)
            sample.setdefault("height", height)
        sample["image"] = batch.image(at).tensor()
        if self.mapper.is_train and (instances := self._instances(index, batch, at)) is not None:
            sample["instances"] = instances
        return sample

    def sample(self, index: int, order: Order, frames: list[Frame]) -> Sample:
        return self._sample(index, frames[0].batch, frames[0].number, pins=False)

    def _samples(self, indices: Indices, batch: RenderedBatch, pins: bool) -> list[Sample]:
        return [self._sample(index, batch, at, pins) for at, index in enumerate(indices.tolist())]

    def _first_sample(self, indices: Indices, batch: RenderedBatch, pins: bool) -> Sample:
        return self._sample(indices.item(0), batch, 0, pins)

    def batch_maker(self, collate_fn: object) -> BatchMaker | None:
        if _takes_first(collate_fn):
            return self._first_sample
        return self._samples if is_tested_function(collate_fn, _COLLATE) else None
