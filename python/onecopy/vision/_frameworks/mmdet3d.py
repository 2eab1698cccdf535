"""Makes the inputs of mmdetection3d's lidar models."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy.vision._frameworks.assembly import assembled
from onecopy.vision._frameworks.tensors import imported

Fields = dict[str, Any]

_PARTS = ("gt_instances_3d", "gt_instances", "gt_pts_seg")
# mmengine lists each of its properties under both names.
_DATA_FIELDS = frozenset({*_PARTS, *(f"_{name}" for name in _PARTS), "eval_ann_info"})


@functools.cache
def _classes() -> tuple[type, type, type, type]:
    structures = imported("mmdet3d.structures")
    instances = imported("mmengine.structures").InstanceData
    return structures.Det3DDataSample, structures.LiDARInstance3DBoxes, structures.PointData, instances


def _element(kind: type, fields: Fields) -> Any:
    return assembled(kind, {"_metainfo_fields": set(), "_data_fields": set(fields), **fields})


def lidar_boxes(boxes: NDArray[np.float32]) -> Any:
    attributes = {"tensor": imported("torch").from_numpy(boxes), "box_dim": boxes.shape[1], "with_yaw": True}
    return assembled(_classes()[1], attributes)


def data_sample(metadata: Fields, instances: Fields, ground_truth: Fields | None) -> Any:
    """Returns a `Det3DDataSample`. `ground_truth` is for the evaluation."""
    sample_class, _, points_class, instances_class = _classes()
    attributes = {
        "_metainfo_fields": set(metadata),
        "_data_fields": set(_DATA_FIELDS),
        "_gt_instances_3d": _element(instances_class, instances),
        "_gt_instances": _element(instances_class, {}),
        "_gt_pts_seg": _element(points_class, {}),
        "eval_ann_info": ground_truth,
        **metadata,
    }
    return assembled(sample_class, attributes)
