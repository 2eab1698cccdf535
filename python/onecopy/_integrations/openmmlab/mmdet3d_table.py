"""Translates the lidar datasets of mmdetection3d 1, and makes the samples that its Pack3DDetInputs would."""

import pickle
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import torch

from onecopy._errors import failure_text
from onecopy._fast import (
    BatchMaker,
    Call,
    Database,
    Draw,
    Indices,
    Order,
    PointTranslation,
    Probes,
    Trial,
    declare,
    full_name,
    odd_frame_record,
    require,
    require_values,
    units_of,
)
from onecopy._fast.point_steps import PointSteps
from onecopy._integrations.openmmlab import mmdet3d_records as records
from onecopy._integrations.openmmlab.mmdet3d_records import Info
from onecopy._integrations.openmmlab.mmdet3d_steps import Pipeline, taken_point_loader, translate
from onecopy._integrations.openmmlab.mmdet3d_trials import TOLERANCE, are_alike, trials_of
from onecopy._integrations.openmmlab.mmengine_table import (
    MmEngineRecords,
    copy_of,
    declared_steps,
    is_pseudo_collate,
    taken,
)
from onecopy._integrations.snapshots import with_attributes
from onecopy.vision._engine import Cloud, PointBatch
from onecopy.vision._frameworks import mmdet3d

_PACK = "mmdet3d.datasets.transforms.formating.Pack3DDetInputs"
_PACKED = frozenset({"points", "gt_bboxes_3d", "gt_labels_3d"})

Batch = dict[str, Any]


def _joined(batches: list[Batch]) -> Batch:
    return {
        "data_samples": [each for batch in batches for each in batch["data_samples"]],
        "inputs": {"points": [each for batch in batches for each in batch["inputs"]["points"]]},
    }


def _calls_of(call: Call, step: object) -> Iterator[Call]:
    if call.thing is step:
        yield call
    for item in call.items:
        if isinstance(item, Call):
            yield from _calls_of(item, step)


class MmDet3d(MmEngineRecords[PointBatch], PointTranslation):
    tolerance = TOLERANCE
    join_batches = staticmethod(_joined)

    def __init__(self, dataset: Any) -> None:
        steps = declared_steps(dataset)
        super().__init__(dataset, dataset)
        declare(
            dataset,
            reads="filter_empty_gt show_ins_var box_type_3d box_mode_3d",
            ignores="data_root _indices",
        )
        require_values(dataset, show_ins_var=False)
        pipeline = self._pipeline = Pipeline(PointSteps(layout=taken_point_loader(steps)))
        pack = taken(steps, -1, _PACK, "keys meta_keys")
        self._keys, self._meta_keys = frozenset(pack.keys), tuple(pack.meta_keys)
        translate(steps, pipeline)
        require("points" in self._keys and self._keys <= _PACKED, pack, f"keys={pack.keys}")
        require(_PACKED.isdisjoint(self._meta_keys), pack, f"meta_keys={pack.meta_keys}")
        if pipeline.has_labels:
            boxes = dataset.get_data_info(0)["ann_info"]["gt_bboxes_3d"]
            require(full_name(type(boxes)) == records.LIDAR_BOXES, dataset, f"{type(boxes).__name__}")
            pipeline.change(has_velocities=boxes.box_dim == 9)
        if dataset.filter_empty_gt and not dataset.test_mode:
            require(pipeline.has_labels, dataset, "filter_empty_gt=True, and loads no labels")
            pipeline.change(replacements=int(dataset.max_refetch))
            pipeline.is_random = True
        self.steps, self.is_random = pipeline.steps, pipeline.is_random
        self.has_own_generators = self.steps.paste is not None  # its cursors
        self._constants = {
            "box_type_3d": dataset.box_type_3d,
            "box_mode_3d": dataset.box_mode_3d,
        } | pipeline.fixed

    @property
    def record_settings(self) -> Hashable:
        steps = self.steps
        reads = (
            steps.sweeps is not None,
            steps.has_velocities,
            bool(steps.paste and steps.paste.follows_ground),
        )
        return reads, self._pipeline.has_labels, self._meta_keys, repr(self._constants)

    def snapshot(self) -> "MmDet3d":
        # A deep copy would take the whole object database along.
        pipeline = self.dataset.pipeline
        steps = [with_attributes(step) for step in pipeline.transforms]
        return MmDet3d(copy_of(self.dataset, with_attributes(pipeline, transforms=steps)))

    def records(self) -> Iterator[Info]:
        for row in range(len(self.dataset)):
            info = self.dataset.get_data_info(row)
            try:
                records.require_plain(info)
                yield records.record_of(
                    info | self._constants, self.steps, self._pipeline.has_labels, self._meta_keys
                )
            except (
                ValueError,
                TypeError,
                KeyError,
                IndexError,
                AttributeError,
                pickle.PicklingError,
            ) as error:
                yield odd_frame_record(f"record {row} is not as onecopy knows them ({failure_text(error)})")

    def database(self) -> Database:
        return records.database_of(self._pipeline.sampler, self.steps.has_velocities)

    def trials(self, probes: Probes) -> Iterator[Trial]:
        return trials_of(self.dataset, self.steps, probes.folder)

    def script(self, calls: Call, units_of_call: Callable[[Call], list[float]]) -> list[float]:
        """The threads shuffle only the frame that they keep, and so last of all."""
        shuffles = list(_calls_of(calls, self._pipeline.shuffle)) if self._pipeline.shuffle else []
        last = [item for call in shuffles[-1:] for item in call.items if isinstance(item, Draw)]
        return units_of_call(calls) + units_of(last)

    def _drawn(self, cloud: Cloud) -> Info:
        """Returns what the steps note of their draws."""
        flow: list[str] = []
        drawn: Info = {"transformation_3d_flow": flow} if self._pipeline.flow else {}
        for step in self._pipeline.flow:
            if step == "move":
                flow += "RST"
                drawn["pcd_rotation"] = torch.from_numpy(cloud.rotation)
                drawn["pcd_rotation_angle"] = cloud.angle
                drawn["pcd_scale_factor"] = cloud.scale
                drawn["pcd_trans"] = np.array(cloud.shift)
            else:
                flow += ["HF"] * cloud.mirrors_y + ["VF"] * cloud.mirrors_x
                drawn["pcd_horizontal_flip"] = cloud.mirrors_y
                drawn["pcd_vertical_flip"] = cloud.mirrors_x
        return {key: value for key, value in drawn.items() if key in self._meta_keys}

    def _data_sample(self, cloud: Cloud) -> Any:
        metadata, ground_truth = pickle.loads(cloud.note)
        instances = {}
        if self._pipeline.has_labels and "gt_bboxes_3d" in self._keys:
            instances["bboxes_3d"] = mmdet3d.lidar_boxes(cloud.boxes)
        if self._pipeline.has_labels and "gt_labels_3d" in self._keys:
            instances["labels_3d"] = torch.from_numpy(cloud.labels)
        return mmdet3d.data_sample(metadata | self._drawn(cloud), instances, ground_truth)

    def sample_in(self, batch: PointBatch, numbers: list[int], index: int, order: Order) -> Any:
        cloud = batch.clouds[numbers[0]]
        return {"data_samples": self._data_sample(cloud), "inputs": {"points": batch.points(cloud)}}

    def _batch(self, indices: Indices, batch: PointBatch, pins: bool) -> Batch:
        """torch would pin only the points, and the threads have done that."""
        return {
            "data_samples": list(map(self._data_sample, batch.clouds)),
            "inputs": {"points": list(map(batch.points, batch.clouds))},
        }

    def batch_maker(self, collate_fn: object) -> BatchMaker[PointBatch] | None:
        return self._batch if is_pseudo_collate(collate_fn) else None

    def with_their_ties(self, ours: Any, theirs: Any) -> Any:
        """One pass rounds otherwise than many, so a point may fall on the other side of a range's edge."""
        own, expected = ours["inputs"]["points"], theirs["inputs"]["points"]
        is_batch = isinstance(own, list)
        is_alike = (
            len(own) == len(expected) and all(map(are_alike, own, expected))
            if is_batch
            else are_alike(own, expected)
        )
        return ours | {"inputs": {"points": expected}} if is_alike else ours
