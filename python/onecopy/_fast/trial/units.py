"""Chooses the units of each sample in a trial, so that few samples reach every range and every branch."""

import itertools
import math
import random
from collections.abc import Iterator

# Multiples of the square roots of primes fill each dimension evenly, however few are taken.
_STRIDES = [math.sqrt(prime) for prime in range(2, 400) if all(prime % each for each in range(2, prime))]
_MARGIN = 1e-4  # wider than float32's rounding, which would move a unit across a bound
_EXTREME_DRAWS = 12
_CHANCE_NAMES = ("p", "prob", "probability")
_RARE = 0.4


def chance_of(step: object) -> float | None:
    """Returns the probability with which a step acts, if it has one that is neither 0 nor 1."""
    found = (getattr(step, "__dict__", {}).get(name) for name in _CHANCE_NAMES)
    return next((float(each) for each in found if isinstance(each, float) and 0 < each < 1), None)


def _first_unit(number: int, unit: float, chance: float) -> float:
    """Tries both sides of a step's chance, and then lets a rare step act in most samples."""
    if number in (2, 3):
        return chance + (_MARGIN if number == 2 else -_MARGIN)
    return unit * chance if number % 4 and (chance < _RARE or number % 2) else unit


def units_for(number: int, chance: float | None) -> Iterator[float]:
    """Yields the units for the sample of that number, without end."""
    offsets, own = random.Random(0), random.Random(number)
    for at in itertools.count():
        unit = (offsets.random() + number * _STRIDES[at]) % 1 if at < len(_STRIDES) else own.random()
        if number in (4, 5) and (1 if chance else 0) <= at < _EXTREME_DRAWS:
            unit = unit / 200 if number == 4 else 1 - unit / 200
        if at == 0 and chance:
            unit = _first_unit(number, unit, chance)
        yield min(max(unit, _MARGIN), 1 - _MARGIN)
