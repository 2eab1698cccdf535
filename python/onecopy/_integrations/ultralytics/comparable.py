"""Rewrites Ultralytics' labels so that two that mean the same are equal."""

import math
from typing import Any

import torch

_SLACK = 1e-3
# These weights of a box's four numbers keep different boxes apart.
_SORT_WEIGHTS = 1, 0.7071, 0.3183, 0.1415


def _in_one_order(batch: dict[str, Any]) -> dict[str, Any]:
    """Hides the order of the instances. They are sorted by area, and NumPy puts equal ones in any order."""
    images = batch["batch_idx"].long()
    keys = batch["bboxes"][:, :4].double() @ torch.tensor(_SORT_WEIGHTS).double()
    order = (keys + 8 * images).argsort()
    # A cell gets its instance's class in place of its number.
    numbers = batch["cls"].long().ravel() + 1
    masks = torch.zeros_like(batch["masks"], dtype=torch.int64)
    for image, cells in enumerate(batch["masks"].long()):
        own = torch.cat([images.new_zeros(1), numbers[images == image]])
        masks[image] = own[cells.clamp(0, len(own) - 1)] - (cells >= len(own)).long()
    changed = {name: batch[name][order] for name in ("bboxes", "cls")}
    if "sem_masks" in batch:  # the background has the class of whichever instance is last
        changed["sem_masks"] = batch["sem_masks"] * (masks != 0).view(batch["sem_masks"].shape)
    return changed | {"masks": masks, "map_type": str(batch["masks"].dtype)}


def _without_angles(batch: dict[str, Any], first_angle: float | None) -> dict[str, Any]:
    """Gives each oriented box its moments, since rounding picks the side that names a square or level one."""
    boxes, (height, width) = batch["bboxes"], batch["img"].shape[-2:]
    first, second, angles = boxes[:, 2], boxes[:, 3] * height / width, boxes[:, 4]
    excess = first - second
    moments = [first + second, excess * (2 * angles).cos(), excess * (2 * angles).sin()]
    start, span = (-math.pi / 4, math.pi) if first_angle is None else (first_angle, math.pi / 2)
    is_usual = (angles > start - _SLACK) & (angles < start + span + _SLACK)
    if first_angle is None:
        is_usual &= excess > -_SLACK
    return {"bboxes": torch.column_stack([boxes[:, :2], *moments]), "has_usual_angles": is_usual}


def comparable(batch: Any, first_angle: float | None) -> Any:
    """Takes a batch or a list of samples."""
    if isinstance(batch, list):
        return [comparable(sample, first_angle) for sample in batch]
    if batch["bboxes"].shape[-1] == 5:
        batch = batch | _without_angles(batch, first_angle)
    if "keypoints" in batch:  # no loss looks at the place of one that is not visible
        points = batch["keypoints"]
        batch = batch | {"keypoints": points * (points[..., 2:] != 0)}
    return batch | _in_one_order(batch) if "masks" in batch else batch


def with_their_rectangles(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """A cut may leave a triangle of an oriented box. Rectangles of several shapes are then the least."""
    own, other = ours["bboxes"], theirs["bboxes"]
    if own.shape != other.shape or own.dtype != other.dtype:
        return ours
    sides = [boxes[:, 2:4].sort(1).values for boxes in (own, other)]
    has_same_area = torch.isclose(sides[0].prod(1), sides[1].prod(1), rtol=_SLACK, atol=0)
    has_other_shape = ~torch.isclose(sides[0], sides[1], rtol=_SLACK, atol=0).all(1)
    is_near = (own[:, :2] - other[:, :2]).norm(dim=1) < sides[0][:, 1]
    is_tie = has_same_area & has_other_shape & is_near
    if is_tie.sum() > max(2, len(own) / 3):
        return ours
    return ours | {"bboxes": torch.where(is_tie[:, None], other, own)}
