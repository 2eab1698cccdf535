"""Puts the draws of Ultralytics' steps into the order of ours. Most have that order already."""

from typing import Any

from onecopy._fast import Draw, units_of

_ACTS, _SKIPS = 0.0, 1.0  # as the unit for a chance
_LOOKED_AT = 8


def unless_off(step: Any, draws: list[Draw]) -> list[float]:
    """A step whose chance is 0 still draws it, and became no step of ours."""
    return units_of(draws) if step.p else []


def _without_draws(step: Any) -> list[float]:
    """It draws nothing for a sample with no outline. Ours must skip one that has boxes, or draw a partner."""
    if step.mode == "flip":
        return [_ACTS]
    labels = step.dataset.labels
    has_outlines = any(len(labels[row]["segments"]) for row in range(min(len(labels), _LOOKED_AT)))
    return [_ACTS if has_outlines else _SKIPS]


def of_paste_by_chance(step: Any, draws: list[Draw]) -> list[float]:
    if not step.p:
        return []
    return units_of(draws) or _without_draws(step)


def of_certain_paste(step: Any, draws: list[Draw]) -> list[float]:
    return [_ACTS, *units] if (units := units_of(draws)) else _without_draws(step)


def of_albumentations(step: Any, draws: list[Draw]) -> list[float]:
    """Only its first draw is Ultralytics'. In a trial, the transforms within it always act."""
    if step.transform is None:
        return []
    chance = draws[0].unit
    return [chance, *(_ACTS for each in step.transform.transforms if each.p and chance < step.p)]


def of_format(step: Any, draws: list[Draw]) -> list[float]:
    return units_of(draws) if step.bgr else []
