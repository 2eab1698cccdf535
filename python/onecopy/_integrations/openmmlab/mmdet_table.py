"""Translates the datasets of mmdetection 3, and makes the samples that its PackDetInputs would."""

import copy
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onecopy._fast import (
    Call,
    Conventions,
    Probes,
    Trial,
    declare,
    full_name,
    require,
    require_values,
)
from onecopy._integrations.openmmlab.mmdet_draws import with_partners_in_steps
from onecopy._integrations.openmmlab.mmdet_records import canonical_record, usable_mask
from onecopy._integrations.openmmlab.mmdet_steps import TABLE, PipelineState
from onecopy._integrations.openmmlab.mmdet_trials import Layout
from onecopy._integrations.openmmlab.mmengine_table import (
    MmEngineTranslation,
    copy_of,
    declared_steps,
    geometry_of,
    taken,
    taken_image_loader,
)
from onecopy._integrations.snapshots import with_attributes
from onecopy.vision import _transforms as t
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._frameworks import openmmlab
from onecopy.vision._transforms import Step

_LOAD_LABELS = "mmdet.datasets.transforms.loading.LoadAnnotations"
_OF_LABELS = "with_bbox with_label with_mask with_seg poly2mask box_type"
_PACK = "mmdet.datasets.transforms.formatting.PackDetInputs"
# mmdetection's steps leave these behind for PackDetInputs, and ours do not.
_UNKNOWN_METADATA = frozenset({"homography_matrix", "keep_ratio", "pad_shape", "scale", "scale_idx"})


def _is_mixing(dataset: Any) -> bool:
    """Tells whether it is a MultiImageMixDataset, which has steps of its own around another dataset."""
    return hasattr(dataset, "pipeline_types")


def _listed_steps(dataset: Any) -> tuple[Any, list[Any]]:
    """Returns the dataset that has the records, and all the steps that a sample goes through."""
    if not _is_mixing(dataset):
        return dataset, declared_steps(dataset)
    declare(
        dataset,
        reads="pipeline_types _skip_type_keys max_refetch",
        ignores="dataset pipeline num_samples _fully_initialized",
        supplying=["full_init"],
    )
    inner, skipped = dataset.dataset, dataset._skip_type_keys or ()
    require(hasattr(inner, "serialize_data"), dataset, f"a {type(inner).__name__} in it")
    named = zip(dataset.pipeline, dataset.pipeline_types, strict=True)
    return inner, [*declared_steps(inner), *(step for step, name in named if name not in skipped)]


def _copy_of(dataset: Any) -> Any:
    if not _is_mixing(dataset):
        return copy_of(dataset)
    lists = {name: copy.copy(getattr(dataset, name)) for name in ("pipeline_types", "_skip_type_keys")}
    return with_attributes(
        dataset, pipeline=copy.deepcopy(dataset.pipeline), dataset=copy_of(dataset.dataset), **lists
    )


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


class MmDet(MmEngineTranslation):
    def __init__(self, dataset: Any) -> None:
        inner, steps = _listed_steps(dataset)
        super().__init__(dataset, inner)
        self.class_count = len(inner._metainfo.get("classes") or ())
        load, self._pack = taken_image_loader(steps), taken(steps, -1, _PACK, reads="meta_keys")
        require(
            _UNKNOWN_METADATA.isdisjoint(self._pack.meta_keys),
            self._pack,
            f"meta_keys={self._pack.meta_keys}",
        )
        names = [full_name(type(step)) for step in steps]
        # In evaluation LoadAnnotations comes last, so that the labels stay in the file's coordinates.
        self._late = taken(steps, -1, _LOAD_LABELS, _OF_LABELS) if names[1:][-1:] == [_LOAD_LABELS] else None
        early = taken(steps, 0, _LOAD_LABELS, _OF_LABELS) if names[:1] == [_LOAD_LABELS] else None
        if early is not None:
            require_values(early, with_bbox=True, with_label=True, with_seg=False, box_type="hbox")
            require(early.poly2mask or not early.with_mask, early, "poly2mask=False")
        self._has_labels = early is not None
        has_masks = early is not None and early.with_mask
        self._state = PipelineState(
            is_float=load.to_float32, has_labels=self._has_labels, has_masks=has_masks
        )
        self._translate(steps)
        self.is_random, self.warm_up = self._state.is_random, self._state.warm_up
        self.replaces_samples = self._state.replaces_samples
        self._layout = Layout(
            inner=inner,
            outer=dataset if _is_mixing(dataset) else None,
            loading=[load, early] if early else [load],
            middle=steps,
            packing=[self._late, self._pack] if self._late else [self._pack],
        )
        self.conventions = Conventions(
            applies_exif=True,
            is_opencv=True,
            bgr=True,
            crowds=self._has_labels,
            masks="bits" if has_masks else "none",
            follows_mmdet=True,
        )
        self._reads_instances = not self._has_labels or "instances" in self._pack.meta_keys

    def _translate(self, steps: list[Any]) -> None:
        state, inner = self._state, self._inner
        state.tries = 1 if inner.test_mode else inner.max_refetch + 1
        for step in steps:
            if state.inner_steps is None and not any(step is each for each in inner.pipeline.transforms):
                state.inner_steps, state.inner_may_lose_boxes = list(state.steps), state.may_lose_boxes
                state.tries = self.dataset.max_refetch
            state.steps += TABLE.translate([step], state)

    def trials(self, probes: Probes) -> Iterator[Trial]:
        return self._layout.trials(probes)

    def script(self, calls: Call, units_of: Callable[[Call], list[float]]) -> list[float]:
        return units_of(with_partners_in_steps(calls))

    def comparable(self, batch: Any) -> Any:
        listed = (
            batch["data_samples"] if isinstance(batch, dict) else [each["data_samples"] for each in batch]
        )
        for data in listed if self._state.has_masks else ():
            parts = data.gt_instances.masks, data.ignored_instances.masks
            for masks in parts:
                # MinIoURandomCrop leaves the size of no masks as it was, and any crop gives NumPy's integers.
                if self._state.has_iou_crop and not any(map(len, parts)):
                    masks.masks = masks.masks.reshape(0, 0, 0)
                    masks.height = masks.width = 0
                masks.height, masks.width = int(masks.height), int(masks.width)
        return batch

    def snapshot(self) -> "MmDet":
        return MmDet(_copy_of(self.dataset))

    def records(self) -> Iterator[dict[str, Any]]:
        for row in range(len(self._inner)):
            info = self._inner.get_data_info(row)
            yield canonical_record(row, info, has_labels=self._has_labels, has_masks=self._state.has_masks)

    def steps(self, variant: Hashable) -> list[Step]:
        return [*self._state.steps, *([t.Normalize()] if self._state.is_float else [])]

    def _results(self, batch: RenderedBatch, at: int) -> dict[str, Any]:
        """Returns what PackDetInputs would be given, but for the image and the labels."""
        index = batch.rows.item(at)  # another than the sampler's, if a step has refused that
        results: dict[str, Any]
        if self._stored is None or self._reads_instances:
            results = self._inner.get_data_info(index)
            for instance in results.get("instances", ()) if self._state.has_masks else ():
                if usable_mask(instance["mask"]) is None:
                    instance["ignore_flag"] = 1
        else:
            results = self._stored.without(index, "instances")
            results["sample_idx"] = index
        return results | geometry_of(batch, at, self._state.has_resize, self._state.flip_direction)

    def _data_sample(self, batch: RenderedBatch, at: int) -> Any:
        results = self._results(batch, at)
        if not self._has_labels:
            return self._pack(self._late(results) if self._late else results)["data_samples"]
        start, end = batch.offset_list[at : at + 2]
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
