"""Translates SELSA's datasets. mmtracking's own code picks the frames, moves the boxes and packs them."""

import copy
import functools
import os
import random
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onecopy._fast import (
    Conventions,
    Frame,
    ImageTranslation,
    Move,
    NotNative,
    Order,
    Probes,
    Trial,
    Unsupported,
    declare,
    full_name,
    has_stock_methods,
    is_function,
    require,
    require_values,
    without_arguments,
)
from onecopy._formats import records
from onecopy._integrations.openmmlab.mmtrack_trials import trials_of
from onecopy._integrations.snapshots import copied_records, is_quick_to_copy, with_attributes
from onecopy._os.files import change_time
from onecopy.vision import _transforms as t
from onecopy.vision._transforms import Step

_PIPELINES = "mmtrack.datasets.pipelines"
# These read or move pixels, and come in this order. Only SeqLoadAnnotations may be left out. Each has the
# attributes that we follow, or that its own methods do when they move the boxes.
_FIRST_STEPS = {
    "loading.LoadMultiImagesFromFile": "to_float32 color_type channel_order file_client_args",
    "loading.SeqLoadAnnotations": "with_bbox with_label with_track with_mask with_seg denorm_bbox",
    "transforms.SeqResize": (
        "img_scale keep_ratio ratio_range backend interpolation override share_params bbox_clip_border"
    ),
    "transforms.SeqRandomFlip": "flip_ratio direction share_params",
    "transforms.SeqNormalize": "mean std to_rgb",
    "transforms.SeqPad": "size size_divisor pad_to_square pad_val",
}
# These run as they are, with a placeholder for each image.
_PACKING = {
    "VideoCollect": "keys meta_keys",
    "ConcatVideoReferences": "num_key_frames",
    "SeqDefaultFormatBundle": "ref_prefix",
    "MultiImagesToTensor": "ref_prefix",
    "ToList": "",
}
_SUPPLYING = ("ref_img_sampling", "get_ann_info")
_EDITABLE = ("data_infos", "ref_img_sampler", "cat_ids", "cat2label")
_IMAGES = ("img", "ref_img")
_PLACEHOLDER = np.zeros((1, 1, 3), np.float32)


def _moved(packed: Any, move: Move) -> Any:
    """Applies `move` to the tensors that lie within lists and DataContainers."""
    if isinstance(packed, list):
        return [_moved(each, move) for each in packed]
    if isinstance(packed, torch.Tensor):
        return move(packed)
    packed._data = _moved(packed.data, move)
    return packed


def _replaced(packed: Any, image: Any) -> Any:
    return _moved(packed, lambda placeholder: image.view(*placeholder.shape[:-2], *image.shape[-2:]))


def _with_images(sample: dict[str, Any], images: Any) -> dict[str, Any]:
    for name, image in zip(_IMAGES, (images[0], images[1:]), strict=True):
        if name in sample:
            sample[name] = _replaced(sample[name], image)
    return sample


def _stacked(frames: list[Frame], height: int, width: int) -> torch.Tensor:
    """Returns a contiguous copy of that much of the frames, which follow each other in one batch."""
    batch, first = frames[0].batch, frames[0].number
    part = slice(first, first + len(frames)), slice(None), slice(height), slice(width)
    if batch.has_gpu_images:
        return batch.images.tensor()[part].contiguous()
    return torch.from_numpy(batch.images.numpy()[part].copy())  # torch's copy would wake its OpenMP threads


class MmTrack(ImageTranslation):
    """It has no batch maker. mmtracking's Python runs for each sample, in workers unless the GPU renders."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        declare(
            dataset,
            reads="test_mode test_load_ann load_as_video proposals",
            ignores="pipeline data_infos img_ids flag ref_img_sampler img_prefix seg_prefix proposal_file "
            "file_client",
            supplying=_SUPPLYING,
        )
        declare(dataset.pipeline, reads="transforms")
        require_values(dataset, proposals=None)
        require(dataset.ref_img_sampler, dataset, "no ref_img_sampler")
        steps = list(dataset.pipeline.transforms)
        first: list[Any] = [
            steps.pop(0) if steps and full_name(type(steps[0])) == f"{_PIPELINES}.{name}" else None
            for name in _FIRST_STEPS
        ]
        load, self._labels, self._resize, self._flip, self._normalize, self._pad = first
        known = [f"{_PIPELINES}.formatting.{name}" for name in _PACKING]
        for step in steps:
            if full_name(type(step)) not in known:
                raise Unsupported(
                    f"it has the step {full_name(type(step))}, which onecopy does not know there"
                )
        if any(step is None for step in first[:1] + first[2:]):
            raise Unsupported("it lacks one of the steps of SELSA's pipeline")
        for step, reads in zip(first, _FIRST_STEPS.values(), strict=True):
            if step is not None:
                declare(step, reads=reads, ignores="file_client")
        for step in steps:
            declare(step, reads=_PACKING[type(step).__name__])
        self._packing = steps
        self._check_arguments(load)
        self.is_random = bool(self._flip.flip_ratio) or "uniform" in dataset.ref_img_sampler.get(
            "method", "uniform"
        )
        self.pixel_step = 1 / float(min(self._normalize.std))
        self.conventions = Conventions(
            applies_exif=True, is_opencv=True, bgr=not self._normalize.to_rgb, is_ragged=False
        )

    @functools.cached_property
    def _ids(self) -> NDArray[np.int64]:
        """Each row of the records has the frame of this id."""
        return np.sort(np.array(list(self.dataset.coco.imgs)))

    def _check_arguments(self, load: Any) -> None:
        require_values(
            load,
            to_float32=False,
            color_type="color",
            channel_order="bgr",
            file_client_args={"backend": "disk"},
        )
        if self._labels:
            require_values(self._labels, with_mask=False, with_seg=False)
        require_values(
            self._resize, ratio_range=None, backend="cv2", interpolation="bilinear", override=False
        )
        require(len(self._resize.img_scale) == 1, self._resize, "several scales")
        require_values(self._flip, share_params=True, direction="horizontal")
        require(isinstance(self._flip.flip_ratio, float | int), self._flip, "no single flip_ratio")
        require_values(self._pad, size=None)
        require(self._pad.size_divisor and not self._pad.pad_to_square, self._pad, "no size_divisor")
        require(not self._pad.pad_val.get("img", 0), self._pad, f"pad_val={self._pad.pad_val}")

    def with_moved_images(self, batch: Any, move: Move) -> Any:
        return {name: _moved(each, move) if name in _IMAGES else each for name, each in batch.items()}

    def collates_on_gpu(self, collate_fn: object) -> bool:
        return is_function(without_arguments(collate_fn), "mmcv.parallel.collate.collate")

    def leaves_workers_for_gpu(self) -> bool:
        return has_stock_methods(self.dataset, _SUPPLYING, "mmtrack") and is_quick_to_copy(self.dataset.coco)

    def snapshot(self) -> "MmTrack":
        own = vars(self.dataset)
        copies = {name: copy.deepcopy(own[name]) for name in ("coco", "pipeline")}
        copies |= {name: copied_records(own[name]) for name in _EDITABLE if name in own}
        return MmTrack(with_attributes(self.dataset, **copies))

    def trials(self, probes: Probes) -> Iterator[Trial]:
        return trials_of(self.dataset, self._resize, self._flip, probes)

    def holder(self) -> object:
        file = os.stat(self.dataset.ann_file)
        return (
            self.dataset.img_prefix,
            self._ids,
            file.st_ino,
            file.st_size,
            change_time(self.dataset.ann_file, file),
        )

    def record_fingerprint(self, index: int) -> Hashable:
        """Labels are read anew for each sample, and `_results` notices a frame that has been renamed."""
        return self._path("")

    def draw_seed(self) -> int:
        return int(np.random.randint(2**32, dtype=np.uint32))

    def _path(self, name: str) -> str:
        return os.path.join(self.dataset.img_prefix or "", name)

    def records(self) -> Iterator[dict[str, Any]]:
        for image_id in self._ids.tolist():
            path = self._path(self.dataset.coco.imgs[image_id]["file_name"])
            yield {"id": image_id, "file_name": records.stored_name(path), "label": 0}

    def steps(self, variant: Hashable) -> list[Step]:
        width, height = self._resize.img_scale[0]
        return [
            t.Resize((height, width), keep_ratio=self._resize.keep_ratio),
            *([t.RandomFlip(1)] if variant else []),
            t.Normalize(self._normalize.mean.tolist(), self._normalize.std.tolist()),
            t.Pad(self._pad.size_divisor),
        ]

    def order(self, index: int) -> Order:
        infos = self.dataset.ref_img_sampling(self.dataset.data_infos[index], **self.dataset.ref_img_sampler)
        rows = np.searchsorted(self._ids, [info["id"] for info in infos]).tolist()
        return Order(rows, random.random() < self._flip.flip_ratio, list(map(dict, infos)))

    def _padded(self, frame: Frame) -> list[int]:
        return [side + -side % self._pad.size_divisor for side in frame.size]

    def _results(self, info: dict[str, Any], frame: Frame, is_flipped: bool) -> dict[str, Any]:
        """Returns what the steps up to SeqPad would leave of one frame."""
        if not frame["paths"].endswith(path := self._path(info["filename"])):
            raise NotNative(f"the program has changed the name of {frame['paths']}")
        results: dict[str, Any] = self.dataset.prepare_results(info)
        if self._labels:
            [results] = self._labels([results])
        results |= {
            "img": _PLACEHOLDER,
            "filename": path,
            "ori_filename": info["filename"],
            "ori_shape": (*frame.original_size, 3),
            "img_shape": (*frame.size, 3),
            "pad_shape": (*self._padded(frame), 3),
            "scale_factor": np.tile(frame["scales"], 2).astype(np.float32),
            "flip": is_flipped,
            "flip_direction": "horizontal" if is_flipped else None,
            "img_norm_cfg": {name: getattr(self._normalize, name) for name in ("mean", "std", "to_rgb")},
        }
        self._resize._resize_bboxes(results)
        for name in results["bbox_fields"] if is_flipped else ():
            results[name] = self._flip.bbox_flip(results[name], results["img_shape"], "horizontal")
        return results

    def sample(self, index: int, order: Order, frames: list[Frame]) -> Any:
        if any(frame.size != frames[0].size for frame in frames):
            raise NotNative(f"the frames around {frames[0]['paths']} have several sizes")
        packed: Any = [
            self._results(*each, bool(order.variant)) for each in zip(order.note, frames, strict=True)
        ]
        for step in self._packing:
            packed = step(packed)
        return _with_images(packed, _stacked(frames, *self._padded(frames[0])))
