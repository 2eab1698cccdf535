"""Translates the datasets of mmdetection 3, and makes the samples that its PackDetInputs would."""

import copy
import functools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onecopy._fast import (
    BatchMaker,
    Conventions,
    Frame,
    Indices,
    NotNative,
    Order,
    Translation,
    Unsupported,
    full_name,
    is_tested_function,
    require,
    require_tested,
    require_values,
)
from onecopy._formats import records
from onecopy._integrations.openmmlab.mmdet_steps import TABLE, PipelineState
from onecopy._integrations.openmmlab.mmengine_arrays import deferred_records
from onecopy._integrations.snapshots import copied_records, with_attributes
from onecopy._integrations.stored_records import record_fingerprint
from onecopy.vision import _transforms as t
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._frameworks import openmmlab
from onecopy.vision._frameworks.openmmlab import MmdetBatch
from onecopy.vision._transforms import Step

_LOAD_IMAGE = "mmcv.transforms.loading.LoadImageFromFile"
_LOAD_LABELS = "mmdet.datasets.transforms.loading.LoadAnnotations"
_PACK = "mmdet.datasets.transforms.formatting.PackDetInputs"
_COLLATE = "mmengine.dataset.utils.pseudo_collate"
# mmdetection's steps leave these behind for PackDetInputs, and ours do not.
_UNKNOWN_METADATA = frozenset({"homography_matrix", "keep_ratio", "pad_shape", "scale", "scale_idx"})


def _is_mixing(dataset: Any) -> bool:
    """Tells whether it is a MultiImageMixDataset, which has steps of its own around another dataset."""
    return hasattr(dataset, "pipeline_types")


def _listed_steps(dataset: Any) -> tuple[Any, list[Any]]:
    """Returns the dataset that has the records, and all the steps that a sample goes through."""
    inner, outer = dataset, []
    if _is_mixing(dataset):
        require_tested(dataset, supplying=["full_init"])
        named = zip(dataset.pipeline, dataset.pipeline_types, strict=True)
        inner, outer = (
            dataset.dataset,
            [step for step, name in named if name not in (dataset._skip_type_keys or ())],
        )
        require(hasattr(inner, "serialize_data"), dataset, f"a {type(inner).__name__} in it")
    require_tested(inner, supplying=["full_init"])
    require(
        type(inner.pipeline).__name__ == "Compose",
        inner,
        f"a pipeline that is a {type(inner.pipeline).__name__}",
    )
    require_tested(inner.pipeline)
    return inner, [*inner.pipeline.transforms, *outer]


def _taken(steps: list[Any], at: int, name: str) -> Any:
    """Removes and returns the step at that place, which must be of the class `name`."""
    if not steps or full_name(type(steps[at])) != name:
        found = full_name(type(steps[at])) if steps else "nothing"
        raise Unsupported(f"it has {found} where onecopy knows only {name.rpartition('.')[2]}")
    require_tested(steps[at])
    return steps.pop(at)


def _copy_of(dataset: Any) -> Any:
    """Returns a dataset with steps and records of its own. Serialized records are never edited in place."""
    changes = {"pipeline": copy.deepcopy(dataset.pipeline)}
    if _is_mixing(dataset):
        changes["dataset"] = _copy_of(dataset.dataset)
        changes |= {name: copy.copy(getattr(dataset, name)) for name in ("pipeline_types", "_skip_type_keys")}
    elif not dataset.serialize_data:
        changes["data_list"] = copied_records(dataset.data_list)
    return with_attributes(dataset, **changes)


def _joined(batches: list[MmdetBatch]) -> MmdetBatch:
    return {name: [each for batch in batches for each in batch[name]] for name in batches[0]}


def _instances(
    boxes: NDArray[np.float32], labels: NDArray[np.int64], masks: NDArray[np.bool_] | None = None
) -> Any:
    fields = {
        "bboxes": openmmlab.horizontal_boxes(torch.from_numpy(boxes)),
        "labels": torch.from_numpy(labels),
    }
    if masks is not None:
        fields["masks"] = openmmlab.bitmap_masks(masks)
    return openmmlab.instance_data(fields)


class MmDet(Translation):
    join_batches = staticmethod(_joined)

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self._inner, steps = _listed_steps(dataset)
        load, self._pack = _taken(steps, 0, _LOAD_IMAGE), _taken(steps, -1, _PACK)
        require_values(
            load, color_type="color", imdecode_backend="cv2", file_client_args=None, backend_args=None
        )
        require(
            _UNKNOWN_METADATA.isdisjoint(self._pack.meta_keys),
            self._pack,
            f"meta_keys={self._pack.meta_keys}",
        )
        names = [full_name(type(step)) for step in steps]
        # In evaluation LoadAnnotations comes last, so that the labels stay in the file's coordinates.
        self._late = _taken(steps, -1, _LOAD_LABELS) if names[1:][-1:] == [_LOAD_LABELS] else None
        early = _taken(steps, 0, _LOAD_LABELS) if names[:1] == [_LOAD_LABELS] else None
        if early is not None:
            require_values(early, with_bbox=True, with_label=True, with_seg=False, box_type="hbox")
            require(early.poly2mask or not early.with_mask, early, "poly2mask=False")
        self._has_labels = early is not None
        self._state = state = PipelineState(
            is_float=load.to_float32, has_masks=early is not None and early.with_mask
        )
        for step in steps:
            translated = TABLE.translate([step], state)  # it may replace the list of steps
            state.steps += translated
        self.is_random = state.is_random
        masks = "bits" if state.has_masks else "none"
        self.conventions = Conventions(applies_exif=True, is_opencv=True, bgr=True, crowds=True, masks=masks)
        self._stored = deferred_records(self._inner) if self._inner.serialize_data else None
        self._reads_instances = not self._has_labels or "instances" in self._pack.meta_keys

    def snapshot(self) -> "MmDet":
        return MmDet(_copy_of(self.dataset))

    def draw_seed(self) -> int:
        return int(np.random.randint(2**32, dtype=np.uint32))

    def holder(self) -> object:
        if self._stored is not None:
            return self._stored
        own = vars(self._inner)
        return (own["data_bytes"], own["data_address"]) if self._inner.serialize_data else own["data_list"]

    def record_fingerprint(self, index: int) -> Hashable:
        if self._stored is not None:
            return record_fingerprint(self._stored, index)
        if not self._inner.serialize_data:
            return record_fingerprint(self._inner.data_list, index)
        ends = self._inner.data_address
        return bytes(self._inner.data_bytes[ends[index - 1] if index else 0 : ends[index]])

    def records(self) -> Iterator[dict[str, Any]]:
        infos = map(self._inner.get_data_info, range(len(self._inner)))
        kept = (
            {name: info[name] for name in ("img_path", "img_id", "instances") if name in info}
            for info in infos
        )
        return records.canonical_records(kept, [])

    def steps(self, variant: Hashable) -> list[Step]:
        return [*self._state.steps, *([t.Normalize()] if self._state.is_float else [])]

    def _results(self, index: int, batch: RenderedBatch, at: int) -> dict[str, Any]:
        """Returns what PackDetInputs would be given, but for the image and the labels."""
        results: dict[str, Any]
        if self._stored is None or self._reads_instances:
            results = self._inner.get_data_info(index)
        else:
            results = self._stored.without(index, "instances")
            results["sample_idx"] = index
        results["ori_shape"] = tuple(batch.original_sizes[at].tolist())
        results["img_shape"] = tuple(batch.size_list[at])
        if self._state.has_resize:
            results["scale_factor"] = tuple(batch.scales[at].tolist())
        if direction := self._state.flip_direction:
            results["flip"] = is_flipped = batch.flips.item(at)
            results["flip_direction"] = direction if is_flipped else None
        return results

    def _data_sample(self, index: int, batch: RenderedBatch, at: int) -> Any:
        results = self._results(index, batch, at)
        if not self._has_labels:
            return self._pack(self._late(results) if self._late else results)["data_samples"]
        start, end = batch.offset_list[at : at + 2]
        if self._state.needs_boxes and start == end:
            raise NotNative(f"its steps leave no box in {results['img_path']}")
        crowds, boxes, labels = batch.crowds[start:end], batch.boxes[start:end], batch.labels[start:end]
        masks = batch.masks(at).numpy() if self._state.has_masks else None
        # Crowds usually come last, and a slice copies no masks.
        flags = crowds.tolist()
        count = flags.count(False)
        parts = (~crowds, crowds) if True in flags[:count] else (slice(count), slice(count, None))
        wanted, ignored = [
            _instances(boxes[part], labels[part], None if masks is None else masks[part]) for part in parts
        ]
        metadata = {name: results[name] for name in self._pack.meta_keys if name in results}
        return openmmlab.data_sample(metadata, wanted, ignored)

    def sample(self, index: int, order: Order, frames: list[Frame]) -> Any:
        batch, at = frames[0].batch, frames[0].number
        return {"inputs": batch.image(at).tensor(), "data_samples": self._data_sample(index, batch, at)}

    def _batch(self, indices: Indices, batch: RenderedBatch, pins: bool) -> MmdetBatch:
        """torch would pin only the images, and the threads have done that."""
        data_samples = [self._data_sample(index, batch, at) for at, index in enumerate(indices.tolist())]
        return openmmlab.batch_of([batch.image(at).tensor() for at in range(len(indices))], data_samples)

    def batch_maker(self, collate_fn: object) -> BatchMaker | None:
        # mmengine's Runner wraps it, with no arguments unless the config has some.
        if type(collate_fn) is functools.partial and not (collate_fn.args or collate_fn.keywords):
            collate_fn = collate_fn.func
        # Without labels, mmdetection's own Python packs each sample, and that belongs in the workers.
        return self._batch if self._has_labels and is_tested_function(collate_fn, _COLLATE) else None
