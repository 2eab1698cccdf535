"""Translates the transforms of mmdetection 3. Its sizes are width and height, and its colours BGR."""

import math
from dataclasses import dataclass, field
from typing import Any

from onecopy._fast import Table, require, require_values
from onecopy._integrations.crop_draws import crop_draws
from onecopy._integrations.openmmlab import mmcv_steps as mmcv
from onecopy._integrations.openmmlab import mmdet_draws as arranging
from onecopy._integrations.openmmlab.mmcv_steps import MMCV
from onecopy._integrations.openmmlab.mmdet_draws import is_cached, warm_up_of
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common, openmmlab
from onecopy.vision._transforms import Step, Transform

_OWN = "mmdet.datasets.transforms.transforms"
_RESIZE = f"{_OWN}.Resize"
# After this many, mmdetection's own code goes on. It can look beyond the partners' window.
_MOST_TRIES = 30
# Which of the recent samples stay in a cache does not matter, since our partners come from a window.
_OF_CACHES = "results_cache random_pop"


@dataclass
class PipelineState:
    """The steps that have been translated leave this for the next one.

    Attributes:
        steps: The translations of the outermost list's steps.
        inner_steps: Once a MultiImageMixDataset's own steps have begun, those of the dataset in it.
        tries: How often the dataset tries for a sample that a step does not refuse.
        may_lose_boxes: Whether a step may have left a sample without boxes by chance.
        warm_up: How many samples a cached step only collects, in each new worker.
        mixed_size: The image's size while it is a mosaic's canvas.
        depth: How many steps enclose the one that is being translated.
    """

    steps: list[Step] = field(default_factory=list)
    is_random: bool = False
    is_float: bool = False
    is_distorted: bool = False
    has_fill_after_distortion: bool = False
    has_masks: bool = False
    has_resize: bool = False
    has_iou_crop: bool = False
    has_labels: bool = False
    inner_steps: list[Step] | None = None
    tries: int = 1
    may_lose_boxes: bool = False
    inner_may_lose_boxes: bool = False
    warm_up: int = 0
    replaces_samples: bool = False
    flip_direction: str | None = None
    mixed_size: tuple[int, int] | None = None
    depth: int = 0


TABLE = Table[PipelineState]()


def _require_undistorted(step: Any, state: PipelineState) -> None:
    """mmdetection gives this step the distortion's unclipped floats, and the threads would clip them."""
    require(not state.is_distorted, step, "PhotoMetricDistortion before it")


def _note_fill(step: Any, state: PipelineState) -> None:
    """One fill around a distorted image leaves its floats as they are, and a second may not."""
    if state.has_fill_after_distortion:
        _require_undistorted(step, state)
    state.has_fill_after_distortion = state.is_distorted


def _refusable(step: Any, native: Transform, state: PipelineState, *, spares_empty: bool) -> list[Step]:
    """A BaseDataset answers a refusal with another sample, and a MultiImageMixDataset tries again."""
    require(not state.depth, step, "another step around it, and may refuse a sample")
    takes_another = state.inner_steps is None
    if takes_another:
        _require_undistorted(step, state)
        state.replaces_samples = True
    return [openmmlab.Refusable(native, spares_empty, takes_another, min(state.tries, _MOST_TRIES))]


def _note_resize(step: Any, state: PipelineState) -> None:
    _require_undistorted(step, state)
    state.has_resize, state.mixed_size = True, None


@TABLE.entry(_RESIZE, reads=mmcv.OF_RESIZE)
def _resize(step: Any, state: PipelineState) -> list[Step]:
    _note_resize(step, state)
    return [mmcv.resize(step)]


@TABLE.entry(f"{MMCV}.RandomResize", reads=mmcv.OF_RANDOM_RESIZE, draws=mmcv.height_first)
def _random_resize(step: Any, state: PipelineState) -> list[Step]:
    _note_resize(step, state)
    state.is_random = True
    return [mmcv.random_resize(step, _RESIZE)]


@TABLE.entry(f"{MMCV}.RandomChoiceResize", reads=mmcv.OF_CHOICE_RESIZE, draws=mmcv.one_choice)
def _choice_resize(step: Any, state: PipelineState) -> list[Step]:
    _note_resize(step, state)
    state.is_random = True
    return [mmcv.choice_resize(step, _RESIZE)]


@TABLE.entry("mmcv.transforms.wrappers.RandomChoice", reads="transforms prob", draws=arranging.of_choice)
def _choice(step: Any, state: PipelineState) -> list[Step]:
    state.is_random = True
    state.depth += 1
    choices = [TABLE.translate([each], state) for each in step.transforms]
    state.depth -= 1
    return [t.RandomChoice(choices, weights=step.prob)]


@TABLE.entry("mmcv.transforms.wrappers.Compose", reads="transforms")
def _compose(step: Any, state: PipelineState) -> list[Step]:
    return TABLE.translate(step.transforms, state)


@TABLE.entry(f"{_OWN}.RandomFlip", reads=mmcv.OF_FLIP, ignores="swap_seg_labels")
def _flip(step: Any, state: PipelineState) -> list[Step]:
    flip = mmcv.flip(step)
    require(not state.flip_direction, step, "another flip before it")
    state.is_random, state.flip_direction = state.is_random or 0 < step.prob < 1, step.direction
    return [flip]


@TABLE.entry(f"{_OWN}.Pad", reads=mmcv.OF_PAD)
def _pad(step: Any, state: PipelineState) -> list[Step]:
    require(not step.pad_val.get("masks", 0), step, "a pad_val for masks")
    _note_fill(step, state)
    return [mmcv.pad(step)]


@TABLE.entry(
    f"{_OWN}.RandomCrop",
    reads="crop_size crop_type allow_negative_crop recompute_bbox bbox_clip_border",
    draws=crop_draws,
)
def _crop(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, bbox_clip_border=True)
    require(not (step.recompute_bbox and state.has_masks), step, "recompute_bbox=True")
    state.is_random, state.mixed_size = True, None
    first, second = step.crop_size
    crop: Transform
    if step.crop_type == "absolute":
        crop = t.RandomCrop(mmcv.size(step.crop_size))
    elif step.crop_type == "absolute_range":
        crop = common.RandomSizeCrop(first, second)
    elif step.crop_type == "relative":
        crop = common.RelativeCrop((second, second), (first, first))
    else:
        crop = common.RelativeCrop((first, 1), (second, 1))
    if step.allow_negative_crop or not state.has_labels:
        state.may_lose_boxes = True
        return [crop]
    return _refusable(step, crop, state, spares_empty=False)


@TABLE.entry(f"{_OWN}.Expand", reads="min_ratio max_ratio mean prob", ignores="ratio_range seg_ignore_label")
def _expand(step: Any, state: PipelineState) -> list[Step]:
    _note_fill(step, state)
    state.is_random = True
    return [t.RandomExpand((step.min_ratio, step.max_ratio), fill=mmcv.colour(step.mean), prob=step.prob)]


@TABLE.entry(
    f"{_OWN}.MinIoURandomCrop",
    reads="sample_mode min_crop_size bbox_clip_border",
    ignores="mode",
    draws=arranging.of_iou_crop,
)
def _iou_crop(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, bbox_clip_border=True)
    no_crop, *min_ious, any_crop = step.sample_mode
    require((no_crop, any_crop) == (1, 0) and 1 not in min_ious, step, f"sample_mode={step.sample_mode}")
    state.is_random = state.has_iou_crop = True
    return [t.RandomIoUCrop(min_ious, min_size=step.min_crop_size)]


@TABLE.entry(
    f"{_OWN}.PhotoMetricDistortion",
    reads="brightness_delta contrast_lower contrast_upper saturation_lower saturation_upper hue_delta",
    draws=arranging.of_distortion,
)
def _distortion(step: Any, state: PipelineState) -> list[Step]:
    require(not state.depth, step, "another step around it")
    _require_undistorted(step, state)
    state.is_random = state.is_float = state.is_distorted = True
    return [
        t.PhotometricDistortion(
            brightness=step.brightness_delta,
            contrast=(step.contrast_lower, step.contrast_upper),
            saturation=(step.saturation_lower, step.saturation_upper),
            hue=step.hue_delta,
        )
    ]


@TABLE.entry(
    f"{_OWN}.YOLOXHSVRandomAug", reads="hue_delta saturation_delta value_delta", draws=arranging.of_hsv
)
def _hsv(step: Any, state: PipelineState) -> list[Step]:
    require(not state.is_float, step, "float pixels before it")
    state.is_random = True
    return [openmmlab.AddToHsv((step.hue_delta, step.saturation_delta, step.value_delta))]


def _side_for_mixing(step: Any, scale: Any, state: PipelineState) -> int:
    require_values(step, bbox_clip_border=True)
    require(scale[0] == scale[1], step, f"img_scale={scale}, which is no square")
    require(not state.has_masks, step, "masks to mix")
    require(not state.is_float, step, "float pixels before it")
    require(not state.depth, step, "another step around it")
    if not is_cached(step):
        require(state.inner_steps is not None, step, "no MultiImageMixDataset around it")
    else:
        require(state.inner_steps is None, step, "a MultiImageMixDataset around it")
        # A cache with no more room than that would never be mixed from.
        require(
            step.max_cached_images > warm_up_of(step), step, f"max_cached_images={step.max_cached_images}"
        )
        state.warm_up = max(state.warm_up, warm_up_of(step))
    state.is_random = True
    return int(scale[0])


@TABLE.entry(
    f"{_OWN}.Mosaic",
    f"{_OWN}.CachedMosaic",
    reads="img_scale center_ratio_range pad_val prob bbox_clip_border max_cached_images",
    ignores=_OF_CACHES,
    draws=arranging.of_mosaic,
)
def _mosaic(step: Any, state: PipelineState) -> list[Step]:
    side = _side_for_mixing(step, step.img_scale, state)
    require(not state.steps, step, "other steps before it")
    steps: list[Step] = [
        openmmlab.FitForMixing(side),
        t.Mosaic(side, center=tuple(step.center_ratio_range), fill=mmcv.colour(step.pad_val)),
    ]
    state.mixed_size = (2 * side, 2 * side) if step.prob == 1 else None
    return steps if step.prob == 1 else [t.RandomApply(steps, step.prob)]


@TABLE.entry(
    f"{_OWN}.RandomAffine",
    reads="max_rotate_degree max_translate_ratio scaling_ratio_range max_shear_degree border border_val "
    "bbox_clip_border",
    draws=arranging.of_affine,
)
def _affine(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, bbox_clip_border=True)
    require(not state.has_masks, step, "masks to warp")
    _require_undistorted(step, state)
    size, state.mixed_size, state.is_random = state.mixed_size, None, True
    require(isinstance(step.border_val, tuple | list), step, "a border_val that fills only one channel")
    state.may_lose_boxes = True
    require(size or not any(step.border), step, "a border, and no mosaic just before it")
    return [
        openmmlab.YoloxAffine(
            step.max_rotate_degree,
            translate=step.max_translate_ratio,
            scale=tuple(step.scaling_ratio_range),
            shear=step.max_shear_degree,
            size=size and (size[0] + 2 * step.border[1], size[1] + 2 * step.border[0]),
            fill=mmcv.colour(step.border_val),
        )
    ]


@TABLE.entry(
    f"{_OWN}.MixUp",
    f"{_OWN}.CachedMixUp",
    reads="dynamic_scale ratio_range flip_ratio pad_val prob max_iters bbox_clip_border max_cached_images",
    ignores=_OF_CACHES,
    draws=arranging.of_mix_up,
)
def _mix_up(step: Any, state: PipelineState) -> list[Step]:
    side = _side_for_mixing(step, step.dynamic_scale, state)
    require_values(step, max_iters=15)
    # It runs a partner's steps once to look for boxes, and again to use it.
    require(is_cached(step) or not state.inner_may_lose_boxes, step, "partners that may lose all their boxes")
    partner = [
        *(state.steps if is_cached(step) else state.inner_steps or ()),
        openmmlab.FitForMixing(side),
        openmmlab.FillUp((side, side), False, 1, mmcv.colour(step.pad_val)),
        openmmlab.RandomRescale(tuple(step.ratio_range)),
        t.RandomFlip(1 - step.flip_ratio),  # it flips when its draw is above the ratio
    ]
    return [
        openmmlab.YoloxMixUp(
            None, partner=partner, fill=mmcv.colour(step.pad_val), prob=step.prob if is_cached(step) else 1
        )
    ]


@TABLE.entry(
    "mmdet.datasets.transforms.loading.FilterAnnotations",
    reads="min_gt_bbox_wh by_box by_mask keep_empty",
    ignores="min_gt_mask_area",
)
def _filter(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, by_box=True, by_mask=False)
    width, height = step.min_gt_bbox_wh
    require(width == height, step, f"min_gt_bbox_wh={step.min_gt_bbox_wh}")
    native = t.FilterBoxes(math.nextafter(width, math.inf))
    if step.keep_empty:  # which, despite its name, refuses a sample that it leaves empty
        state.is_random = state.may_lose_boxes = True  # since the other sample may have none
        return _refusable(step, native, state, spares_empty=True)
    state.may_lose_boxes |= state.is_random
    return [native]
