"""Translates detectron2's augmentations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._fast import Table, declare, dropped, require
from onecopy._integrations.crop_draws import crop_draws
from onecopy._integrations.detectron2.canonical import Cutting
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common
from onecopy.vision._frameworks.detectron2 import FixedSizeCrop, ResizeScale
from onecopy.vision._transforms import Step

_AUGMENTATIONS = "detectron2.data.transforms.augmentation_impl"
_FILTERS = {2: "bilinear", 3: "bicubic"}  # the keys are Pillow's numbers
_STATE = "input_args"  # each step notes there, at its first call, which arguments it takes


@dataclass
class MapperState:
    """The steps that have been translated leave this for the next one.

    Attributes:
        depth: How many RandomApply steps enclose the one that is being translated.
        fills_masks: Whether a step pads an instance's RLE with something else than zeros.
    """

    has_keypoints: bool
    is_random: bool = False
    depth: int = 0
    resizes: int = 0
    has_flip: bool = False
    cutting: Cutting = "never"
    fills_masks: bool = False


TABLE = Table[MapperState]()


def _filter_of(step: Any, state: MapperState) -> str:
    require(int(step.interp) in _FILTERS, step, f"interp={step.interp!r}")
    state.resizes += 1
    return _FILTERS[int(step.interp)]


def _note_crop(state: MapperState) -> None:
    state.is_random = True
    if state.cutting == "never":
        state.cutting = "sometimes" if state.depth or state.has_flip else "always"


@TABLE.entry("detectron2.data.transforms.augmentation.AugmentationList", reads="augs")
def _list(step: Any, state: MapperState) -> list[Step]:
    return TABLE.translate(step.augs, state)


@TABLE.entry(f"{_AUGMENTATIONS}.RandomApply", reads="aug prob")
def _random_apply(step: Any, state: MapperState) -> list[Step]:
    state.is_random = True
    state.depth += 1
    inner = TABLE.translate([step.aug], state)
    state.depth -= 1
    return [t.RandomApply(inner, step.prob)]


@TABLE.entry(
    f"{_AUGMENTATIONS}.ResizeShortestEdge",
    reads="short_edge_length max_size is_range interp",
    ignores=f"sample_style {_STATE}",
)
def _shortest_edge(step: Any, state: MapperState) -> list[Step]:
    lengths = list(step.short_edge_length)
    require(all(each == int(each) for each in lengths), step, f"short_edge_length={lengths}")
    lengths = list(map(int, lengths))
    sizes = list(range(lengths[0], lengths[1] + 1)) if step.is_range else lengths
    state.is_random |= len(set(sizes)) > 1
    if set(sizes) == {0}:
        declare(step, draws=dropped)
        return []
    longest = None if step.max_size > _core.MAX_SIDE else int(step.max_size)
    return [t.ResizeShortestEdge(sizes, max_size=longest, resample=_filter_of(step, state))]


@TABLE.entry(f"{_AUGMENTATIONS}.Resize", reads="shape interp", ignores=_STATE)
def _resize(step: Any, state: MapperState) -> list[Step]:
    return [t.Resize(tuple(step.shape), resample=_filter_of(step, state))]


@TABLE.entry(f"{_AUGMENTATIONS}.RandomFlip", reads="prob horizontal vertical", ignores=_STATE)
def _flip(step: Any, state: MapperState) -> list[Step]:
    state.is_random = state.has_flip = True
    require(step.horizontal or not state.has_keypoints, step, "vertical=True, for keypoints")
    return [(t.RandomFlip if step.horizontal else t.RandomVerticalFlip)(step.prob)]


@TABLE.entry(f"{_AUGMENTATIONS}.RandomCrop", reads="crop_type crop_size", ignores=_STATE, draws=crop_draws)
def _crop(step: Any, state: MapperState) -> list[Step]:
    _note_crop(state)
    first, second = step.crop_size
    if step.crop_type == "absolute":
        return [t.RandomCrop((first, second))]
    if step.crop_type == "absolute_range":
        return [common.RandomSizeCrop(first, second)]
    if step.crop_type == "relative":
        return [common.RelativeCrop((first, first), (second, second))]
    return [common.RelativeCrop((float(np.float32(first)), 1), (float(np.float32(second)), 1))]


@TABLE.entry(
    f"{_AUGMENTATIONS}.ResizeScale",
    reads="min_scale max_scale target_height target_width interp",
    ignores=_STATE,
)
def _resize_scale(step: Any, state: MapperState) -> list[Step]:
    state.is_random = True
    require(_filter_of(step, state) == "bilinear", step, f"interp={step.interp!r}")
    return [ResizeScale((step.target_height, step.target_width), (step.min_scale, step.max_scale))]


@TABLE.entry(f"{_AUGMENTATIONS}.FixedSizeCrop", reads="crop_size pad pad_value seg_pad_value", ignores=_STATE)
def _fixed_size_crop(step: Any, state: MapperState) -> list[Step]:
    _note_crop(state)
    if not step.pad:
        return [FixedSizeCrop(tuple(step.crop_size), None)]
    # Between two resizes ours forget the boxes that lie outside, and the fill would bring those back.
    require(state.resizes < 2, step, "pad=True, and two resizes before it")
    state.fills_masks |= bool(getattr(step, "seg_pad_value", 0))
    return [FixedSizeCrop(tuple(step.crop_size), [int(step.pad_value)] * 3)]
