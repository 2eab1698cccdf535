"""Puts what the steps of mmcv and mmdetection draw into the order in which ours draw."""

from typing import Any

from onecopy._fast import Call, Draw, unit_for, units_for_order, units_of

_ANY = 0.5  # for a draw of ours that changes nothing


def is_cached(step: Any) -> bool:
    return type(step).__name__.startswith("Cached")


def warm_up_of(step: Any) -> int:
    """Returns how many samples a mixing step only collects, in each new worker."""
    if not is_cached(step):
        return 0
    return 4 if hasattr(step, "img_scale") else 1


def _own(draws: list[Draw]) -> list[Draw]:
    return [draw for draw in draws if draw.kind != "steps"]


def of_choice(step: Any, draws: list[Draw]) -> list[float]:
    """Our choice among one also draws."""
    return units_of(draws) if _own(draws) else [_ANY, *units_of(draws)]


def of_iou_crop(step: Any, draws: list[Draw]) -> list[float]:
    """It draws a place only for sides of a fair ratio, and counts that from the right and the bottom."""
    units, remaining = [], iter(draws)
    for draw in remaining:
        units.append(draw.unit)
        if draw.kind == "uniform":
            height = next(remaining, draw)
            units.append(height.unit)
            if 0.5 <= height.value / draw.value <= 2:
                units += [1 - next(remaining, draw).unit for _ in range(2)]
    return units


def _require_coins(flags: list[Draw]) -> None:
    """A flag of three values would agree with our coin in every sample, and yet be set more often."""
    if any(flag.unit != unit_for(flag.value, 2) for flag in flags):
        raise ValueError("a flag is no coin")


def of_distortion(step: Any, draws: list[Draw]) -> list[float]:
    """It draws all its flags and then all its amounts. Ours draws an amount only where it is used."""
    mode, *flags, swaps, brightness, contrast, saturation, hue, order = draws
    _require_coins([mode, *flags, swaps])
    first, *others = (
        [flag.unit, amount.unit] if flag.value else [flag.unit]
        for flag, amount in zip(flags, (brightness, contrast, saturation, hue), strict=True)
    )
    in_rgb = [2 - channel for channel in reversed(order.value)]
    units = [*first, 1 - mode.unit, *(unit for pair in others for unit in pair), 1 - swaps.unit]
    return units + units_for_order(in_rgb) if swaps.value else units


def of_hsv(step: Any, draws: list[Draw]) -> list[float]:
    _require_coins(draws[3:])
    units = []
    for amount, flag in zip(draws[:3], draws[3:], strict=True):
        units += [1 - flag.unit, amount.unit] if flag.value else [1 - flag.unit]
    return units


def of_affine(step: Any, draws: list[Draw]) -> list[float]:
    """Ours starts with a perspective, which is zero here."""
    return [_ANY, _ANY, *units_of(draws)]


def of_mosaic(step: Any, draws: list[Draw]) -> list[float]:
    chance, *centre = (draw.unit for draw in draws if draw.kind == "uniform")
    partners = [draw.unit for draw in draws if draw.kind == "integer"]
    units = [*partners, *reversed(centre)] if centre else []
    return units if step.prob == 1 else [chance, *units]


def of_mix_up(step: Any, draws: list[Draw]) -> list[float]:
    """Each partner that it tries is a row and then that row's steps. Ours scales and flips every one."""
    units = []
    if is_cached(step):
        chance, *draws = draws
        units = [] if step.prob == 1 else [chance.unit]
    while len(draws) > 1 and draws[1].kind == "steps":
        row, steps, *draws = draws
        is_used = bool(draws) and draws[0].kind == "uniform"
        units += [row.unit, *steps.units]
        if is_used:
            factor, flip, *offsets = draws
            return [*units, factor.unit, 1 - flip.unit, *units_of(offsets)]
        units += [_ANY, _ANY]
    return units


def _is_sample(item: Draw | Call) -> bool:
    return isinstance(item, Call) and item.method == "__getitem__"


def with_partners_in_steps(call: Call) -> Call:
    """Moves the partners that a MultiImageMixDataset fetches into the call of the step that mixes them.

    That is where a cached step has them, and where ours draws them.
    """
    items: list[Draw | Call] = []
    picks: list[Draw | Call] | None = None
    for item in call.items:
        if isinstance(item, Draw):
            items.append(item)
        elif item.method == "get_indexes":
            picks = [each for each in item.items if isinstance(each, Draw) or _is_sample(each)]
        elif picks is None:
            items.append(with_partners_in_steps(item))
        elif not _is_sample(item):
            items.append(Call(item.thing, item.method, [*picks, *item.items]))
            picks = None
        elif picks and _is_sample(picks[-1]):  # MixUp made that sample only to see whether it has boxes
            picks[-1] = item
    return Call(call.thing, call.method, items)
