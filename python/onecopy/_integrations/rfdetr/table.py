"""Translates RF-DETR's COCO dataset, for boxes. Its collate_fn copies the images, so it runs in workers."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch

from onecopy._fast import (
    Conventions,
    Frame,
    NotNative,
    Order,
    Table,
    Translation,
    declare,
    require,
    require_values,
)
from onecopy._formats import records
from onecopy._integrations.rfdetr.targets import target_of
from onecopy._integrations.torchvision import steps as torchvision_steps
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common, detr
from onecopy.vision._transforms import Step

_OWN = "rfdetr.datasets._torchvision"
_JPEG_START = b"\xff\xd8"
_FIELDS = ("boxes", "labels", "image_id", "area", "iscrowd", "orig_size", "size")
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
    own.resizes += 1
    return [t.Resize(step.size)]


@TABLE.entry(f"{_OWN}.RandomResize")
def _shortest_edge(step: Any, own: "RfDetr") -> list[Step]:
    own.so_far.takes(step, "Pillow image")
    own.resizes += 1
    own.is_random |= len(step.sizes) > 1
    return [detr.rf_detr_resize(step.sizes, step.max_size)]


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
    require(not own.has_shares, step, "another before it")
    require(len(step._mean) == 3, step, f"{len(step._mean)} means")
    own.has_shares = True
    return torchvision_steps.TABLE.translate([step._normalize], own.so_far)


class RfDetr(Translation):
    """The threads make only the image. Its annotations are read when the sample is made."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        declare(dataset, supplying=["_load_target", "_image_path"])
        declare(dataset.prepare)
        require_values(dataset.prepare, include_masks=False, include_keypoints=False)
        require_values(dataset, _num_channels=3)
        self.so_far, self.has_shares, self.resizes = torchvision_steps.ImageState(), False, 0
        self._steps = [*TABLE.translate([dataset._transforms], self), *self.so_far.last_steps()]
        require(self.has_shares, dataset, "no Normalize")
        # Each resize rounds the boxes anew, and so does a draft. Ground truth must be the same to the bit.
        is_rounded_once = self.resizes <= 1 and dataset._draft_size is None
        require(self.is_random or is_rounded_once, dataset, "several resizes or a draft_size, in evaluation")
        self.pixel_step = 1 / min(self.so_far.std)
        self.conventions = Conventions(
            applies_exif=True, is_opencv=False, reduces=dataset._draft_size is not None
        )

    def _record(self, index: int) -> dict[str, Any]:
        image_id = self.dataset.ids[index]
        return {"id": index, "file_name": records.stored_name(self.dataset._image_path(image_id)), "label": 0}

    def holder(self) -> object:
        return self.records()

    def records(self) -> Iterator[dict[str, Any]]:
        return map(self._record, range(len(self.dataset.ids)))

    def record_fingerprint(self, index: int) -> Hashable:
        path: Hashable = self.dataset._image_path(self.dataset.ids[index])
        return path

    def steps(self, variant: Hashable) -> list[Step]:
        return self._steps

    def _size_as_read(self, image_id: int, size: tuple[int, int]) -> tuple[int, ...]:
        """Returns a file's size as RF-DETR reads it: a JPEG is halved while it covers the draft."""
        draft = self.dataset._draft_size
        if draft is None or min(size) < 2 * draft:
            return size
        with open(self.dataset._image_path(image_id), "rb") as file:
            if file.read(len(_JPEG_START)) != _JPEG_START:
                return size
        reduction = max(each for each in (2, 4, 8) if each * draft <= min(size))
        return tuple(-(-side // reduction) for side in size)

    def sample(self, index: int, order: Order, frames: list[Frame]) -> Any:
        [frame], image_id = frames, self.dataset.ids[index]
        if type(image_id) is not int:
            raise NotNative(f"the image id {image_id!r} is no integer")
        target = target_of(frame, self.dataset._load_target(image_id), self.dataset.prepare.cat2label)
        target["image_id"] = np.array([image_id])
        target["orig_size"] = np.array(self._size_as_read(image_id, frame.original_size))
        target["size"] = np.array(frame.size)
        return self.so_far.in_form(frame.image), {name: torch.from_numpy(target[name]) for name in _FIELDS}
