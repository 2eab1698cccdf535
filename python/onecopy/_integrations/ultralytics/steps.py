"""Translates Ultralytics' transforms, known by their attributes, its documentation and their output."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from onecopy._fast import Table, Unsupported, declare, require, require_values
from onecopy._integrations.ultralytics import draws, releases
from onecopy.vision import _transforms as t
from onecopy.vision._frameworks import common, ultralytics
from onecopy.vision._transforms import Step

_OWN = "ultralytics.data.augment"
_OPENCV_BILINEAR = 1
_OF_MIXING = "p pre_transform preserve_obb"


class _PlacedMosaic(NamedTuple):
    by_chance: Step  # as it stands among the steps
    certain: Step
    chance: float
    side: int


@dataclass
class ComposeState:
    """Says what the steps so far have done.

    Attributes:
        load: The resize that every image gets first.
        rect_shape: That of this batch, with rect=True.
        keeps_load_keys: Whether a sample still has "ratio_pad" and "rect_shape".
        needs_areas: Whether an instance with no area could get one, or count before it is dropped.
        has_own_generators: Whether Albumentations draws, which it does from generators of its own.
        mosaic: The latest in the list that is being translated.
        unless_mosaic: The letterbox in that list that is only for the samples that are no mosaic.
    """

    dataset: Any
    load: Step
    rect_shape: tuple[int, int] | None
    is_random: bool = False
    warped_size: tuple[int, int] | None = None
    is_letterboxed: bool = False
    keeps_load_keys: bool = True
    keeps_angles: bool = False
    needs_areas: bool = False
    has_own_generators: bool = False
    flip_idx: tuple[int, ...] = ()
    mosaic: _PlacedMosaic | None = None
    unless_mosaic: Step | None = None


TABLE = Table[ComposeState]()


def translated(steps: Iterable[Any], so_far: ComposeState) -> list[Step]:
    """Returns what an image goes through, from its file on."""
    outer = so_far.mosaic, so_far.unless_mosaic
    so_far.mosaic = so_far.unless_mosaic = None
    made = TABLE.translate(steps, so_far)
    mosaic: _PlacedMosaic | None = so_far.mosaic
    if mosaic and so_far.unless_mosaic:
        places = list(map(id, made))
        start, end = places.index(id(mosaic.by_chance)), places.index(id(so_far.unless_mosaic))
        ways = [mosaic.certain, *made[start + 1 : end]], made[start + 1 : end + 1]
        made[start : end + 1] = [t.RandomChoice(ways, weights=[mosaic.chance, 1 - mosaic.chance])]
    so_far.mosaic, so_far.unless_mosaic = outer
    return [so_far.load, *made]


def _note_mixing(step: Any, so_far: ComposeState) -> None:
    require(step.dataset is so_far.dataset, step, "another dataset to take partners from")
    so_far.is_random = True


def _partner(step: Any, so_far: ComposeState) -> list[Step]:
    _note_mixing(step, so_far)
    require(so_far.warped_size, step, "no RandomPerspective before it")
    size, so_far.warped_size = so_far.warped_size, None
    steps = translated([step.pre_transform] if step.pre_transform else [], so_far)
    require(so_far.warped_size == size, step, "no RandomPerspective that gives its partners the same size")
    return steps


@TABLE.entry(f"{_OWN}.Compose", reads="transforms")
def _compose(step: Any, so_far: ComposeState) -> list[Step]:
    return TABLE.translate(step.transforms, so_far)


@TABLE.entry(
    f"{_OWN}.Mosaic",
    reads=f"{_OF_MIXING} imgsz border n buffer_enabled",
    ignores="dataset",
    draws=draws.unless_off,
)
def _mosaic(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    require_values(step, n=4, pre_transform=None, border=(-step.imgsz // 2,) * 2)
    require(not so_far.rect_shape, step, "rect=True beside it")
    require(not so_far.mosaic and not so_far.warped_size, step, "a mosaic or a warp before it")
    _note_mixing(step, so_far)
    mosaic = t.Mosaic(step.imgsz)
    so_far.mosaic = _PlacedMosaic(t.RandomApply(mosaic, step.p), mosaic, step.p, step.imgsz)
    return [so_far.mosaic.by_chance]


@TABLE.entry(
    f"{_OWN}.CopyPaste", reads=f"{_OF_MIXING} mode", ignores="dataset", draws=draws.of_paste_by_chance
)
def _copy_paste(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    so_far.is_random = so_far.needs_areas = True
    is_by_chance = releases.pastes_by_chance(step)
    share = 1 if is_by_chance else step.p
    if step.mode == "flip":
        paste = t.CopyPaste(share, source="flip")
    else:
        # The releases whose warp has a letterbox always take a partner.
        is_by_chance = so_far.keeps_load_keys
        paste = ultralytics.UltralyticsCopyPaste(share, partner=_partner(step, so_far))
    if not is_by_chance:
        declare(step, draws=draws.of_certain_paste)
    return [t.RandomApply(paste, step.p if is_by_chance else 1)]


def _inner_letterbox(step: Any, so_far: ComposeState) -> tuple[list[Step], tuple[int, int]]:
    """Older releases give the warp no size. It halves a mosaic, and letterboxes any other image first."""
    require_values(step, border=(0, 0))
    so_far.keeps_load_keys = False
    inner = step.pre_transform
    require(type(inner).__name__ == "LetterBox", step, "a pre_transform that is no LetterBox")
    was_letterboxed = so_far.is_letterboxed
    [so_far.unless_mosaic] = TABLE.translate([inner], so_far)
    so_far.is_letterboxed, size = was_letterboxed, so_far.rect_shape or _shape_of(inner)
    if so_far.mosaic:
        require(size == (so_far.mosaic.side // 2 * 2,) * 2, inner, "another size than its mosaic")
    return [so_far.unless_mosaic], size


@TABLE.entry(f"{_OWN}.RandomPerspective", reads="degrees translate scale shear perspective preserve_obb")
def _perspective(step: Any, so_far: ComposeState) -> list[Step]:
    before: list[Step] = []
    if hasattr(step, "pre_transform"):
        declare(step, reads="border pre_transform", ignores="size")  # each call sets its size
        before, size = _inner_letterbox(step, so_far)
    else:
        declare(step, reads="size")
        require(step.size, step, "no size")
        size = step.size[1], step.size[0]
        if so_far.rect_shape and releases.follows_rect(step):
            size = so_far.rect_shape
    so_far.is_random, so_far.warped_size = True, size
    so_far.keeps_angles = getattr(step, "preserve_obb", False)
    so_far.needs_areas |= bool(step.degrees or step.shear or step.perspective)
    warp = ultralytics.UltralyticsAffine(
        step.degrees,
        translate=step.translate,
        scale=ultralytics.scale_factors(step.scale),
        shear=step.shear,
        perspective=step.perspective,
        size=size,
        fill=common.YOLO_GREY,
        tight_boxes=not so_far.dataset.use_keypoints,
    )
    return [*before, warp.in_manner(releases.affine_manner(step))]


@TABLE.entry(f"{_OWN}.MixUp", reads=_OF_MIXING, ignores="dataset", draws=draws.unless_off)
def _mix_up(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    return [t.RandomApply(t.MixUp(ultralytics.MIXUP_ALPHA, partner=_partner(step, so_far)), step.p)]


@TABLE.entry(
    f"{_OWN}.CutMix", reads=f"{_OF_MIXING} beta num_areas", ignores="dataset", draws=draws.unless_off
)
def _cut_mix(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    require_values(step, num_areas=3)
    return [t.RandomApply(ultralytics.UltralyticsCutMix(step.beta, partner=_partner(step, so_far)), step.p)]


@TABLE.entry(
    f"{_OWN}.Albumentations",
    reads="p transform contains_spatial",
    ignores="flip_idx topology_transforms",  # which serve the transforms that move pixels
    draws=draws.of_albumentations,
)
def _albumentations(step: Any, so_far: ComposeState) -> list[Step]:
    """Its transforms run as they are, on BGR. The threads draw each chance, so that few take the GIL."""
    if (compose := step.transform) is None:
        return []
    require(not step.contains_spatial, step, "a transform that moves pixels")
    is_stock = type(compose).__name__ == "Compose" and type(compose).__module__.startswith("albumentations.")
    require(is_stock, step, f"a {type(compose).__name__} that is not Albumentations' Compose")
    declare(compose, ignores=" ".join(vars(compose)), supplying=["__call__"])
    so_far.is_random = so_far.has_own_generators = True
    steps: list[Step] = []
    swap = ultralytics.SWAP_RED_AND_BLUE
    for transform in compose.transforms:
        if chance := transform.p:
            is_pixel_only = "ImageOnlyTransform" in [kind.__name__ for kind in type(transform).__mro__]
            require(is_pixel_only, step, f"a {type(transform).__name__}, which may move pixels")
            certain = copy.deepcopy(transform)
            certain.p = 1
            steps.append(t.RandomApply([swap, type(compose)([certain]), swap], chance))
    return [t.RandomApply(steps, step.p * compose.p)]


@TABLE.entry(f"{_OWN}.RandomHSV", reads="hgain sgain vgain")
def _hsv(step: Any, so_far: ComposeState) -> list[Step]:
    gains = step.hgain, step.sgain, step.vgain
    so_far.is_random |= any(gains)
    return [t.RandomHSV(*gains)] if any(gains) else []


@TABLE.entry(f"{_OWN}.RandomFlip", reads="p direction flip_idx", draws=draws.unless_off)
def _flip(step: Any, so_far: ComposeState) -> list[Step]:
    if not step.p:
        return []
    order = tuple(step.flip_idx or ())
    require(so_far.flip_idx in ((), order), step, "another flip_idx than the flip before it")
    so_far.is_random, so_far.flip_idx = True, order
    return [(t.RandomFlip if step.direction == "horizontal" else t.RandomVerticalFlip)(step.p)]


def _shape_of(letterbox: Any) -> tuple[int, int]:
    shape = letterbox.new_shape
    height, width = (shape, shape) if isinstance(shape, int) else shape
    return height, width


@TABLE.entry(
    f"{_OWN}.LetterBox",
    reads="new_shape auto scale_fill scaleup center padding_value interpolation",
    ignores="stride",  # which serves `auto`
)
def _letterbox(step: Any, so_far: ComposeState) -> list[Step]:
    require_values(step, auto=False, scale_fill=False, interpolation=_OPENCV_BILINEAR)
    so_far.is_letterboxed = True
    shape = so_far.rect_shape or _shape_of(step)
    return [t.Letterbox(shape, fill=step.padding_value, center=step.center, scale_up=step.scaleup)]


def last_steps(format_step: Any, so_far: ComposeState) -> list[Step]:
    declare(
        format_step,
        reads="bbox_format normalize batch_idx bgr mask_overlap mask_ratio "
        "return_mask return_keypoint return_obb",
        draws=draws.of_format,
    )
    so_far.is_random |= bool(format_step.bgr)
    if so_far.is_random:
        require_values(format_step, bbox_format="xywh", normalize=True, batch_idx=True)
        require(format_step.mask_overlap or not format_step.return_mask, format_step, "overlap_mask=False")
        # The threads clip each box to the image. Of its steps, only the warp does that.
        if so_far.is_letterboxed or not so_far.warped_size:
            raise Unsupported(
                "it has random steps, and no RandomPerspective that gives its images their size"
            )
        ratio = format_step.mask_ratio if format_step.return_mask else 1
        is_whole = not any(side % ratio for side in so_far.warped_size)
        require(is_whole, format_step, f"mask_ratio={ratio}, which does not divide the images' sides")
    return [t.RandomApply(ultralytics.SWAP_RED_AND_BLUE, format_step.bgr)] if format_step.bgr else []
