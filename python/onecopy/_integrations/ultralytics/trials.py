"""Makes the copies of a YOLODataset on which its steps are tried beside ours."""

import copy
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._fast import Probe, Probes, Tolerance, Trial
from onecopy._integrations.snapshots import with_attributes
from onecopy._integrations.ultralytics import releases

_SMALL = 128  # the size at which one step is tried, so that it gets many samples
_ODD_CELLS = 12  # of a mask
_BETWEEN_POINTS = 0.6  # pixels along an outline
# OpenCV rounds some values the other way, and a shift by half a pixel makes a tie of every other one.
_ROUNDED = Tolerance(mean=0.55, bias=0.5)
# A change of colour may nearly double that. Each step has been tried alone by then.
_MAGNIFIED = Tolerance(mean=2, bias=1.5, odd_share=0.2, mask_share=0.002)
_MIXING = ("CopyPaste", "MixUp", "CutMix")
_MOVING = ("Mosaic", "RandomPerspective", *_MIXING)

# Each is a centre and two sides. They are near the sizes and shapes at which a warp drops a box, and the
# last overhangs its image.
_MARGINAL_BOXES = (
    *((0.08 + 0.093 * at, 0.93 - 0.097 * at, 0.011 + 0.0027 * at, 0.09) for at in range(5)),
    *((0.5, 0.12 + 0.19 * at, 0.9, 0.0105 + 0.0021 * at) for at in range(3)),
    (0.93, 0.61, 0.21, 0.17),
)
# Their mirror images cover these shares of them, around the most that copy-paste allows.
# No two are equally large, or rounding would decide which hides less.
_MIRRORED_BOXES = tuple(
    (0.4 + 0.1 * share, 0.04 + 0.052 * at, 0.2, 0.035 + 0.0017 * at)
    for at, share in enumerate((0.15, 0.26, 0.293, 0.307, 0.34, 0.5))
)
_ADDED_BOXES = {0: _MARGINAL_BOXES, 4: _MARGINAL_BOXES, 6: _MIRRORED_BOXES}  # by the probe's number
_DIAMOND = np.array([(0.31, 0), (1, 0.43), (0.62, 1), (0, 0.57)])


class _EveryRow(list[int]):
    """It stands for the recent images, of which a mosaic takes its partners, and stays all rows in order."""

    def append(self, row: int) -> None:
        pass


def _turned_box(box: NDArray[np.float64], number: int, sides: NDArray[np.int64]) -> NDArray[np.float64]:
    """Returns the corners of a rectangle that is about as large as the box."""
    angle = 0.37 + 0.83 * number
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners = (np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * box[2:] * sides * [0.36, 0.27]) @ turn
    shares: NDArray[np.float64] = box[:2] + corners / sides
    return shares


def _label(probe: Probe, number: int, dataset: Any, has_outlines: bool, inset: float) -> dict[str, Any]:
    sides = np.array([probe.width, probe.height])
    outlines = [inset + (1 - 2 * inset) * each.polygon / sides for each in probe.instances]
    outlines += [box[:2] + (_DIAMOND - 0.5) * box[2:] for box in np.array(_ADDED_BOXES.get(number, ()))]

    def boxes() -> NDArray[np.float64]:
        ends = np.reshape([(each.min(0), each.max(0)) for each in outlines], (-1, 2, 2))
        return np.hstack([ends.mean(1), ends[:, 1] - ends[:, 0]])

    if dataset.use_obb:
        outlines = [_turned_box(box, at, sides) for at, box in enumerate(boxes(), 3 * number)]
    found, points = boxes(), None
    if dataset.use_keypoints:
        shape = len(found), dataset.data["kpt_shape"][0]
        places = found[:, None, :2] + found[:, None, 2:] * np.random.default_rng(number).uniform(
            -0.5, 0.5, (*shape, 2)
        )
        visibility = (np.arange(shape[0])[:, None] + np.arange(shape[1])) % 3
        points = np.dstack([places, visibility]).astype(np.float32)
    classes = [each.label for each in probe.instances]
    classes += [(at + number) % 3 for at in range(len(classes), len(found))]
    return {
        "im_file": probe.path,
        "shape": (probe.height, probe.width),
        "cls": np.array(classes, np.float32)[:, None],
        "bboxes": found.astype(np.float32),
        "segments": [each.astype(np.float32) for each in outlines] if has_outlines else [],
        "keypoints": points,
        "normalized": True,
        "bbox_format": "xywh",
    }


def _kind(step: object) -> str:
    return type(step).__name__


def _flattened(step: Any) -> list[Any]:
    return (
        [each for inner in step.transforms for each in _flattened(inner)]
        if _kind(step) == "Compose"
        else [step]
    )


def _pastes(steps: list[Any]) -> bool:
    return any(_kind(step) == "CopyPaste" and step.p for step in steps)


def _small(step: Any, **changes: object) -> Any:
    """Returns a copy of a step that makes small images."""
    if _kind(step) == "Mosaic":
        changes |= {"imgsz": _SMALL, "border": (-_SMALL // 2,) * 2}
    elif _kind(step) == "RandomPerspective" and not hasattr(step, "pre_transform"):
        changes.setdefault("size", (_SMALL, _SMALL))
    elif _kind(step) == "RandomPerspective" and step.pre_transform:
        changes["pre_transform"] = with_attributes(step.pre_transform, new_shape=(_SMALL, _SMALL))
    return with_attributes(step, **changes)


def _still(warp: Any) -> Any:
    """Returns a copy of a warp that only centres the image."""
    return _small(warp, degrees=0, translate=0, scale=0, shear=0, perspective=0)


def _fitted(probe: Probe) -> Probe:
    """Returns a copy whose pixels need no resampling, so that both sides recolour the same ones."""
    from PIL import Image

    path, size = f"{probe.path}.fitted.png", (_SMALL, _SMALL * 3 // 4)
    with Image.open(probe.path) as image:
        image.convert("RGB").resize(size).save(path, compress_level=0)
    scale = np.array(size) / (probe.width, probe.height)
    instances = tuple(dataclasses.replace(each, polygon=each.polygon * scale) for each in probe.instances)
    return Probe(path=path, width=size[0], height=size[1], instances=instances)


def _with_sepia(step: Any) -> Any:
    """Albumentations draws for itself. One that draws nothing shows what is done around its transforms."""
    library = sys.modules["albumentations"]
    return with_attributes(step, transform=library.Compose([library.ToSepia(p=1)]))


def _around(step: Any, warp: Any) -> list[Any] | None:
    """Returns the shortest list in which the step acts, or None if it is off."""
    kind = _kind(step)
    if not getattr(step, "p", 1) or getattr(step, "transform", step) is None:
        return None
    if kind == "RandomPerspective":
        return [_small(step)]
    if kind == "Mosaic" or (kind == "CopyPaste" and step.mode == "flip"):
        return [_small(step), _small(warp)]
    if kind in _MIXING:
        return [_small(warp), with_attributes(step, pre_transform=_small(warp))]
    return [_still(warp), _with_sepia(step) if kind == "Albumentations" else step]


def _trial(own: Any, probes: list[Probe], steps: list[Any], size: int, has_outlines: bool) -> Trial:
    count = len(probes)
    # Boxes that meet at a mosaic's seam overlap or not by rounding, which would decide what is pasted.
    inset = 0.003 if _pastes(steps) else 0
    dataset = with_attributes(
        own,
        imgsz=size,
        labels=[_label(probe, number, own, has_outlines, inset) for number, probe in enumerate(probes)],
        im_files=[probe.path for probe in probes],
        npy_files=[Path(probe.path).with_suffix(".npy") for probe in probes],
        ni=count,
        buffer=_EveryRow(range(count)),
        max_buffer_length=2 * count,
        batch=np.zeros(count, int),
        batch_shapes=np.array([(size + 32, size)]),
    )

    def forget_images(index: int) -> None:  # some releases recolour them in place
        dataset.ims, dataset.im_hw0, dataset.im_hw = ([None] * count for _ in range(3))

    forget_images(0)
    listed = with_attributes(own.transforms, transforms=[*steps, own.transforms.transforms[-1]])
    dataset.transforms = copy.deepcopy(listed, {id(own): dataset})
    # A single step recolours nothing, and so can show what becomes of an image that the dataset has kept.
    return Trial(dataset=dataset, prepare=forget_images if len(steps) > 1 else None, least_samples=2 * count)


def _tolerance(dataset: Any, base: Tolerance, has_outlines: bool) -> Tolerance:
    """Allows for what the rounding of a point decides: a cell of a mask, or whether the point is in view."""
    steps = _flattened(dataset.transforms)
    cells = (dataset.imgsz // steps[-1].mask_ratio) ** 2
    tolerance = dataclasses.replace(base, mask_share=max(base.mask_share, _ODD_CELLS / cells))
    warps = [step for step in steps if _kind(step) == "RandomPerspective"]
    manners = {releases.affine_manner(warp) for warp in warps}
    if has_outlines and manners - {_core.AffineManner.ULTRALYTICS}:
        tolerance = dataclasses.replace(tolerance, coordinate=_BETWEEN_POINTS)
    if not dataset.use_obb:
        return tolerance
    # Several rectangles fit a sheared box equally well, and the edge of a pasted one may differ by a pixel.
    coordinate = 1.5 if any(warp.shear or warp.perspective for warp in warps) else 0.2
    return dataclasses.replace(
        tolerance,
        coordinate=max(tolerance.coordinate, coordinate),
        odd_share=max(base.odd_share, 0.01 if _pastes(steps) else 0),
    )


def trials_of(dataset: Any, given: Probes, is_random: bool) -> Iterator[Trial]:
    """Yields a trial of the loading, one of each step, and last one of the whole list at its true size."""
    probes = [probe for probe in given if not probe.is_disputed]  # which could be no partner
    *listed, last = _flattened(dataset.transforms)
    # A set for detection may have outlines or not, and the verdict is to hold for both.
    needs_outlines = dataset.use_segments or dataset.use_obb
    outlines = [False] if dataset.use_keypoints else [True] if needs_outlines else [False, True]

    def tried(
        step: object, steps: list[Any], images: list[Probe], base: Tolerance = _ROUNDED, size: int = _SMALL
    ) -> Iterator[Trial]:
        for has_outlines in outlines if step is None or _kind(step) in _MOVING else outlines[:1]:
            trial = _trial(dataset, images, steps, size, has_outlines)
            yield dataclasses.replace(
                trial, step=step, tolerance=_tolerance(trial.dataset, base, has_outlines)
            )

    if is_random:
        warp = next(step for step in listed if _kind(step) == "RandomPerspective")
        fitted = list(map(_fitted, probes))
        yield from tried(None, [_still(warp)], probes)
        if last.bgr:
            yield from tried(last, [_still(warp)], fitted)
        for step in sorted(listed, key=lambda each: each is not warp):  # the others are tried beside the warp
            if steps := _around(step, warp):
                yield from tried(step, steps, probes if _kind(step) in _MOVING else fitted)
                if _kind(step) == "CopyPaste" and step.mode == "flip":  # a share would hide which qualify
                    yield from tried(step, [with_attributes(step, p=1.0), _still(warp)], fitted)
        if last.return_mask:  # a small change in how outlines are drawn shows only at the full resolution
            for trial in tried(None, [_small(warp, perspective=0)], probes):
                trial.dataset.transforms.transforms[-1].mask_ratio = 1
                tolerance = dataclasses.replace(trial.tolerance, mask_share=_ODD_CELLS / _SMALL**2)
                yield dataclasses.replace(trial, tolerance=tolerance)
    listed = [
        with_attributes(each, transform=None) if _kind(each) == "Albumentations" else each for each in listed
    ]
    yield from tried(None, listed, probes, _MAGNIFIED if is_random else _ROUNDED, dataset.imgsz)
