"""Translates RF-DETR's COCO dataset, for boxes.

Its collate_fn copies the images, so it runs in workers, unless the images are on the GPU.
"""

import copy
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch

from onecopy._fast import (
    Conventions,
    Draw,
    Frame,
    ImageTranslation,
    Move,
    NotNative,
    Order,
    Probes,
    Table,
    Trial,
    declare,
    has_stock_methods,
    is_function,
    require,
    require_values,
    units_of,
    without_arguments,
)
from onecopy._formats import records
from onecopy._integrations.rfdetr.targets import target_of
from onecopy._integrations.rfdetr.trials import trials_of
from onecopy._integrations.snapshots import copied_records, is_quick_to_copy, with_attributes
from onecopy._integrations.torchvision import steps as torchvision_steps
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common, detr
from onecopy.vision._transforms import Step

_OWN = "rfdetr.datasets._torchvision"
_COLLATES = ("rfdetr.utilities.tensors.collate_fn", "rfdetr.utilities.tensors._collate_with_block_size")
_SUPPLYING = ("_load_target", "_image_path")
_JPEG_START = b"\xff\xd8"
_FIELDS = ("boxes", "labels", "image_id", "area", "iscrowd", "orig_size", "size")
TABLE = Table["RfDetr"]()


@TABLE.entry(f"{_OWN}.Compose", reads="transforms")
def _compose(step: Any, own: "RfDetr") -> list[Step]:
    return TABLE.translate(step.transforms, own)


def _takes(step: Any, own: "RfDetr") -> None:
    own.so_far.takes(step, "Pillow image")
    own.tried.append(step)


def _choice(step: Any, steps: list[Any], weights: list[float] | None, own: "RfDetr") -> list[Step]:
    _takes(step, own)
    own.is_random |= len(steps) > 1
    own.so_far.depth += 1
    before, choices, counts = own.resizes, [], []
    for each in steps:
        own.resizes = before
        choices.append(TABLE.translate([each], own))
        counts.append(own.resizes)
    own.resizes = min(counts)
    own.so_far.depth -= 1
    return [t.RandomChoice(choices, weights=weights)]


@TABLE.entry(f"{_OWN}.RandomSelect", reads="transform1 transform2 p")
def _select(step: Any, own: "RfDetr") -> list[Step]:
    return _choice(step, [step.transform1, step.transform2], [step.p, 1 - step.p], own)


def _choice_draws(step: Any, draws: list[Draw]) -> list[float]:
    """We draw even where there is one choice."""
    return units_of(draws) if len(step.transforms) > 1 else [0.5, *units_of(draws)]


@TABLE.entry(f"{_OWN}.RandomChoice", reads="transforms", draws=_choice_draws)
def _any_of(step: Any, own: "RfDetr") -> list[Step]:
    return _choice(step, step.transforms, None, own)


@TABLE.entry(f"{_OWN}.Resize", reads="size")
def _resize(step: Any, own: "RfDetr") -> list[Step]:
    _takes(step, own)
    own.resizes += 1
    return [t.Resize(step.size)]


@TABLE.entry(f"{_OWN}.RandomResize", reads="sizes max_size")
def _shortest_edge(step: Any, own: "RfDetr") -> list[Step]:
    _takes(step, own)
    own.resizes += 1
    own.keeps_ratio = True
    own.is_random |= len(step.sizes) > 1
    return [detr.rf_detr_resize(step.sizes, step.max_size)]


@TABLE.entry(f"{_OWN}.RandomSizedCrop", reads="min_max_height size")
def _crop(step: Any, own: "RfDetr") -> list[Step]:
    _takes(step, own)
    own.require_no_draft_so_far(step)
    own.is_random = True
    low, high = step.min_max_height
    return [common.RandomSizeCrop(min(low, high), high, is_square=True), t.Resize(step.size)]


@TABLE.entry(f"{_OWN}.RandomHorizontalFlip", reads="p", ignores="keypoint_flip_pairs")
def _flip(step: Any, own: "RfDetr") -> list[Step]:
    _takes(step, own)
    own.is_random = True
    return [t.RandomFlip(step.p)]


@TABLE.entry("torchvision.transforms.v2._type_conversion.ToImage", "torchvision.transforms.v2._misc.ToDtype")
def _of_torchvision(step: Any, own: "RfDetr") -> list[Step]:
    own.conversions.append(step)
    return torchvision_steps.TABLE.translate([step], own.so_far)


@TABLE.entry("rfdetr.datasets.transforms.Normalize", reads="_normalize _mean", ignores="_std _cycled")
def _normalize(step: Any, own: "RfDetr") -> list[Step]:
    require(not own.has_shares, step, "another before it")
    require(len(step._mean) == 3, step, f"{len(step._mean)} means")
    own.has_shares = True
    own.conversions.append(step)
    return torchvision_steps.TABLE.translate([step._normalize], own.so_far)


class RfDetr(ImageTranslation):
    """The threads make only the image. Its annotations are read when the sample is made.

    Attributes:
        resizes: How many the image has had so far, at least.
        keeps_ratio: Whether one of them keeps the ratio of its sides.
        has_shares: Whether the boxes have become shares of the sides.
        tried: The steps that work on Pillow's images. `conversions` has those after them.
    """

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        declare(
            dataset,
            reads="prepare _transforms _draft_size _num_channels _skip_unreadable _max_image_pixels",
            ignores="root coco ids transforms cat2label label2cat _warned_stored_frame_labels",
            supplying=_SUPPLYING,
        )
        declare(dataset.prepare, reads="include_masks include_keypoints", ignores="cat2label num_keypoints")
        require_values(dataset.prepare, include_masks=False, include_keypoints=False)
        require_values(dataset, _num_channels=3)
        self.so_far, self.resizes = torchvision_steps.ImageState(), 0
        self.has_shares = self.keeps_ratio = False
        self.tried: list[Any] = []
        self.conversions: list[Any] = []
        self._steps = [*TABLE.translate([dataset._transforms], self), *self.so_far.last_steps()]
        require(self.has_shares, dataset, "no Normalize")
        self.require_no_draft_so_far(dataset)
        # Each resize rounds the boxes anew, and so does a draft. Ground truth must be the same to the bit.
        is_rounded_once = self.resizes <= 1 and dataset._draft_size is None
        require(self.is_random or is_rounded_once, dataset, "several resizes or a draft_size, in evaluation")
        self.pixel_step = 1 / min(self.so_far.std)
        self.conventions = Conventions(
            applies_exif=True, is_opencv=False, reduces=dataset._draft_size is not None
        )

    def require_no_draft_so_far(self, step: object) -> None:
        """Until a resize, RF-DETR's image has its draft's size, and ours has the file's."""
        require(self.resizes or self.dataset._draft_size is None, step, "a draft_size, and no resize first")

    def with_moved_images(self, batch: Any, move: Move) -> Any:
        images = batch[0]
        images.tensors, images.mask = map(move, images.decompose())
        return batch

    def collates_on_gpu(self, collate_fn: object) -> bool:
        return any(is_function(without_arguments(collate_fn), name) for name in _COLLATES)

    def leaves_workers_for_gpu(self) -> bool:
        is_stock = has_stock_methods(self.dataset, _SUPPLYING, "rfdetr", "torchvision")
        return is_stock and is_quick_to_copy(self.dataset.coco)

    def snapshot(self) -> "RfDetr":
        copies = {
            name: copy.deepcopy(vars(self.dataset)[name]) for name in ("coco", "prepare", "_transforms")
        }
        return RfDetr(with_attributes(self.dataset, ids=copied_records(self.dataset.ids), **copies))

    def trials(self, probes: Probes) -> Iterator[Trial]:
        return trials_of(self.dataset, self.tried, self.conversions, probes)

    def comparable(self, batch: Any) -> Any:
        """A draft's sides are rounded, so a resize that keeps their ratio may come out a pixel apart."""
        if not (self.keeps_ratio and self.conventions.reduces):
            return batch
        return [(target["image_id"], target["orig_size"]) for _, target in batch]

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
