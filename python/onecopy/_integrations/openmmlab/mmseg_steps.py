"""Translates the transforms of mmsegmentation 1."""

import math
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._fast import Table, declare, full_name, require, require_values
from onecopy._formats import IGNORED_LABEL
from onecopy._integrations.openmmlab import mmcv_steps as mmcv
from onecopy._integrations.openmmlab.mmcv_steps import MMCV
from onecopy._integrations.openmmlab.mmseg_draws import distortion_draws
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import mmseg, openmmlab
from onecopy.vision._transforms import Step

_OWN = "mmseg.datasets.transforms.transforms"
_RESIZES = f"{_OWN}.Resize", f"{MMCV}.Resize"
_SHORTEST_EDGE = f"{_OWN}.ResizeShortestEdge"


@dataclass
class PipelineState:
    """The steps that have been translated leave this for the next one, and for the samples' metadata."""

    has_labels: bool
    is_random: bool = False
    has_resize: bool = False
    has_pad: bool = False
    flip_direction: str | None = None


TABLE = Table[PipelineState]()


def _require_unpadded(step: Any, state: PipelineState) -> None:
    """The metadata has the size that the padding gave, and the threads tell only the last one."""
    require(not state.has_pad, step, "Pad before it")


def _note_resize(step: Any, state: PipelineState, *, is_random: bool) -> None:
    _require_unpadded(step, state)
    state.has_resize = True
    state.is_random |= is_random


@TABLE.entry(*_RESIZES, reads=mmcv.OF_RESIZE)
def _resize(step: Any, state: PipelineState) -> list[Step]:
    _note_resize(step, state, is_random=False)
    return [mmcv.resize(step)]


@TABLE.entry(f"{MMCV}.RandomResize", reads=mmcv.OF_RANDOM_RESIZE, draws=mmcv.height_first)
def _random_resize(step: Any, state: PipelineState) -> list[Step]:
    _note_resize(step, state, is_random=True)
    return [mmcv.random_resize(step, *_RESIZES)]


def _to_shortest_edge(step: Any, scale: Any) -> Step:
    require_values(mmcv.inner_resize(step, *_RESIZES), keep_ratio=True)
    longest = None if step.max_size > _core.MAX_SIDE else int(step.max_size)
    return mmseg.ResizeShortestEdge(scale if isinstance(scale, int) else min(scale), longest)


@TABLE.entry(_SHORTEST_EDGE, reads="scale max_size resize")
def _shortest_edge(step: Any, state: PipelineState) -> list[Step]:
    _note_resize(step, state, is_random=False)
    return [_to_shortest_edge(step, step.scale)]


@TABLE.entry(f"{MMCV}.RandomChoiceResize", reads=mmcv.OF_CHOICE_RESIZE, draws=mmcv.one_choice)
def _choice_resize(step: Any, state: PipelineState) -> list[Step]:
    _note_resize(step, state, is_random=True)
    if full_name(type(step.resize)) != _SHORTEST_EDGE:
        return [mmcv.choice_resize(step, *_RESIZES)]
    declare(step.resize, reads="max_size resize", ignores="scale")
    return [t.RandomChoice([_to_shortest_edge(step.resize, scale) for scale in step.scales])]


@TABLE.entry(f"{_OWN}.RandomCrop", reads="crop_size cat_max_ratio ignore_index")
def _crop(step: Any, state: PipelineState) -> list[Step]:
    _require_unpadded(step, state)
    state.is_random = True
    if step.cat_max_ratio >= 1:
        return [t.RandomCrop(tuple(step.crop_size))]
    require_values(step, ignore_index=IGNORED_LABEL)
    require(state.has_labels, step, "a cat_max_ratio, and no LoadAnnotations before it")
    return [openmmlab.BalancedCrop(tuple(step.crop_size), step.cat_max_ratio)]


@TABLE.entry(f"{_OWN}.RandomFlip", f"{MMCV}.RandomFlip", reads=f"{mmcv.OF_FLIP} swap_seg_labels")
def _flip(step: Any, state: PipelineState) -> list[Step]:
    require_values(step, swap_seg_labels=None)
    require(not state.flip_direction, step, "another flip before it")
    flip = mmcv.flip(step)
    state.is_random |= 0 < step.prob < 1
    state.flip_direction = step.direction
    return [flip]


@TABLE.entry(f"{MMCV}.Pad", reads=mmcv.OF_PAD)
def _pad(step: Any, state: PipelineState) -> list[Step]:
    require(step.pad_val.get("seg", IGNORED_LABEL) == IGNORED_LABEL, step, f"pad_val={step.pad_val}")
    state.has_pad = True
    return [mmcv.pad(step)]


@TABLE.entry(
    f"{_OWN}.PhotoMetricDistortion",
    reads="brightness_delta contrast_lower contrast_upper saturation_lower saturation_upper hue_delta",
    draws=distortion_draws,
)
def _distortion(step: Any, state: PipelineState) -> list[Step]:
    low, high = step.saturation_lower, step.saturation_upper
    is_even = math.isclose(low + high, 2) and 0 <= low <= high
    require(is_even, step, f"saturation_range={low, high}, whose middle is not 1")
    require(
        isinstance(step.hue_delta, int) and 0 < step.hue_delta <= 180, step, f"hue_delta={step.hue_delta}"
    )
    state.is_random = True
    contrast = step.contrast_lower, step.contrast_upper
    return mmseg.distortion(step.brightness_delta, contrast, high - 1, step.hue_delta)
