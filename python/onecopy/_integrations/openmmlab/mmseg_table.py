"""Translates the datasets of mmsegmentation 1, and makes the samples that its PackSegInputs would."""

import os
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch

from onecopy._fast import (
    Conventions,
    Probes,
    Trial,
    declare,
    full_name,
    require,
    require_values,
)
from onecopy._integrations.openmmlab.mmengine_table import (
    MmEngineTranslation,
    copy_of,
    declared_steps,
    geometry_of,
    taken,
    taken_image_loader,
)
from onecopy._integrations.openmmlab.mmseg_records import Info, canonical_record, label_values
from onecopy._integrations.openmmlab.mmseg_steps import TABLE, PipelineState
from onecopy._integrations.openmmlab.mmseg_trials import OF_PIPELINE, trials_of
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._frameworks import mmseg
from onecopy.vision._transforms import Step

_LOAD_LABELS = "mmseg.datasets.transforms.loading.LoadAnnotations"
_PACK = "mmseg.datasets.transforms.formatting.PackSegInputs"
# mmsegmentation's steps leave these behind for PackSegInputs, and ours do not.
_UNKNOWN_METADATA = frozenset(
    {
        *("img", "gt_seg_map", "seg_fields", "swap_seg_labels"),
        *("keep_ratio", "scale", "scale_idx", "pad_fixed_size", "pad_size_divisor"),
    }
)


def _taken_label_loader(steps: list[Any], at: int) -> Any:
    load = taken(steps, at, _LOAD_LABELS, "with_bbox with_label with_seg with_keypoints imdecode_backend")
    # At its first call it notes the records' `reduce_zero_label`.
    declare(load, reads="backend_args file_client_args", ignores="reduce_zero_label")
    require_values(load, with_bbox=False, with_label=False, with_seg=True, with_keypoints=False)
    return load


def _label_values(dataset: Any, load: Any) -> tuple[int, ...]:
    """Returns the label of each value in the masks, which the threads must be able to read."""
    require_values(load, imdecode_backend="pillow", backend_args=None, file_client_args=None)
    first = dataset.get_data_info(0)
    ending = os.path.splitext(first["seg_map_path"])[1]
    require(ending.lower() == ".png", dataset, f"masks in {ending} files, and not in PNGs")
    is_agreed = load.reduce_zero_label in (None, first["reduce_zero_label"])
    require(is_agreed, load, "another reduce_zero_label than the dataset")
    return label_values(first)


class MmSeg(MmEngineTranslation):
    tolerance = OF_PIPELINE

    def __init__(self, dataset: Any) -> None:
        steps = declared_steps(dataset)
        super().__init__(dataset, dataset)
        # Its own attributes have gone into the records.
        declare(dataset, ignores="label_map reduce_zero_label ignore_index")
        self._loading, self._packing = [taken_image_loader(steps)], [taken(steps, -1, _PACK, "meta_keys")]
        require_values(self._loading[0], to_float32=False)
        self._meta_keys = keys = self._packing[0].meta_keys
        require(_UNKNOWN_METADATA.isdisjoint(keys), self._packing[0], f"meta_keys={keys}")
        names = [full_name(type(step)) for step in steps]
        labels: tuple[int, ...] = ()
        # In evaluation LoadAnnotations comes last, so that the labels keep their size. It runs as it is.
        if names[1:][-1:] == [_LOAD_LABELS]:
            self._packing.insert(0, _taken_label_loader(steps, -1))
        elif names[:1] == [_LOAD_LABELS]:
            self._loading.append(_taken_label_loader(steps, 0))
            labels = _label_values(dataset, self._loading[-1])
        self._middle, self._state = steps, PipelineState(has_labels=bool(labels))
        self._steps = TABLE.translate(steps, self._state)
        self.is_random, self._has_labels = self._state.is_random, self._state.has_labels
        self.conventions = Conventions(applies_exif=True, is_opencv=True, bgr=True, label_values=labels)

    def snapshot(self) -> "MmSeg":
        return MmSeg(copy_of(self.dataset))

    def records(self) -> Iterator[Info]:
        for row in range(len(self.dataset)):
            yield canonical_record(row, self.dataset.get_data_info(row), self.conventions.label_values)

    def steps(self, variant: Hashable) -> list[Step]:
        return self._steps

    def trials(self, probes: Probes) -> Iterator[Trial]:
        return trials_of(self.dataset, self._loading, self._middle, self._packing, probes)

    def _results(self, batch: RenderedBatch, at: int) -> Info:
        """Returns what PackSegInputs would be given, but for the image and the labels."""
        results: Info = self.dataset.get_data_info(batch.rows.item(at))
        results |= geometry_of(batch, at, self._state.has_resize, self._state.flip_direction)
        if self._state.has_pad:
            results["pad_shape"] = (*results["img_shape"], 3)
        return results

    def _data_sample(self, batch: RenderedBatch, at: int) -> Any:
        results = self._results(batch, at)
        if (label_maps := batch.label_maps) is None:
            for step in self._packing:
                results = step(results)
            return results["data_samples"]
        height, width = batch.size_list[at]
        # The threads write a map of a ragged batch without padding, at the start of its place.
        own = label_maps.numpy()[at].reshape(-1)[: height * width].reshape(1, height, width)
        metadata = {name: results[name] for name in self._meta_keys if name in results}
        return mmseg.data_sample(metadata, torch.from_numpy(own.astype(np.int64)))
