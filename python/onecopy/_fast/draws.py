"""What a framework's steps drew for one sample, and how that becomes a script for ours.

A unit is a number between 0 and 1 that names a quantile. A script may reorder, reflect and renumber units,
which leaves them uniform and independent. So steps that agree under one have the same distribution.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Kind = Literal["uniform", "integer", "normal", "beta", "permutation", "noise", "steps"]


class Draw(NamedTuple):
    """This is one number that was drawn, or with the kind "steps", one call of a step within another.

    Attributes:
        units: What makes our generator draw the same. Noise has none, and a permutation several.
        value: What the framework was given. For "steps" it is the step.
    """

    kind: Kind
    units: tuple[float, ...]
    value: Any

    @property
    def unit(self) -> float:
        [only] = self.units
        return only


@dataclass
class Call:
    """This is one call of a declared object's method, with what it drew and called, in order."""

    thing: Any
    method: str
    items: "list[Draw | Call]" = field(default_factory=list)


# It takes a step and the draws of one call of it. It gives the units for our own steps.
Arrange = Callable[[Any, list[Draw]], list[float]]


def units_of(draws: Iterable[Draw]) -> list[float]:
    return [unit for draw in draws for unit in draw.units]


def in_order(step: object, draws: list[Draw]) -> list[float]:
    return units_of(draws)


def dropped(step: object, draws: list[Draw]) -> list[float]:
    """Arranges the draws of a step that became no step of ours."""
    return []


def unit_for(number: int, count: int) -> float:
    """Returns the unit by which our generator draws that one of `count` numbers."""
    return (number + 0.5) / count


def units_for_order(order: Sequence[int]) -> list[float]:
    """Returns the units by which our generator shuffles 0, 1, 2... into that order."""
    items, units = list(range(len(order))), []
    for left in range(len(items), 1, -1):
        chosen = items.index(order[left - 1])
        items[left - 1], items[chosen] = items[chosen], items[left - 1]
        units.append(unit_for(chosen, left))
    return units


class Rearrangement(NamedTuple):
    """This is a small way in which a step's code may draw otherwise, and for the same distribution."""

    change: str  # "reflect", "drop" or "swap"
    first: int
    second: int

    def applied_to(self, draws: list[Draw]) -> list[Draw]:
        changed, (change, first, second) = list(draws), self
        if second >= len(draws):
            return changed
        if change == "drop":
            del changed[first]
        elif change == "swap":
            changed[first], changed[second] = draws[second], draws[first]
        elif draws[first].kind in ("uniform", "integer", "normal"):
            changed[first] = draws[first]._replace(units=(1 - draws[first].unit,))
        return changed


def rearrangements(count: int) -> Iterator[Rearrangement]:
    """Yields all that there are for a step with so many draws."""
    yield from (Rearrangement(change, at, at) for change in ("reflect", "drop") for at in range(count))
    yield from (Rearrangement("swap", *pair) for pair in itertools.combinations(range(count), 2))
