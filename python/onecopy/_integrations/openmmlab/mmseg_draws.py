"""Puts the draws of mmsegmentation's PhotoMetricDistortion into the order of ours."""

from onecopy._fast import Draw

# Our step for each change draws this many more numbers, before and after the one that counts.
_BRIGHTNESS, _CONTRAST, _SATURATION, _HUE = (1, 0), (0, 1), (1, 1), (0, 2)


def distortion_draws(step: object, draws: list[Draw]) -> list[float]:
    """It acts where a coin gives 1, and ours where a unit is low."""
    left = list(draws)

    def change(before: int, after: int) -> list[float]:
        coin = left.pop(0)
        amount = [*[0.5] * before, left.pop(0).unit, *[0.5] * after] if coin.value else []
        return [1 - coin.unit, *amount]

    units = change(*_BRIGHTNESS)
    order = left.pop(0)
    units.append(1 - order.unit)
    for each in (_CONTRAST, _SATURATION, _HUE) if order.value else (_SATURATION, _HUE, _CONTRAST):
        units += change(*each)
    return units
