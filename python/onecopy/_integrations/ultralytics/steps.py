"""Translates Ultralytics' transforms, known by their attributes, its documentation and their output."""

import copy
from dataclasses import dataclass
from typing import Any

from onecopy._fast import Table, require, require_values
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common, ultralytics
from onecopy.vision._transforms import Step

_OWN = "ultralytics.data.augment"
_OPENCV_BILINEAR = 1


@dataclass
class ComposeState:
    """Says what the steps so far have done."""

    load: Step  # the resize that every image gets first
    has_keypoints: bool
    rect_shape: tuple[int, int] | None  # of this batch, with rect=True
    is_random: bool = False
    is_letterboxed: bool = False
    flip_idx: tuple[int, ...] = ()


TABLE = Table[ComposeState]()


def _partner(step: Any, so_far: ComposeState) -> list[Step]:
    so_far.is_random = True
    return [so_far.load, *TABLE.translate([step.pre_transform] if step.pre_transform else [], so_far)]


@TABLE.entry(f"{_OWN}.Compose")
def _compose(step: Any, so_far: ComposeState) -> list[Step]:
    return TABLE.translate(step.transforms, so_far)


@TABLE.entry(f"{_OWN}.Mosaic")
def _mosaic(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    require_values(step, n=4, pre_transform=None, border=(-step.imgsz // 2,) * 2)
    require(not so_far.rect_shape, step, "rect=True beside it")
    so_far.is_random = True
    return [t.Mosaic(step.imgsz, prob=step.p)]


@TABLE.entry(f"{_OWN}.CopyPaste")
def _copy_paste(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    if step.mode == "flip":
        return [t.CopyPaste(step.p, source="flip")]
    return [ultralytics.UltralyticsCopyPaste(step.p, partner=_partner(step, so_far), prob=step.p)]


@TABLE.entry(f"{_OWN}.RandomPerspective")
def _perspective(step: Any, so_far: ComposeState) -> list[Step]:
    require(step.size and step.size[0] == step.size[1], step, f"size={step.size}")
    so_far.is_random = True
    return [
        ultralytics.UltralyticsAffine(
            step.degrees,
            translate=step.translate,
            scale=ultralytics.scale_factors(step.scale),
            shear=step.shear,
            perspective=step.perspective,
            size=so_far.rect_shape or step.size[0],
            fill=common.YOLO_GREY,
            tight_boxes=not so_far.has_keypoints,
        )
    ]


@TABLE.entry(f"{_OWN}.MixUp")
def _mix_up(step: Any, so_far: ComposeState) -> list[Step]:
    return [t.MixUp(ultralytics.MIXUP_ALPHA, partner=_partner(step, so_far), prob=step.p)] if step.p else []


@TABLE.entry(f"{_OWN}.CutMix")
def _cut_mix(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    require_values(step, num_areas=3)
    return [t.CutMix(step.beta, partner=_partner(step, so_far), prob=step.p)]


@TABLE.entry(f"{_OWN}.Albumentations")
def _albumentations(step: Any, so_far: ComposeState) -> list[Step]:
    """Its transforms run as they are, on BGR. The threads draw each chance, so that few take the GIL."""
    if (compose := step.transform) is None:
        return []
    require(not step.contains_spatial, step, "a transform that moves pixels")
    require(type(compose).__name__ == "Compose", step, f"a {type(compose).__name__}")
    so_far.is_random = True
    steps: list[Step] = []
    swap = ultralytics.SWAP_RED_AND_BLUE
    for transform in compose.transforms:
        if chance := transform.p:
            is_pixel_only = "ImageOnlyTransform" in [kind.__name__ for kind in type(transform).__mro__]
            require(is_pixel_only, step, f"a {type(transform).__name__}, which may move pixels")
            certain = copy.deepcopy(transform)
            certain.p = 1
            steps.append(t.RandomApply([swap, type(compose)([certain]), swap], chance))
    return steps if step.p * compose.p == 1 else [t.RandomApply(steps, step.p * compose.p)]


@TABLE.entry(f"{_OWN}.RandomHSV")
def _hsv(step: Any, so_far: ComposeState) -> list[Step]:
    gains = step.hgain, step.sgain, step.vgain
    so_far.is_random |= any(gains)
    return [t.RandomHSV(*gains)] if any(gains) else []


@TABLE.entry(f"{_OWN}.RandomFlip")
def _flip(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    order = tuple(step.flip_idx or ())
    require(so_far.flip_idx in ((), order), step, "another flip_idx than the flip before it")
    so_far.is_random, so_far.flip_idx = True, order
    return [(t.RandomFlip if step.direction == "horizontal" else t.RandomVerticalFlip)(step.p)]


@TABLE.entry(f"{_OWN}.LetterBox")
def _letterbox(step: Any, so_far: ComposeState) -> list[Step]:
    require_values(step, auto=False, scale_fill=False, scaleup=False, interpolation=_OPENCV_BILINEAR)
    so_far.is_letterboxed = True
    shape = so_far.rect_shape or step.new_shape
    return [t.Letterbox(shape, fill=step.padding_value, center=step.center, scale_up=False)]


def last_steps(format_step: Any, so_far: ComposeState) -> list[Step]:
    require_values(format_step, bbox_format="xywh", normalize=True, batch_idx=True)
    require(format_step.mask_overlap or not format_step.return_mask, format_step, "overlap_mask=False")
    so_far.is_random |= bool(format_step.bgr)
    return [t.RandomApply(ultralytics.SWAP_RED_AND_BLUE, format_step.bgr)] if format_step.bgr else []
