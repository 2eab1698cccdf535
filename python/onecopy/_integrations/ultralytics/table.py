"""Translates Ultralytics' YOLODataset: detection, segmentation, pose and oriented boxes."""

import copy
import os
import random
from collections.abc import Hashable, Iterator
from typing import Any, cast

import numpy as np
import torch

from onecopy import _core
from onecopy._errors import Error
from onecopy._fast import (
    BatchMaker,
    Conventions,
    Frame,
    Order,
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
from onecopy._integrations.ultralytics.batches import VISIBILITY_LIFT, BatchFormat
from onecopy._integrations.ultralytics.steps import TABLE, ComposeState, last_steps
from onecopy.vision import _transforms as t
from onecopy.vision._engine import Extras
from onecopy.vision._frameworks.ultralytics import OUTLINE_POINTS
from onecopy.vision._transforms import Step

_LABEL_KEYS = frozenset(
    {"im_file", "shape", "cls", "bboxes", "segments", "keypoints", "normalized", "bbox_format"}
)
# A snapshot copies these attributes of a dataset in depth, where it has them.
_EDITABLE = ("labels", "im_files", "npy_files", "data", "batch", "batch_shapes")
# These hold decoded images, or say which are held. Loading a sample changes them, but never an image.
_BUFFERS = ("ims", "im_hw0", "im_hw", "buffer")


def _hashable(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype.char, value.tobytes()
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


def _annotations(label: dict[str, Any], height: int, width: int, are_oriented: bool) -> list[dict[str, Any]]:
    sides = np.array([width, height], np.float64)
    centres, extents = label["bboxes"][:, :2] * sides, label["bboxes"][:, 2:] * sides
    boxes, classes = np.hstack([centres - extents / 2, extents]).tolist(), label["cls"].ravel().tolist()
    found = [{"bbox": box, "category_id": int(each)} for box, each in zip(boxes, classes, strict=True)]
    for annotation, outline in zip(found, label["segments"], strict=False):
        points = (outline * sides).ravel().tolist()
        annotation |= {"oriented_box": points} if are_oriented else {"segmentation": [points]}
    if label["keypoints"] is not None:
        for annotation, points in zip(
            found, label["keypoints"] * [width, height, 1] + VISIBILITY_LIFT, strict=True
        ):
            annotation["keypoints"] = points.ravel().tolist()
    return found


def in_one_order(batch: Any) -> Any:
    """Hides the order of the instances. They are sorted by area, and NumPy puts equal ones in any order."""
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
        self.wants_pixel_cache = dataset.cache == "ram"
        require(type(dataset.transforms).__name__ == "Compose", dataset, "transforms that are no Compose")
        require_tested(dataset.transforms)
        *self._listed, self._format = dataset.transforms.transforms
        if full_name(type(self._format)) != "ultralytics.data.augment.Format":
            raise Unsupported(f"its last step is {full_name(type(self._format))}, and not Format")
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
        self.extras = Extras(relative_to="image", class_maps=wanted.return_mask, collates_maps=True)
        self._batch_format = BatchFormat(
            dataset=dataset,
            is_letterboxed=self._so_far.is_letterboxed,
            has_keypoints=bool(points),
            has_oriented_boxes=wanted.return_obb,
        )

    def _translated(self, variant: Hashable) -> tuple[ComposeState, list[Step]]:
        load = t.ResizeLongestEdge(self.dataset.imgsz)
        so_far = ComposeState(load, self.dataset.use_keypoints, cast(tuple[int, int] | None, variant))
        return so_far, [load, *TABLE.translate(self._listed, so_far), *last_steps(self._format, so_far)]

    def steps(self, variant: Hashable) -> list[Step]:
        return self._translated(variant)[1]

    def holder(self) -> object:
        return iter([self.dataset.labels, self.dataset.im_files])

    def records(self) -> Iterator[dict[str, Any]]:
        for index, label in enumerate(self.dataset.labels):
            # It opens the file that `im_files` names, whatever the label says.
            if (opened := self.dataset.im_files[index]) != label["im_file"]:
                raise Unsupported(f"it loads {opened} for the label of {label['im_file']}")
            if label.keys() - _LABEL_KEYS or not label["normalized"] or label["bbox_format"] != "xywh":
                raise Unsupported(f"the label of {label['im_file']} has a form that onecopy does not know")
            record = {"id": index, "file_name": records.stored_name(label["im_file"])}
            try:
                height, width = label.get("shape") or _core.upright_size(os.fsencode(label["im_file"]))
            except Error as error:
                yield {**record, "fault": str(error)}
                continue
            annotations = _annotations(label, height, width, self.conventions.oriented_boxes)
            yield {**record, "height": int(height), "width": int(width), "annotations": annotations}

    def record_fingerprint(self, index: int) -> Hashable:
        return self.dataset.im_files[index], _hashable(list(self.dataset.labels[index].items()))

    def snapshot(self) -> "Ultralytics":
        own = vars(self.dataset)
        copies = {name: copied_records(own[name]) for name in _EDITABLE if name in own}
        copies |= {name: list(own[name]) for name in _BUFFERS if type(own.get(name)) is list}
        dataset = with_attributes(self.dataset, **copies)
        # The steps that mix refer to their dataset.
        dataset.transforms = copy.deepcopy(self.dataset.transforms, {id(self.dataset): dataset})
        return Ultralytics(dataset)

    def draw_seed(self) -> int:
        return random.getrandbits(32)

    @property
    def has_orders(self) -> bool:
        return bool(self.dataset.rect)

    def order(self, index: int) -> Order:
        if not self.dataset.rect:
            return Order([index])
        return Order([index], tuple(self.dataset.batch_shapes[self.dataset.batch[index]].tolist()))

    def sample(self, index: int, order: Order, frames: list[Frame]) -> Any:
        [frame] = frames
        return self._batch_format.sample(index, frame.batch, frame.number)

    def batch_maker(self, collate_fn: object) -> BatchMaker | None:
        is_stock = is_tested_function(collate_fn, "ultralytics.data.dataset.YOLODataset.collate_fn")
        return self._batch_format.batch if is_stock else None

    def comparable(self, batch: Any) -> Any:
        return in_one_order(batch)
