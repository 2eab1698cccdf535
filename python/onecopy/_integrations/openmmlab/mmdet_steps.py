"""Translates the transforms of mmdetection 3. Its sizes are width and height, and its colours BGR."""

import math
from dataclasses import dataclass, field
from typing import Any

from onecopy._fast import Table, full_name, require, require_tested, require_values
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common, openmmlab
from onecopy.vision._transforms import Step

_OWN = "mmdet.datasets.transforms.transforms"


@dataclass
class PipelineState:
    """The steps that have been translated leave this for the next one.

    Attributes:
        steps: The translations of the outermost list's steps.
        needs_boxes: Whether mmdetection throws away a sample that has no box.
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
    needs_boxes: bool = False
    flip_direction: str | None = None
    mixed_size: tuple[int, int] | None = None
    depth: int = 0


TABLE = Table[PipelineState]()


def _colour(value: Any) -> list[int]:
    return [int(each) for each in (value[::-1] if isinstance(value, list | tuple) else [value] * 3)]


def _size(scale: Any) -> tuple[int, int]:
    width, height = (scale, scale) if isinstance(scale, int) else scale
    return height, width


def _require_undistorted(step: Any, state: PipelineState) -> None:
    """mmdetection gives this step the distortion's unclipped floats, and the threads would clip them."""
    require(not state.is_distorted, step, "PhotoMetricDistortion before it")


def _note_fill(step: Any, state: PipelineState) -> None:
    """One fill around a distorted image leaves its floats as they are, and a second may not."""
    if state.has_fill_after_distortion:
        _require_undistorted(step, state)
    state.has_fill_after_distortion = state.is_distorted


def _checked_resize(step: Any, state: PipelineState) -> Any:
    require(full_name(type(step)) == f"{_OWN}.Resize", step, "a resize of another class")
    require_tested(step)
    require_values(step, backend="cv2", interpolation="bilinear", clip_object_border=True)
    _require_undistorted(step, state)
    state.has_resize, state.mixed_size = True, None
    return step


@TABLE.entry(f"{_OWN}.Resize")
def _resize(step: Any, state: PipelineState) -> list[Step]:
    require(_checked_resize(step, state).scale, step, "a scale_factor")
    return [t.Resize(_size(step.scale), keep_ratio=step.keep_ratio)]


@TABLE.entry("mmcv.transforms.processing.RandomResize")
def _random_resize(step: Any, state: PipelineState) -> list[Step]:
    state.is_random, keeps_ratio = True, _checked_resize(step.resize, state).keep_ratio
    if step.ratio_range is not None:
        require(keeps_ratio, step, "a ratio_range without keep_ratio")
        return [openmmlab.RandomResize(_size(step.scale), tuple(step.ratio_range))]
    heights, widths = zip(*map(_size, step.scale), strict=True)
    return [t.Resize((min(heights), min(widths)), up_to=(max(heights), max(widths)), keep_ratio=keeps_ratio)]


@TABLE.entry("mmcv.transforms.processing.RandomChoiceResize")
def _choice_resize(step: Any, state: PipelineState) -> list[Step]:
    state.is_random, keeps_ratio = True, _checked_resize(step.resize, state).keep_ratio
    return [t.RandomChoice([t.Resize(_size(scale), keep_ratio=keeps_ratio) for scale in step.scales])]


@TABLE.entry("mmcv.transforms.wrappers.RandomChoice")
def _choice(step: Any, state: PipelineState) -> list[Step]:
    state.is_random = True
    state.depth += 1
    choices = [TABLE.translate([each], state) for each in step.transforms]
    state.depth -= 1
    return [t.RandomChoice(choices, weights=step.prob)]


@TABLE.entry("mmcv.transforms.wrappers.Compose")
def _compose(step: Any, state: PipelineState) -> list[Step]:
    return TABLE.translate(step.transforms, state)


@TABLE.entry(f"{_OWN}.RandomFlip")
def _flip(step: Any, state: PipelineState) -> list[Step]:
    require(step.direction in ("horizontal", "vertical"), step, f"direction={step.direction!r}")
    require(not state.flip_direction, step, "another flip before it")
    state.is_random, state.flip_direction = state.is_random or 0 < step.prob < 1, step.direction
    return [(t.RandomFlip if step.direction == "horizontal" else t.RandomVerticalFlip)(step.prob)]


@TABLE.entry(f"{_OWN}.Pad")
def _pad(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, padding_mode="constant")
    fill = step.pad_val.get("img", 0)
    require(not isinstance(fill, float), step, "a pad_val that fills only one channel")
    require(not step.pad_val.get("masks", 0), step, "a pad_val for masks")
    _note_fill(step, state)
    least = _size(step.size) if step.size else (1, 1)
    return [openmmlab.FillUp(least, step.pad_to_square, step.size_divisor or 1, _colour(fill))]


@TABLE.entry(f"{_OWN}.RandomCrop")
def _crop(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, bbox_clip_border=True)
    require(not (step.recompute_bbox and state.has_masks), step, "recompute_bbox=True")
    state.is_random, state.mixed_size = True, None
    first, second = step.crop_size
    crop: Step
    if step.crop_type == "absolute":
        crop = t.RandomCrop(_size(step.crop_size))
    elif step.crop_type == "absolute_range":
        crop = common.RandomSizeCrop(first, second)
    elif step.crop_type == "relative":
        crop = common.RelativeCrop((second, second), (first, first))
    else:
        crop = common.RelativeCrop((first, 1), (second, 1))
    if step.allow_negative_crop:
        return [crop]
    require(not state.depth, step, "allow_negative_crop=False, within another step")
    # mmdetection takes another image. Drawing the steps again needs no other decode.
    state.needs_boxes = True
    fitted = 1 if state.steps and isinstance(state.steps[0], openmmlab.FitForMixing) else 0
    state.steps[fitted:] = [t.UntilBoxes([*state.steps[fitted:], crop])]
    return []


@TABLE.entry(f"{_OWN}.Expand")
def _expand(step: Any, state: PipelineState) -> list[Step]:
    _note_fill(step, state)
    state.is_random = True
    return [t.RandomExpand(tuple(step.ratio_range), fill=_colour(step.mean), prob=step.prob)]


@TABLE.entry(f"{_OWN}.MinIoURandomCrop")
def _iou_crop(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, bbox_clip_border=True)
    state.is_random = True
    return [t.RandomIoUCrop(step.min_ious, min_size=step.min_crop_size)]


@TABLE.entry(f"{_OWN}.PhotoMetricDistortion")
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


@TABLE.entry(f"{_OWN}.YOLOXHSVRandomAug")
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
    state.is_random = True
    return int(scale[0])


@TABLE.entry(f"{_OWN}.Mosaic", f"{_OWN}.CachedMosaic")
def _mosaic(step: Any, state: PipelineState) -> list[Step]:
    side = _side_for_mixing(step, step.img_scale, state)
    require(not state.steps, step, "other steps before it")
    steps: list[Step] = [
        openmmlab.FitForMixing(side),
        t.Mosaic(side, center=tuple(step.center_ratio_range), fill=_colour(step.pad_val)),
    ]
    state.mixed_size = (2 * side, 2 * side) if step.prob == 1 else None
    return steps if step.prob == 1 else [t.RandomApply(steps, step.prob)]


@TABLE.entry(f"{_OWN}.RandomAffine")
def _affine(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, bbox_clip_border=True)
    require(not state.has_masks, step, "masks to warp")
    _require_undistorted(step, state)
    size, state.mixed_size, state.is_random = state.mixed_size, None, True
    require(size or not any(step.border), step, "a border, and no mosaic just before it")
    return [
        openmmlab.YoloxAffine(
            step.max_rotate_degree,
            translate=step.max_translate_ratio,
            scale=tuple(step.scaling_ratio_range),
            shear=step.max_shear_degree,
            size=size and (size[0] + 2 * step.border[1], size[1] + 2 * step.border[0]),
            fill=_colour(step.border_val),
        )
    ]


@TABLE.entry(f"{_OWN}.MixUp", f"{_OWN}.CachedMixUp")
def _mix_up(step: Any, state: PipelineState) -> list[Step]:
    side, is_cached = _side_for_mixing(step, step.dynamic_scale, state), hasattr(step, "results_cache")
    partner = [
        *(state.steps if is_cached else ()),
        openmmlab.FitForMixing(side),
        openmmlab.FillUp((side, side), False, 1, _colour(step.pad_val)),
        openmmlab.RandomRescale(tuple(step.ratio_range)),
        t.RandomFlip(1 - step.flip_ratio),  # it flips when its draw is above the ratio
    ]
    return [
        openmmlab.YoloxMixUp(
            None, partner=partner, fill=_colour(step.pad_val), prob=step.prob if is_cached else 1
        )
    ]


@TABLE.entry("mmdet.datasets.transforms.loading.FilterAnnotations")
def _filter(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, by_box=True, by_mask=False)
    width, height = step.min_gt_bbox_wh
    require(width == height, step, f"min_gt_bbox_wh={step.min_gt_bbox_wh}")
    state.needs_boxes |= step.keep_empty
    return [t.FilterBoxes(math.nextafter(width, math.inf))]
