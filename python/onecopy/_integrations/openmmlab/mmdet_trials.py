"""Makes the probe datasets on which mmdetection's steps are tried."""

import copy
import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from onecopy._fast import OF_ALL_STEPS, OF_ONE_STEP, Probe, ProbeInstance, Probes, Tolerance, Trial, require
from onecopy._integrations.openmmlab.mmdet_draws import is_cached, warm_up_of
from onecopy._integrations.openmmlab.mmengine_table import nested_steps, probe_copy, shrunk
from onecopy._integrations.snapshots import with_attributes

_Info = dict[str, Any]

_CACHE_LENGTH = 6
_TOLERANCES = {
    # OpenCV's integer arithmetic rounds down a little more often than ours.
    **dict.fromkeys(
        ("Resize", "RandomResize", "RandomChoiceResize", "YOLOXHSVRandomAug"), Tolerance(bias=0.3)
    ),
    **dict.fromkeys(("Mosaic", "CachedMosaic"), Tolerance(bias=0.3)),
    # They resize a partner twice, in floats, and then truncate.
    **dict.fromkeys(("MixUp", "CachedMixUp"), Tolerance(mean=0.5, bias=0.4)),
    "RandomChoice": OF_ALL_STEPS,
}


def _instance(probe: ProbeInstance) -> _Info:
    polygon = probe.polygon * (0.01 if probe.has_empty_mask else 1)
    return {
        "bbox": list(probe.box),
        "bbox_label": probe.label,
        "ignore_flag": int(probe.is_crowd),
        "mask": [polygon.ravel().tolist()],
    }


def _odd_masks(probe: Probe) -> list[Any]:
    height, width = probe.height, probe.width
    runs = {"size": [height, width], "counts": [9 * height + 5, 12 * height, (width - 21) * height - 5]}
    packed = importlib.import_module("pycocotools.mask").frPyObjects(runs, height, width)
    triangle, square = [3, 4, 41, 9, 22, 37], [40, 40, 60, 40, 60, 60, 40, 60]
    return [
        [triangle, square, [1, 2, 30, 40]],
        [[5, 6, 30, 40], [*square, 7]],
        runs,
        {**packed, "counts": packed["counts"].decode()},
        packed,
        {"counts": runs["counts"]},
    ]


def _odd_boxes(probe: Probe, least: float) -> list[list[float]]:
    """Returns boxes that pass an edge, lie outside, have no area, or have a side of about `least`."""
    height, width = probe.height, probe.width
    return [
        [-7.5, -4.25, 18, 21],
        [width - 16, height - 23, width + 5.5, height + 8],
        [width, 10, width + 9, 30],
        [12, height, 30, height + 9],
        [-9, 5, 0, 25],
        [7, -9, 28, 0],
        *([width - 0.5, 9, width + 9, 31], [14, height - 0.5, 33, height + 7], [-8, -6, 0.5, 0.5]),
        [31, 20, 31, 44],
        *([20, 30, 20 + side, 60 + least] for side in (least, least + 0.25)),
        *([35, 12, 65 + least, 12 + side] for side in (least, least + 0.25)),
    ]


def _infos(probes: Probes, least: float) -> list[_Info]:
    """Returns the probes' records. Two get odd instances, and a filter leaves nothing of the last."""
    infos: list[_Info] = [
        {
            "img_path": probe.path,
            "img_id": 100 + number,
            "height": probe.height,
            "width": probe.width,
            "instances": list(map(_instance, probe.instances)),
        }
        for number, probe in enumerate(probes)
        if not probe.is_disputed  # as a partner, the threads would draw another in its place
    ]
    model = infos[0]["instances"][0]
    infos[0]["instances"] += [model | {"bbox": box} for box in _odd_boxes(probes[0], least)]
    infos[3]["instances"] += [model | {"mask": mask} for mask in _odd_masks(probes[3])]
    return [*infos, infos[2] | {"img_id": 99, "instances": [model | {"bbox": [40, 30, 40 + least / 2, 50]}]}]


class _PartnerCache(list[_Info]):
    """It takes the place of a step's cache, and has a partner for each row.

    A partner is made when it is asked for, so that its draws are part of the sample's.
    """

    def __init__(self, dataset: Any, step: object) -> None:
        super().__init__()
        steps = dataset.pipeline.transforms
        self._dataset, self._steps_before = dataset, steps[: steps.index(step)]
        self._length = len(dataset)
        self._made: dict[int, _Info] = {}

    def __len__(self) -> int:
        return self._length

    def append(self, results: _Info) -> None:
        """The steps never pick the last item, which is the sample itself."""
        self._length, self._made = len(self._dataset.data_list) + 1, {}

    def __getitem__(self, row: Any) -> Any:
        if row in self._made:
            return self._made.pop(row)
        pipeline = self._dataset.pipeline
        whole, pipeline.transforms = pipeline.transforms, self._steps_before
        try:
            results = self._dataset[row]
        finally:
            pipeline.transforms = whole
        if len(results["gt_bboxes"]):  # MixUp looks for boxes, and then asks again
            self._made[row] = results
        return results


def _try_cache(step: Any, warm_up: int, samples: list[_Info]) -> None:
    """Raises unless the step collects untouched copies, a limited number, and then starts to mix."""
    step = with_attributes(step, results_cache=[], max_cached_images=_CACHE_LENGTH, prob=1.0)
    for number, sample in enumerate(samples * 2):
        made = step(copy.deepcopy(sample))
        is_unmixed = np.array_equal(made["img"], sample["img"])
        require(is_unmixed == (number < warm_up), step, "another rule for when it starts to mix")
        made["img"][:] = 0  # as a later step may do
        is_sound = len(step.results_cache) == min(number + 1, _CACHE_LENGTH) and all(
            any(np.array_equal(kept["img"], each["img"]) for each in samples) for kept in step.results_cache
        )
        require(is_sound, step, "a cache that does not hold the latest samples")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """This is a dataset's list of steps, by their roles.

    Attributes:
        outer: The MultiImageMixDataset, if there is one around `inner`.
        loading: The first steps, which load.
        middle: Those that the table translates.
        packing: The last ones.
    """

    inner: Any
    outer: Any
    loading: list[Any]
    middle: list[Any]
    packing: list[Any]

    def _dataset(self, infos: list[_Info], inner_steps: list[Any], outer_steps: list[Any] | None) -> Any:
        inner = probe_copy(self.inner, infos, inner_steps)
        for step in filter(is_cached, inner_steps):
            step.results_cache, step.max_cached_images = _PartnerCache(inner, step), len(infos) + 1
        if outer_steps is None:
            return inner
        names = [type(step).__name__ for step in outer_steps]
        own = {"pipeline_types": names, "_skip_type_keys": None, "num_samples": len(infos)}
        return with_attributes(self.outer, dataset=inner, pipeline=outer_steps, **own)

    def _with(self, infos: list[_Info], steps: list[Any], *, is_outer: bool) -> Any:
        loading, packing = copy.deepcopy([self.loading, self.packing])
        if is_outer:
            return self._dataset(infos, loading, [*steps, *packing])
        return self._dataset(infos, [*loading, *steps, *packing], None)

    def _whole(self, infos: list[_Info]) -> Any:
        inner_steps = copy.deepcopy(self.inner.pipeline.transforms)
        if self.outer is None:
            return self._dataset(infos, inner_steps, None)
        dataset = self._dataset(infos, inner_steps, copy.deepcopy(self.outer.pipeline))
        dataset.pipeline_types, dataset._skip_type_keys = (
            self.outer.pipeline_types,
            self.outer._skip_type_keys,
        )
        return dataset

    def _of_step(self, step: Any, probes: Probes, *, is_outer: bool) -> Iterator[Trial]:
        """`step` is a copy, which may be changed to suit the probes."""
        infos = _infos(probes, getattr(step, "min_gt_bbox_wh", [1])[0])
        if hasattr(step, "border"):  # which needs a mosaic before it, as it has in the last trial
            step.border = (0, 0)
        tolerance = _TOLERANCES.get(type(step).__name__, OF_ONE_STEP)
        yield Trial(dataset=self._with(infos, [step], is_outer=is_outer), step=step, tolerance=tolerance)
        if is_cached(step):
            loaded = probe_copy(self.inner, infos, self.loading)
            _try_cache(step, warm_up_of(step), [loaded[row] for row in range(1, 5)])
        if hasattr(step, "sample_mode"):
            # Only with one box, and a least overlap that crops often just reach, does the overlap decide.
            step = with_attributes(step, sample_mode=(1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0))
            alone = [info | {"instances": info["instances"][1:2]} for info in infos]
            yield Trial(dataset=self._with(alone, [step], is_outer=is_outer), step=step)

    def trials(self, probes: Probes) -> Iterator[Trial]:
        infos = _infos(probes, 1)
        yield Trial(dataset=self._with(infos, [], is_outer=self.outer is not None))
        for listed in self.middle:
            is_outer = self.outer is not None and listed in self.outer.pipeline
            for step in nested_steps(listed):
                yield from self._of_step(shrunk(step), probes, is_outer=is_outer)
        yield Trial(dataset=self._whole(infos), tolerance=OF_ALL_STEPS, least_samples=16)
