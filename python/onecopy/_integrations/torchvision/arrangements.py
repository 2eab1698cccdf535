"""Puts the draws of torchvision's and timm's steps into the order in which ours draw.

Each function raises ValueError or IndexError for draws that it does not expect, which fails the trial.
"""

from typing import Any

from onecopy._fast import Draw, unit_for, units_for_order, units_of

_UNUSED = 0.5  # for a draw of ours that changes nothing

# Ours, in the order of src/transforms/policies.cpp. The warps come first, and then the others with a sign.
_OPERATIONS = (
    *("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Brightness", "Color", "Contrast", "Sharpness"),
    *("Posterize", "Solarize", "AutoContrast", "Equalize", "Invert", "SolarizeAdd"),
)
_WARPS, _SIGNED, _WITH_MAGNITUDE = _OPERATIONS[:5], _OPERATIONS[:9], _OPERATIONS[:11]
_TORCHVISION_COUNT = 14  # the first 13 of ours, and one that does nothing
# Our numbers for brightness, contrast, saturation and hue. torchvision has no sharpness.
_JITTERS, _SHARPNESS = (0, 2, 1, 4), 3


def is_v1(step: object) -> bool:
    return not type(step).__module__.startswith("torchvision.transforms.v2")


def of_color_jitter(step: Any, draws: list[Draw]) -> list[float]:
    """torchvision draws all the factors and then applies them. We draw each when its turn comes."""
    order, *factors = draws
    if order.kind != "permutation" or len(order.value) != len(_JITTERS):
        raise ValueError(order)
    ranges = step.brightness, step.contrast, step.saturation, step.hue
    units = dict(zip((at for at, each in enumerate(ranges) if each), units_of(factors), strict=True))
    our_order = [*(_JITTERS[at] for at in order.value), _SHARPNESS]
    return [*units_for_order(our_order), *(units[at] for at in order.value if at in units)]


def of_erasing(draws: list[Draw], *, chance: float, is_noise: bool) -> list[float]:
    """Noise has no values to compare, so it must be drawn exactly when a place is."""
    kinds = [each.kind for each in draws]
    if kinds.count("noise") != (is_noise and "integer" in kinds):
        raise ValueError(kinds)
    return units_of(draws[1:] if chance == 1 else draws)


def _of_policy(step: Any, draws: list[Draw], *, draws_magnitude: bool) -> list[float]:
    left, units = units_of(draws), []
    while left:
        # torchvision has the operation that does nothing first, and we have it last.
        units.append(unit := (left.pop(0) - 1 / _TORCHVISION_COUNT) % 1)
        name = _OPERATIONS[int(unit * _TORCHVISION_COUNT)]
        if draws_magnitude:
            units.append(left.pop(0) if name in _WITH_MAGNITUDE else _UNUSED)
        sign = left.pop(0) if name in _SIGNED else _UNUSED
        # A low draw is a plus in v1 and a minus in v2. Our shifts move the source, and not the image.
        units.append(1 - sign if is_v1(step) == name.startswith("Translate") else sign)
    return units


def of_rand_augment(step: Any, draws: list[Draw]) -> list[float]:
    return _of_policy(step, draws, draws_magnitude=False)


def of_trivial_augment(step: Any, draws: list[Draw]) -> list[float]:
    return _of_policy(step, draws, draws_magnitude=True)


def _has_several(given: object) -> bool:
    return isinstance(given, list | tuple) and len(given) > 1


def of_timm_crop(step: Any, draws: list[Draw]) -> list[float]:
    """timm chooses the filter last. We choose among one crop for each filter."""
    units = units_of(draws)
    return [units[-1], *units[:-1]] if _has_several(step.interpolation) else [_UNUSED, *units]


def _our_name(operation: Any) -> str:
    return str(operation.name).removesuffix("Increasing").removesuffix("Rel")


def of_timm_operation(operation: Any, draws: list[Draw]) -> list[float]:
    """We draw a magnitude, a sign and a filter whether or not the operation needs them."""
    chance, *left = units_of(draws)
    name, chooses = _our_name(operation), _has_several(operation.kwargs["resample"])
    needed = [operation.magnitude_std > 0, name in _SIGNED, *([name in _WARPS] if chooses else [])]
    is_skipped = chance > 0.5
    units = [1 - chance, *(left.pop(0) if each and not is_skipped else _UNUSED for each in needed)]
    if left:
        raise ValueError(draws)
    return units


def of_timm_rand_augment(step: Any, draws: list[Draw]) -> list[float]:
    """timm chooses all its operations before it runs the first."""
    count, units = step.num_layers, []
    for choice, operation in zip(draws[:count], draws[count:], strict=True):
        chosen = step.ops[int(choice.unit * len(_OPERATIONS))]
        units += [unit_for(_OPERATIONS.index(_our_name(chosen)), len(_OPERATIONS)), *operation.units]
    return units
