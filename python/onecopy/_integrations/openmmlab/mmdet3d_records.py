"""Turns mmdetection3d's parsed records into frames and objects for the threads."""

import io
import os
import pickle
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onecopy._fast import Database, DatabaseObject, Sweep, Unsupported, frame_record, full_name
from onecopy._fast.point_steps import PointSteps

Info = dict[str, Any]

LIDAR_BOXES = "mmdet3d.structures.bbox_3d.lidar_box3d.LiDARInstance3DBoxes"
# The steps would act on these, or leave out a draw for them.
_NOT_IN_RECORDS = frozenset(
    {
        *("img", "centers_2d", "gt_bboxes_3d", "gt_labels_3d", "pts_instance_mask", "pts_semantic_mask"),
        *("pcd_scale_factor", "pcd_horizontal_flip", "pcd_vertical_flip", "transformation_3d_flow"),
    }
)


def _tensor_of(array: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(array)


class _NotePickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # torch's own pickle of a tensor takes longer to load than all the rest of a sample.
        return (_tensor_of, (value.numpy(),)) if type(value) is torch.Tensor else NotImplemented


def _metadata(results: Info, keys: Collection[str]) -> Info:
    """Looks for each key as Pack3DDetInputs does: among the results, or else in the cameras or the lidar."""
    found = {key: results[key] for key in keys if key in results}
    holders = list(results["images"].values()) if "images" in results else [results["lidar_points"]]
    for key in keys:
        if key not in found and (values := [each[key] for each in holders if key in each]):
            found[key] = values[0] if len(holders) == 1 else values
    return found


def _sweeps(info: Info) -> Iterator[Sweep]:
    for sweep in info["lidar_sweeps"]:
        matrix = np.array(sweep["lidar_points"]["lidar2sensor"], np.float64)
        pose = np.vstack([matrix[:3, :3], matrix[:3, 3]])
        yield Sweep(sweep["lidar_points"]["lidar_path"], pose, info["timestamp"] - sweep["timestamp"])


def _instances(info: Info, has_velocities: bool) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    boxes, labels = info["ann_info"]["gt_bboxes_3d"], info["ann_info"]["gt_labels_3d"]
    is_usual = full_name(type(boxes)) == LIDAR_BOXES and boxes.with_yaw and labels.dtype == np.int64
    if not is_usual or boxes.tensor.shape[1] != (9 if has_velocities else 7):
        raise ValueError("its boxes or labels are of another kind than the first frame's")
    return boxes.tensor.numpy(), labels


def record_of(results: Info, steps: PointSteps, has_labels: bool, meta_keys: Collection[str]) -> Info:
    """`results` is a record with all that is the same in each of its samples. It raises for an odd one."""
    note = io.BytesIO()
    _NotePickler(note, 5).dump((_metadata(results, meta_keys), results.get("eval_ann_info")))
    if steps.sweeps and "timestamp" not in results:
        raise ValueError("it has no timestamp")
    return frame_record(
        results["lidar_points"]["lidar_path"],
        note.getvalue(),
        sweeps=_sweeps(results) if steps.sweeps and "lidar_sweeps" in results else None,
        instances=_instances(results, steps.has_velocities) if has_labels else None,
        plane=results.get("plane") if steps.paste and steps.paste.follows_ground else None,
    )


def require_plain(info: Info) -> None:
    if odd := _NOT_IN_RECORDS & info.keys():
        raise ValueError(f"it has {min(odd)!r}")


def database_of(sampler: Any, has_velocities: bool) -> Database:
    """Returns the objects of a DataBaseSampler's quotas."""
    lists = [sampler.sampler_dict[name]._sampled_list for name in sampler.sample_classes]
    root, labels, shape = sampler.data_root or "", dict(sampler.cat2label), (9 if has_velocities else 7,)

    def objects() -> Iterator[DatabaseObject]:
        for infos in lists:
            for info in infos:
                path, box = os.path.join(root, info["path"]), info["box3d_lidar"]
                if box.shape != shape:
                    raise Unsupported(
                        f"the box of {path} has {len(box)} numbers, and a frame's have {shape[0]}"
                    )
                yield DatabaseObject(path, box, labels[info["name"]])

    return Database(
        "mmdetection3d's object database, for --fast", [*lists, str(root), labels, shape], objects
    )
