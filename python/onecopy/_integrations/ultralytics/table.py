"""Ultralytics' YOLODataset: detection, segmentation, pose and oriented boxes."""

import math
import os
from collections.abc import Hashable, Iterator
from typing import Any, cast

import numpy as np
import torch

from onecopy import _core
from onecopy._errors import Error
from onecopy._fast import (
    Conventions,
    Frame,
    Obstacle,
    Order,
    Translation,
    full_name,
    is_tested_function,
    mirror_of,
    require,
    require_tested,
    require_values,
)
from onecopy._formats import records
from onecopy._integrations.ultralytics import ram_cache
from onecopy._integrations.ultralytics.steps import TABLE, ComposeState, last_steps
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks.ultralytics import OUTLINE_POINTS, rotated_boxes
from onecopy.vision._transforms import Step

_LABEL_KEYS = frozenset(
    {"im_file", "shape", "cls", "bboxes", "segments", "keypoints", "normalized", "bbox_format"}
)
# Added to each visibility, since Ultralytics keeps the place of a hidden keypoint and the threads do not.
_LIFT = np.array([0, 0, 1], np.float32)
_PLACEHOLDER = torch.zeros(0, dtype=torch.uint8)


def _annotations(label: dict[str, Any], height: int, width: int, are_oriented: bool) -> list[dict[str, Any]]:
    sides = np.array([width, height], np.float64)
    centres, extents = label["bboxes"][:, :2] * sides, label["bboxes"][:, 2:] * sides
    boxes, classes = np.hstack([centres - extents / 2, extents]).tolist(), label["cls"].ravel().tolist()
    found = [{"bbox": box, "category_id": int(each)} for box, each in zip(boxes, classes, strict=True)]
    for annotation, outline in zip(found, label["segments"], strict=False):
        points = (outline * sides).ravel().tolist()
        annotation |= {"oriented_box": points} if are_oriented else {"segmentation": [points]}
    if label["keypoints"] is not None:
        for annotation, points in zip(found, label["keypoints"] * [width, height, 1] + _LIFT, strict=True):
            annotation["keypoints"] = points.ravel().tolist()
    return found


def in_one_order(batch: Any) -> Any:
    """Instances are sorted by their masks' areas, and NumPy puts equal ones in any order."""
    if isinstance(batch, list):
        return list(map(in_one_order, batch))
    if "masks" not in batch:
        return batch
    order = np.argsort(
        (
            batch["bboxes"].double() @ torch.tensor([1, 0.7, 0.3, 0.1]).double() + 4 * batch["batch_idx"]
        ).numpy()
    )
    is_covered = batch["masks"].clamp(max=1)
    ordered = {name: batch[name][order] for name in ("bboxes", "cls")}
    return {**batch, **ordered, "masks": is_covered, "sem_masks": batch["sem_masks"] * is_covered}


class Ultralytics(Translation):
    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        require_tested(dataset)
        require_values(dataset, channels=3)
        self.wants_pixel_cache = ram_cache.is_put_off(dataset)
        require(type(dataset.transforms).__name__ == "Compose", dataset, "transforms that are no Compose")
        require_tested(dataset.transforms)
        *self._listed, self._format = dataset.transforms.transforms
        if full_name(type(self._format)) != "ultralytics.data.augment.Format":
            raise Obstacle(f"its last step is {full_name(type(self._format))}, and not Format")
        require_tested(self._format)
        self._so_far, _ = self._translated(self.order(0).variant)
        self.is_random, wanted = self._so_far.is_random, self._format
        points = range(dataset.data["kpt_shape"][0] if wanted.return_keypoint else 0)
        self.conventions = Conventions(
            applies_exif=True,
            is_opencv=True,
            masks="overlap" if wanted.return_mask else "none",
            mask_ratio=wanted.mask_ratio if wanted.return_mask else 1,
            mirror=mirror_of((points and self._so_far.flip_idx) or points),
            oriented_boxes=wanted.return_obb,
            outline_points=OUTLINE_POINTS,
        )

    def _translated(self, variant: Hashable) -> tuple[ComposeState, list[Step]]:
        load = t.ResizeLongestEdge(self.dataset.imgsz)
        so_far = ComposeState(load, self.dataset.use_keypoints, cast(tuple[int, int] | None, variant))
        return so_far, [load, *TABLE.translate(self._listed, so_far), *last_steps(self._format, so_far)]

    def steps(self, variant: Hashable) -> list[Step]:
        return self._translated(variant)[1]

    def holder(self) -> object:
        return self.dataset.labels

    def records(self) -> Iterator[dict[str, Any]]:
        for index, label in enumerate(self.dataset.labels):
            if label.keys() - _LABEL_KEYS or not label["normalized"] or label["bbox_format"] != "xywh":
                raise Obstacle(f"the label of {label['im_file']} has a form that onecopy does not know")
            record = {"id": index, "file_name": records.stored_name(label["im_file"])}
            try:
                height, width = label.get("shape") or _core.upright_size(os.fsencode(label["im_file"]))
            except Error as error:
                yield {**record, "fault": str(error)}
                continue
            annotations = _annotations(label, height, width, self.conventions.oriented_boxes)
            yield {**record, "height": int(height), "width": int(width), "annotations": annotations}

    def _rect_shape(self, index: int) -> Any:
        return self.dataset.batch_shapes[self.dataset.batch[index]]

    def order(self, index: int) -> Order:
        return Order([index], tuple(self._rect_shape(index).tolist()) if self.dataset.rect else None)

    def _metadata(self, index: int, frame: Frame) -> dict[str, Any]:
        sides, longest = frame.original_size, self.dataset.imgsz
        ratios = tuple(min(math.ceil(side * (longest / max(sides))), longest) / side for side in sides)
        found = {
            "im_file": self.dataset.im_files[index],
            "ori_shape": sides,
            "resized_shape": frame.size,
            "ratio_pad": ratios,
        }
        if self._so_far.is_letterboxed:
            found["ratio_pad"] = ratios, tuple(map(round, frame["matrices"][:2, 2].tolist()))
        if self.dataset.rect:
            found["resized_shape" if self._so_far.is_letterboxed else "rect_shape"] = self._rect_shape(index)
        return found

    def _labels(self, frame: Frame) -> dict[str, Any]:
        height, width = frame.size
        corners, classes = frame["boxes"], frame["labels"].astype(np.float32)
        boxes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
        boxes /= np.array([width, height, width, height], np.float32)
        found = {"cls": classes[:, None], "bboxes": boxes, "batch_idx": np.zeros_like(classes)}
        if self.conventions.mirror:
            found["keypoints"] = np.maximum(frame["keypoints"] - _LIFT, 0) / np.array(
                [width, height, 1], np.float32
            )
        if self._format.return_mask:
            instances = frame["instance_maps"]
            dtype = np.float32 if not len(classes) else np.uint8 if len(classes) < 256 else np.int32
            found["masks"] = instances[None].astype(dtype)
            # Its own loader gives the background the last instance's class.
            found["sem_masks"] = np.concatenate([classes[-1:].sum(keepdims=True), classes]).take(instances)
        tensors = {name: torch.from_numpy(array) for name, array in found.items()}
        if self.conventions.oriented_boxes:
            tensors["bboxes"] = rotated_boxes(torch.from_numpy(frame["oriented_boxes"]), frame.size)
        return tensors

    def sample(self, index: int, order: Order, frames: list[Frame], has_images: bool = True) -> Any:
        [frame] = frames
        image = torch.from_numpy(frame.image) if has_images else _PLACEHOLDER
        return {**self._metadata(index, frame), "img": image, **self._labels(frame)}

    def comparable(self, batch: Any) -> Any:
        return in_one_order(batch)

    def stacks(self, collate_fn: Any, batch_size: int) -> bool:
        return is_tested_function(collate_fn, "ultralytics.data.dataset.YOLODataset.collate_fn")

    def with_images(self, batch: Any, images: Any) -> Any:
        return {**batch, "img": images}
