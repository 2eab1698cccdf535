"""Translates Ultralytics' YOLODataset: detection, segmentation, pose and oriented boxes."""

import copy
import dataclasses
import functools
import random
from collections.abc import Hashable, Iterator
from typing import Any, cast

import numpy as np

from onecopy._fast import (
    BatchMaker,
    Conventions,
    Frame,
    ImageTranslation,
    Move,
    Order,
    Probes,
    Trial,
    Unsupported,
    declare,
    full_name,
    is_function,
    mirror_of,
    require,
    require_values,
)
from onecopy._integrations.snapshots import copied_records, with_attributes
from onecopy._integrations.ultralytics import releases
from onecopy._integrations.ultralytics.batches import NativeLabels, OwnLabels
from onecopy._integrations.ultralytics.comparable import comparable, with_their_rectangles
from onecopy._integrations.ultralytics.records import OtherSources, RecordForm, canonical_records
from onecopy._integrations.ultralytics.steps import ComposeState, last_steps, translated
from onecopy._integrations.ultralytics.trials import trials_of
from onecopy.vision import _transforms as t
from onecopy.vision._engine import Extras, RenderedBatch
from onecopy.vision._frameworks.ultralytics import ORIENTED_OUTLINE_POINTS, OUTLINE_POINTS
from onecopy.vision._transforms import Step

_OPENCV_COLOR = 1
_COLLATE = "ultralytics.data.dataset.YOLODataset.collate_fn"
_READ = "imgsz augment rect cache channels cv2_flag use_segments use_keypoints use_obb transforms"
# These served only to build the records.
_SPENT = "img_path label_files fraction single_cls prefix ni batch_size stride pad max_buffer_length"
# A snapshot copies these attributes of a dataset in depth, where it has them.
_EDITABLE = ("labels", "im_files", "npy_files", "data", "batch", "batch_shapes")
# These hold decoded images, or say which are held. Loading a sample changes them, but never an image.
_BUFFERS = ("ims", "im_hw0", "im_hw", "buffer")


def _hashable(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype.char, value.tobytes()
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


class Ultralytics(ImageTranslation):
    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        declare(dataset, reads=_READ, ignores=" ".join([_SPENT, *_EDITABLE, *_BUFFERS]))
        require_values(dataset, channels=3, cv2_flag=_OPENCV_COLOR)
        self.class_count = len(dataset.data.get("names", ()))
        self.wants_pixel_cache = dataset.cache == "ram"
        is_listed = full_name(type(dataset.transforms)) == "ultralytics.data.augment.Compose"
        require(is_listed, dataset, "transforms that are no Compose")
        declare(dataset.transforms, reads="transforms")
        *self._listed, self._format = dataset.transforms.transforms
        if full_name(type(self._format)) != "ultralytics.data.augment.Format":
            raise Unsupported(f"its last step is {full_name(type(self._format))}, and not Format")
        so_far, _ = self._translated(self.order(0).variant)
        self.is_random, self.has_own_generators = so_far.is_random, so_far.has_own_generators
        self.conventions = Conventions(applies_exif=True, is_opencv=True)
        self._form = RecordForm()
        self._labels: OwnLabels | NativeLabels = OwnLabels(dataset)
        if self.is_random:
            self._make_labels_natively(so_far)
        else:
            self.why_on_cpu_without_workers = (
                "it has no workers, like the loader from which Ultralytics' exporter makes NumPy arrays"
            )

    def _make_labels_natively(self, so_far: ComposeState) -> None:
        wanted = self._format
        points = range(self.dataset.data["kpt_shape"][0] if wanted.return_keypoint else 0)
        self.conventions = dataclasses.replace(
            self.conventions,
            masks="overlap" if wanted.return_mask else "none",
            mask_ratio=wanted.mask_ratio if wanted.return_mask else 1,
            mirror=mirror_of((points and so_far.flip_idx) or points),
            oriented_boxes=wanted.return_obb,
            clamps_oriented_boxes=wanted.return_obb and not so_far.keeps_angles,
            outline_points=ORIENTED_OUTLINE_POINTS if wanted.return_obb else OUTLINE_POINTS,
        )
        has_class_maps = wanted.return_mask and releases.gives_class_maps(wanted)
        self.extras = Extras(relative_to="image", class_maps=has_class_maps, collates_maps=True)
        self._form = RecordForm(
            has_annotations=True,
            needs_outlines=wanted.return_mask or wanted.return_obb,
            needs_areas=so_far.needs_areas,
            are_oriented=wanted.return_obb,
        )
        self._labels = NativeLabels(
            dataset=self.dataset,
            has_load_keys=so_far.keeps_load_keys,
            has_keypoints=bool(points),
            has_oriented_boxes=wanted.return_obb,
            first_angle=releases.first_angle(wanted) if wanted.return_obb else None,
        )

    def _translated(self, variant: Hashable) -> tuple[ComposeState, list[Step]]:
        load = t.ResizeLongestEdge(self.dataset.imgsz)
        so_far = ComposeState(self.dataset, load, cast(tuple[int, int] | None, variant))
        return so_far, [*translated(self._listed, so_far), *last_steps(self._format, so_far)]

    def steps(self, variant: Hashable) -> list[Step]:
        return self._translated(variant)[1]

    @functools.cached_property
    def _other_sources(self) -> OtherSources:
        return OtherSources.of(self.dataset)

    def holder(self) -> Iterator[object]:
        dataset = self.dataset
        yield from (dataset.labels, dataset.im_files, dataset.npy_files, *self._form, *self._other_sources)

    def records(self) -> Iterator[dict[str, Any]]:
        self._other_sources.require_unused(self.dataset.npy_files)
        return canonical_records(self.dataset, self._form)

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
        return self._labels.sample(index, frame.batch, frame.number)

    def with_moved_images(self, batch: Any, move: Move) -> Any:
        return {**batch, "img": move(batch["img"])}

    def collates_on_gpu(self, collate_fn: object) -> bool:
        return is_function(collate_fn, _COLLATE)

    def batch_maker(self, collate_fn: object) -> BatchMaker[RenderedBatch] | None:
        is_stock = is_function(collate_fn, _COLLATE)
        if not self.is_random:
            # Its own code takes a millisecond for a sample's masks, or for a few dozen oriented boxes.
            is_slow = self._format.return_mask or self._format.return_obb
            is_stock = is_stock and not is_slow and collate_fn is self.dataset.collate_fn
        return self._labels.batch if is_stock else None

    def trials(self, probes: Probes) -> Iterator[Trial]:
        return trials_of(self.dataset, probes, self.is_random)

    def comparable(self, batch: Any) -> Any:
        labels = self._labels
        return comparable(batch, labels.first_angle) if isinstance(labels, NativeLabels) else batch

    def with_their_ties(self, ours: Any, theirs: Any) -> Any:
        return with_their_rectangles(ours, theirs) if self.conventions.clamps_oriented_boxes else ours
