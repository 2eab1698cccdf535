"""Ultralytics' set-up, made from its documented behaviour and its output."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from onecopy._errors import checked_choice, warn
from onecopy.vision import _transforms as t
from onecopy.vision._arguments import (
    Interval,
    checked_number,
)
from onecopy.vision._datasets import Datasets
from onecopy.vision._frameworks.common import YOLO_GREY
from onecopy.vision._frameworks.ultralytics import (
    MIXUP_ALPHA,
    OUTLINE_POINTS,
    SWAP_RED_AND_BLUE,
    BatchLetterbox,
    UltralyticsAffine,
    UltralyticsCopyPaste,
    scale_factors,
)
from onecopy.vision._labels import swaps_keypoints
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._recipes.common import Switch, checked_side, first_weak_epoch, pipeline_of
from onecopy.vision._transforms import Step

if TYPE_CHECKING:
    from onecopy.vision._options import Dataset


class _WithOutlines(Pipeline):
    _outline_points = OUTLINE_POINTS


def _labels_of(task: str, mask_ratio: int) -> dict[str, Any]:
    by_task: dict[str, dict[str, Any]] = {
        "detect": {},
        "segment": {"masks": "overlap", "mask_ratio": mask_ratio},
        "pose": {"keypoints": True},
        "obb": {"oriented_boxes": True},
    }
    return by_task[checked_choice("task", task, *by_task)]


def _used(*steps: tuple[float, Step]) -> list[Step]:
    """Drops the steps whose amount is 0, since one that mixes would still keep decoded images."""
    return [step for amount, step in steps if amount]


def ultralytics(
    dataset: Dataset,
    *,
    task: Literal["detect", "segment", "pose", "obb"] = "detect",
    train: bool = True,
    imgsz: int = 640,
    epochs: int | None = None,
    close_mosaic: int | None = None,
    mosaic: float = 1.0,
    mixup: float = 0.0,
    cutmix: float = 0.0,
    copy_paste: float = 0.0,
    copy_paste_mode: Literal["flip", "mixup"] = "flip",
    degrees: float = 0.0,
    translate: float = 0.1,
    scale: float | Interval = 0.5,
    shear: float = 0.0,
    perspective: float = 0.0,
    hsv_h: float = 0.015,
    hsv_s: float = 0.7,
    hsv_v: float = 0.4,
    fliplr: float = 0.5,
    flipud: float = 0.0,
    bgr_prob: float = 0.0,
    mask_ratio: int = 4,
    rect: bool = True,
    stride: int = 32,
    **options: Any,
) -> Pipeline:
    """Load as for Ultralytics' YOLO: uint8 RGB. `batch.to_ultralytics()` gives what its models take.

    The arguments have the names and the defaults of its settings, but for `bgr_prob`, which is its `bgr`.
    Given the run's `epochs`, images stop being mixed for the last `close_mosaic` (10 by default). Without
    `epochs` they never stop. `rect` is for evaluation: images are sorted by their shape, and each batch is
    the smallest multiple of `stride` that suits it.
    """
    imgsz = checked_side("imgsz", imgsz)
    own = {"interpolation": "opencv", "group_by_aspect": False, **_labels_of(task, mask_ratio)}
    load = t.ResizeLongestEdge(imgsz)
    if not train:
        letterbox: Step = t.Letterbox(imgsz, scale_up=False)
        if rect:
            letterbox = BatchLetterbox(imgsz, checked_side("stride", stride))
            own["group_by_aspect"] = "sort"
        return pipeline_of(dataset, [load, letterbox], train, own, options, _WithOutlines)

    if not isinstance(scale, tuple | list):
        scale = checked_number("scale", scale, 0, 1)
    if task == "pose" and (fliplr or flipud) and not swaps_keypoints(Datasets(dataset)):
        warn("the dataset has no flip_idx, and no keypoints named left and right, so images are not flipped.")
        fliplr = flipud = 0
    affine = UltralyticsAffine(
        degrees,
        translate=translate,
        scale=scale_factors(scale),
        shear=shear,
        perspective=perspective,
        size=imgsz,
        fill=YOLO_GREY,
        tight_boxes=task != "pose",
    )
    ending = _used(
        (hsv_h or hsv_s or hsv_v, t.RandomHSV(hsv_h, hsv_s, hsv_v)),
        (flipud, t.RandomVerticalFlip(flipud)),
        (fliplr, t.RandomFlip(fliplr)),
        (bgr_prob, t.RandomApply(SWAP_RED_AND_BLUE, bgr_prob)),
    )
    pastes_itself = checked_choice("copy_paste_mode", copy_paste_mode, "flip", "mixup") == "flip"
    warped = [
        load,
        *_used(
            (mosaic, t.Mosaic(imgsz, prob=mosaic)),
            (copy_paste and pastes_itself, t.CopyPaste(copy_paste, source="flip")),
        ),
        affine,
        *_used((copy_paste and not pastes_itself, UltralyticsCopyPaste(copy_paste, prob=copy_paste))),
    ]
    blends = _used(
        (mixup, t.MixUp(MIXUP_ALPHA, prob=mixup)), (cutmix, t.CutMix(1, partner=warped, prob=cutmix))
    )
    closing = first_weak_epoch(epochs, "close_mosaic", close_mosaic, 10)
    mixed = [*warped, *blends, *ending]
    # As in Ultralytics, a run that is shorter than close_mosaic never closes.
    if closing is None or closing < 0 or close_mosaic == 0:
        return pipeline_of(dataset, mixed, train, own, options, _WithOutlines)
    return pipeline_of(
        dataset, Switch(mixed, closing, [load, affine, *ending]), train, own, options, _WithOutlines
    )
