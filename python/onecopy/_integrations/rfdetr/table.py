"""Translates RF-DETR's COCO dataset, for boxes. Its collate_fn copies the images, so it runs in workers."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch

from onecopy._fast import (
    Conventions,
    Frame,
    Order,
    Table,
    Translation,
    require,
    require_tested,
    require_values,
)
from onecopy._formats import records
from onecopy._integrations.torchvision import steps as torchvision_steps
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common, detr
from onecopy.vision._transforms import Step

_OWN = "rfdetr.datasets._torchvision"
TABLE = Table["RfDetr"]()


@TABLE.entry(f"{_OWN}.Compose")
def _compose(step: Any, own: "RfDetr") -> list[Step]:
    return TABLE.translate(step.transforms, own)


def _choice(steps: list[Any], weights: list[float] | None, own: "RfDetr") -> list[Step]:
    own.is_random |= len(steps) > 1
    own.so_far.depth += 1
    choices = [TABLE.translate([each], own) for each in steps]
    own.so_far.depth -= 1
    return [t.RandomChoice(choices, weights=weights)]


@TABLE.entry(f"{_OWN}.RandomSelect")
def _select(step: Any, own: "RfDetr") -> list[Step]:
    return _choice([step.transform1, step.transform2], [step.p, 1 - step.p], own)


@TABLE.entry(f"{_OWN}.RandomChoice")
def _any_of(step: Any, own: "RfDetr") -> list[Step]:
    return _choice(step.transforms, None, own)


@TABLE.entry(f"{_OWN}.Resize")
def _resize(step: Any, own: "RfDetr") -> list[Step]:
    own.so_far.takes(step, "Pillow image")
    return [t.Resize(step.size)]


@TABLE.entry(f"{_OWN}.RandomResize")
def _shortest_edge(step: Any, own: "RfDetr") -> list[Step]:
    own.so_far.takes(step, "Pillow image")
    require_values(step, max_size=None)
    own.is_random |= len(step.sizes) > 1
    return [detr.rf_detr_resize(step.sizes)]


@TABLE.entry(f"{_OWN}.RandomSizedCrop")
def _crop(step: Any, own: "RfDetr") -> list[Step]:
    own.so_far.takes(step, "Pillow image")
    own.is_random = True
    low, high = step.min_max_height
    return [common.RandomSizeCrop(low, high, is_square=True), t.Resize(step.size)]


@TABLE.entry(f"{_OWN}.RandomHorizontalFlip")
def _flip(step: Any, own: "RfDetr") -> list[Step]:
    own.so_far.takes(step, "Pillow image")
    own.is_random = True
    return [t.RandomFlip(step.p)]


@TABLE.entry("torchvision.transforms.v2._type_conversion.ToImage", "torchvision.transforms.v2._misc.ToDtype")
def _of_torchvision(step: Any, own: "RfDetr") -> list[Step]:
    return torchvision_steps.TABLE.translate([step], own.so_far)


@TABLE.entry("rfdetr.datasets.transforms.Normalize")
def _normalize(step: Any, own: "RfDetr") -> list[Step]:
    own.has_shares = True
    return torchvision_steps.TABLE.translate([step._normalize], own.so_far)


class RfDetr(Translation):
    """An instance's native label is its position among the image's annotations, which have the rest."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        require_tested(dataset, supplying=["_load_target", "_image_path"])
        require_tested(dataset.prepare)
        require_values(dataset.prepare, include_masks=False, include_keypoints=False)
        require_values(dataset, _num_channels=3)
        self.so_far, self.has_shares = torchvision_steps.ImageState(), False
        self._steps = [*TABLE.translate([dataset._transforms], self), *self.so_far.last_steps()]
        require(self.has_shares, dataset, "no Normalize")
        self.pixel_step = 1 / min(self.so_far.std)
        self.conventions = Conventions(
            applies_exif=True, is_opencv=False, reduces=dataset._draft_size is not None
        )

    def _record(self, index: int) -> dict[str, Any]:
        image_id = self.dataset.ids[index]
        annotations = [
            {"bbox": each["bbox"], "category_id": at, "iscrowd": each.get("iscrowd", 0)}
            for at, each in enumerate(self.dataset._load_target(image_id))
        ]
        name = records.stored_name(self.dataset._image_path(image_id))
        return {"id": image_id, "file_name": name, "annotations": annotations}

    def holder(self) -> object:
        return self.records()

    def records(self) -> Iterator[dict[str, Any]]:
        return map(self._record, range(len(self.dataset.ids)))

    def record_fingerprint(self, index: int) -> Hashable:
        record = self._record(index)
        instances = ((*each["bbox"], each["iscrowd"]) for each in record["annotations"])
        return record["id"], record["file_name"], *instances

    def steps(self, variant: Hashable) -> list[Step]:
        return self._steps

    def sample(self, index: int, order: Order, frames: list[Frame], has_images: bool = True) -> Any:
        [frame], image_id, labels = frames, self.dataset.ids[index], self.dataset.prepare.cat2label
        listed = self.dataset._load_target(image_id)
        kept = [listed[at] for at in frame["labels"].tolist()]
        (height, width), corners, matrix = frame.size, frame["boxes"], frame["matrices"]
        sides, original = corners[:, 2:] - corners[:, :2], frame.original_size
        scale = abs(matrix[0, 0] * matrix[1, 1])
        # A crop makes each area that of its box.
        is_whole = math.isclose(scale * original[0] * original[1], height * width)
        areas = np.array([each["area"] * scale for each in kept], np.float32) if is_whole else sides.prod(1)
        classes = [each["category_id"] if labels is None else labels[each["category_id"]] for each in kept]
        target = {
            "boxes": np.hstack([corners[:, :2] + sides / 2, sides])
            / np.array([width, height] * 2, np.float32),
            "labels": np.array(classes, np.int64),
            "image_id": np.array([image_id]),
            "area": areas,
            "iscrowd": np.zeros(len(kept), np.int64),
            "orig_size": np.array(original),
            "size": np.array(frame.size),
        }
        tensors = {name: torch.from_numpy(array) for name, array in target.items()}
        return self.so_far.in_form(frame.image), tensors
