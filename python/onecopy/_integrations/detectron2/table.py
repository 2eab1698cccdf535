"""Translates detectron2's MapDataset with its DatasetMapper, and makes the samples that it would."""

import copy
import importlib
import operator
import pickle
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from onecopy._fast import (
    BatchMaker,
    Frame,
    ImageTranslation,
    Indices,
    Move,
    NotNative,
    Order,
    Probes,
    Trial,
    Unsupported,
    declare,
    full_name,
    is_function,
    mirror_of,
    require,
    require_values,
)
from onecopy._integrations.detectron2.canonical import MapperConventions, canonical_record
from onecopy._integrations.detectron2.steps import TABLE, MapperState
from onecopy._integrations.detectron2.trials import trials_of
from onecopy._integrations.snapshots import copied_records, with_attributes
from onecopy._integrations.stored_records import StoredRecords, record_fingerprint
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._frameworks.detectron2 import instances_of
from onecopy.vision._transforms import Step

_COLLATE = "detectron2.data.build.trivial_batch_collator"
_SERIALIZED = "detectron2.data.common._TorchSerializedList"  # it holds the records after release 0.6
_SCALARS = frozenset({str, int, float, bool})
_OF_MAPPER = (
    "is_train augmentations image_format use_instance_mask instance_mask_format use_keypoint "
    "keypoint_hflip_indices proposal_topk recompute_boxes"
)

Sample = dict[str, Any]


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


def _conventions(mapper: Any, state: MapperState) -> MapperConventions:
    require_values(mapper, proposal_topk=None)
    require(mapper.image_format in ("BGR", "RGB"), mapper, f"image_format={mapper.image_format!r}")
    has_masks = mapper.is_train and mapper.use_instance_mask
    fits_boxes = bool(mapper.is_train and mapper.recompute_boxes)
    require(has_masks or not fits_boxes, mapper, "recompute_boxes=True, and no masks")
    flipped = mapper.keypoint_hflip_indices
    require(not state.has_keypoints or flipped is not None, mapper, "no keypoint_hflip_indices")
    paths = importlib.import_module("detectron2.utils.file_io").PathManager
    return MapperConventions(
        applies_exif=True,
        is_opencv=False,
        bgr=mapper.image_format == "BGR",
        masks={"polygon": "polygons", "bitmask": "bits"}[mapper.instance_mask_format]
        if has_masks
        else "none",
        mirror=mirror_of(flipped) if state.has_keypoints else (),
        follows_detectron2=True,
        has_instances=bool(mapper.is_train),
        fits_boxes=fits_boxes,
        fills_masks=state.fills_masks,
        cutting=state.cutting if has_masks else "never",
        folder=paths._native_path_handler._cwd,
        prefixes=tuple(paths._path_handlers),
    )


def _with_drawn_polygons(sample: Sample) -> Sample:
    if "instances" not in sample or not sample["instances"].has("gt_masks"):
        return sample
    instances, bit_masks = sample["instances"], importlib.import_module("detectron2.structures").BitMasks
    drawn = bit_masks.from_polygon_masks(instances.gt_masks, *instances.image_size)
    fields = instances.get_fields() | {"gt_masks": (type(instances.gt_masks), drawn)}
    return sample | {"instances": with_attributes(instances, _fields=fields)}


class Detectron2(ImageTranslation):
    conventions: MapperConventions
    join_batches = staticmethod(_joined)

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self.class_count = 80  # COCO's, since a mapper does not say
        self._records, mapper = dataset._dataset, dataset._map_func._obj
        if "detectron2.data.dataset_mapper.DatasetMapper" not in map(full_name, type(mapper).__mro__):
            name = getattr(mapper, "__qualname__", None) or full_name(type(mapper))
            raise Unsupported(f"it has the mapper {name}, which onecopy does not know")
        if full_name(type(self._records)) != "detectron2.data.common.DatasetFromList":
            raise Unsupported(f"its records are a {type(self._records).__name__}, and not a list")
        declare(dataset, reads="_map_func", ignores="_dataset _rng _fallback_candidates")
        declare(self._records, ignores="_lst _addr _copy _serialize")
        declare(mapper, reads=_OF_MAPPER)
        state = MapperState(has_keypoints=bool(mapper.is_train and mapper.use_keypoint))
        self._steps = TABLE.translate([mapper.augmentations], state)
        self.is_random, self.conventions = state.is_random, _conventions(mapper, state)
        if not mapper.is_train:
            self.why_on_cpu = (
                "detectron2's test-time augmentation makes NumPy arrays of a test loader's images"
            )

    def snapshot(self) -> "Detectron2":
        return Detectron2(_copy_of(self.dataset))

    def draw_seed(self) -> int:
        return int(np.random.randint(2**32, dtype=np.uint32))

    def holder(self) -> object:
        held = self._records._lst
        # A tensor's pickle has its address in it.
        return (held._lst.numpy(), held._addr.numpy()) if full_name(type(held)) == _SERIALIZED else held

    def record_fingerprint(self, index: int) -> Hashable:
        listed = self._records
        return pickle.dumps(listed[index]) if listed._serialize else record_fingerprint(listed._lst, index)

    def records(self) -> Iterator[dict[str, Any]]:
        for row in range(len(self._records)):
            yield canonical_record(row, self._records[row], self.conventions)

    def trials(self, probes: Probes) -> Iterator[Trial]:
        return trials_of(self.dataset, self.conventions, probes)

    def comparable(self, batch: Any) -> Any:
        """shapely gives a cut polygon other corners, and splits it. So what it covers is compared."""
        if self.conventions.cutting == "never" or self.conventions.masks != "polygons":
            return batch
        return (
            _with_drawn_polygons(batch) if isinstance(batch, dict) else list(map(_with_drawn_polygons, batch))
        )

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
                if self.conventions.fits_boxes:
                    raise NotNative("it takes boxes from masks, and a record has none")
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
        if self.conventions.fits_boxes:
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
        if self.conventions.has_instances and (instances := self._instances(index, batch, at)) is not None:
            sample["instances"] = instances
        return sample

    def sample(self, index: int, order: Order, frames: list[Frame]) -> Sample:
        return self._sample(index, frames[0].batch, frames[0].number, pins=False)

    def _samples(self, indices: Indices, batch: RenderedBatch, pins: bool) -> list[Sample]:
        return [self._sample(index, batch, at, pins) for at, index in enumerate(indices.tolist())]

    def _first_sample(self, indices: Indices, batch: RenderedBatch, pins: bool) -> Sample:
        return self._sample(indices.item(0), batch, 0, pins)

    def with_moved_images(self, batch: Any, move: Move) -> Any:
        for sample in [batch] if isinstance(batch, dict) else batch:
            sample["image"] = move(sample["image"])
        return batch

    def collates_on_gpu(self, collate_fn: object) -> bool:
        return self.batch_maker(collate_fn) is not None

    def batch_maker(self, collate_fn: object) -> BatchMaker[RenderedBatch] | None:
        if _takes_first(collate_fn):
            return self._first_sample
        return self._samples if is_function(collate_fn, _COLLATE) else None
