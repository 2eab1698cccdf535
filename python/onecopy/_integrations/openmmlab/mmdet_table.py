"""The datasets of mmdetection 3, and the samples that its PackDetInputs makes."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import BitmapMasks
from mmengine.structures import InstanceData

from onecopy._fast import (
    Conventions,
    Frame,
    NotNative,
    Obstacle,
    Order,
    Translation,
    assembled,
    full_name,
    require,
    require_tested,
    require_values,
)
from onecopy._formats import records
from onecopy._integrations.openmmlab.mmdet_steps import TABLE, PipelineState
from onecopy.vision import _transforms as t
from onecopy.vision._transforms import Step

_LOAD_IMAGE = "mmcv.transforms.loading.LoadImageFromFile"
_LOAD_LABELS = "mmdet.datasets.transforms.loading.LoadAnnotations"
_PACK = "mmdet.datasets.transforms.formatting.PackDetInputs"
# What steps leave behind for PackDetInputs, and we do not.
_UNKNOWN_METADATA = frozenset({"homography_matrix", "keep_ratio", "pad_shape", "scale", "scale_idx"})


def _listed_steps(dataset: Any) -> tuple[Any, list[Any]]:
    """The dataset that has the records, and all the steps that a sample goes through."""
    inner, outer = dataset, []
    if hasattr(dataset, "pipeline_types"):  # MultiImageMixDataset
        require_tested(dataset, supplying=["full_init"])
        named = zip(dataset.pipeline, dataset.pipeline_types, strict=True)
        inner, outer = (
            dataset.dataset,
            [step for step, name in named if name not in (dataset._skip_type_keys or ())],
        )
        require(hasattr(inner, "serialize_data"), dataset, f"a {type(inner).__name__} in it")
    require_tested(inner, supplying=["full_init"])
    require(
        type(inner.pipeline).__name__ == "Compose",
        inner,
        f"a pipeline that is a {type(inner.pipeline).__name__}",
    )
    require_tested(inner.pipeline)
    return inner, [*inner.pipeline.transforms, *outer]


def _taken(steps: list[Any], at: int, name: str) -> Any:
    if not steps or full_name(type(steps[at])) != name:
        found = full_name(type(steps[at])) if steps else "nothing"
        raise Obstacle(f"it has {found} where onecopy knows only {name.rpartition('.')[2]}")
    require_tested(steps[at])
    return steps.pop(at)


def _element(kind: Any, metadata: dict[str, Any], **fields: Any) -> Any:
    """One of mmengine's BaseDataElements."""
    return assembled(kind, _metainfo_fields=set(metadata), _data_fields=set(fields), **metadata, **fields)


class MmDet(Translation):
    def __init__(self, dataset: Any) -> None:
        inner, steps = _listed_steps(dataset)
        super().__init__(inner)
        load, self._pack = _taken(steps, 0, _LOAD_IMAGE), _taken(steps, -1, _PACK)
        require_values(
            load, color_type="color", imdecode_backend="cv2", file_client_args=None, backend_args=None
        )
        require(
            _UNKNOWN_METADATA.isdisjoint(self._pack.meta_keys),
            self._pack,
            f"meta_keys={self._pack.meta_keys}",
        )
        names = [full_name(type(step)) for step in steps]
        # In evaluation it comes last, so that the labels stay in the file's coordinates.
        self._late = _taken(steps, -1, _LOAD_LABELS) if names[1:][-1:] == [_LOAD_LABELS] else None
        early = _taken(steps, 0, _LOAD_LABELS) if names[:1] == [_LOAD_LABELS] else None
        if early is not None:
            require_values(early, with_bbox=True, with_label=True, with_seg=False, box_type="hbox")
            require(early.poly2mask or not early.with_mask, early, "poly2mask=False")
        self._has_labels = early is not None
        self._so_far = so_far = PipelineState(
            is_float=load.to_float32, has_masks=early is not None and early.with_mask
        )
        for step in steps:
            translated = TABLE.translate([step], so_far)
            so_far.steps += translated
        self.is_random = so_far.is_random
        masks = "bits" if so_far.has_masks else "none"
        self.conventions = Conventions(applies_exif=True, is_opencv=True, bgr=True, crowds=True, masks=masks)

    def holder(self) -> object:
        own = vars(self.dataset)
        return (own["data_bytes"], own["data_address"]) if self.dataset.serialize_data else own["data_list"]

    def records(self) -> Iterator[dict[str, Any]]:
        infos = map(self.dataset.get_data_info, range(len(self.dataset)))
        kept = (
            {name: info[name] for name in ("img_path", "img_id", "instances") if name in info}
            for info in infos
        )
        return records.canonical_records(kept, [])

    def steps(self, variant: Hashable) -> list[Step]:
        return [*self._so_far.steps, *([t.Normalize()] if self._so_far.is_float else [])]

    def _instances(self, frame: Frame, chosen: Any) -> Any:
        fields = {
            "bboxes": assembled(HorizontalBoxes, tensor=torch.from_numpy(frame["boxes"][chosen])),
            "labels": torch.from_numpy(frame["labels"][chosen]),
        }
        if self._so_far.has_masks:
            (height, width), masks = frame.size, frame["masks"][chosen].view(np.uint8)
            fields["masks"] = assembled(BitmapMasks, masks=masks, height=height, width=width)
        return _element(InstanceData, {}, **fields)

    def _results(self, index: int, frame: Frame) -> dict[str, Any]:
        """What PackDetInputs would be given, but for the image and the labels."""
        results: dict[str, Any] = self.dataset.get_data_info(index)
        results |= {"ori_shape": frame.original_size, "img_shape": frame.size}
        if self._so_far.has_resize:
            results["scale_factor"] = tuple(frame["scales"].tolist())
        if direction := self._so_far.flip_direction:
            is_flipped = bool(frame["flips"])
            results |= {"flip": is_flipped, "flip_direction": direction if is_flipped else None}
        return results

    def sample(self, index: int, order: Order, frames: list[Frame], has_images: bool = True) -> Any:
        [frame] = frames
        results = self._results(index, frame)
        if not self._has_labels:
            data = self._pack(self._late(results) if self._late else results)["data_samples"]
            return {"inputs": torch.from_numpy(frame.image), "data_samples": data}
        crowds = frame["crowds"].tolist()
        if self._so_far.needs_boxes and not crowds:
            raise NotNative(f"its steps leave no box in {results['img_path']}")
        # Crowds usually come last, and a slice copies no masks.
        count = crowds.count(False)
        parts: Any = slice(count), slice(count, None)
        if any(crowds[:count]):
            parts = ~frame["crowds"], frame["crowds"]
        wanted, ignored = (self._instances(frame, chosen) for chosen in parts)
        metadata = {name: results[name] for name in self._pack.meta_keys if name in results}
        data = _element(DetDataSample, metadata, _gt_instances=wanted, _ignored_instances=ignored)
        data._data_fields.update(("gt_instances", "ignored_instances"))
        return {"inputs": torch.from_numpy(frame.image), "data_samples": data}
