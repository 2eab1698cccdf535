"""Puts the draws of RandomCrop, which detectron2 and mmdetection have alike, into the order of ours."""

from typing import Any

from onecopy._fast import Draw, unit_for, units_of


def _is_whole_side(draw: Draw, least: int) -> bool:
    """Tells whether it drew the last of the sides from `least` on."""
    number = draw.value - least
    return bool(number > 0 and draw.unit == unit_for(number, number + 1))


def crop_draws(step: Any, draws: list[Draw]) -> list[float]:
    """It draws the height before the width, and ours the width first."""
    units = units_of(draws)
    if step.crop_type == "relative":
        return [0.5, 0.5, *units]
    # A side that leaves no choice is not drawn. So two draws may be one side and its offset.
    has_both_sides = step.crop_type == "relative_range" or (
        step.crop_type == "absolute_range"
        and (len(draws) > 2 or all(_is_whole_side(draw, step.crop_size[0]) for draw in draws))
    )
    return [*reversed(units[:2]), *units[2:]] if has_both_sides else units
