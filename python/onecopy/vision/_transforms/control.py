"""Transforms that choose: among other steps, or among the instances."""

from collections.abc import Iterable
from typing import TypeVar, cast

from onecopy import _core
from onecopy._errors import InputError
from onecopy.vision._arguments import checked_number
from onecopy.vision._transforms.base import Build, Step, Transform, listed

_Item = TypeVar("_Item")


def _several(items: Iterable[_Item]) -> list[_Item]:
    """Lets one item stand for a list of it, although the annotations ask for several."""
    return cast(list[_Item], listed(cast(Step, items)))


class RandomApply(Transform):
    """With probability `prob`, apply a step or a list of steps."""

    def __init__(self, steps: Step | Iterable[Step], prob: float = 0.5) -> None:
        self._steps, self._prob = listed(steps), checked_number("prob", prob, 0, 1)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.random_choice(build.branches([self._steps, []]), [self._prob, 1 - self._prob])


class RandomChoice(Transform):
    """Apply one of `choices`, each a step or a list of steps. They are equally likely, or go by `weights`."""

    def __init__(
        self, choices: Iterable[Step | Iterable[Step]], *, weights: Iterable[float] | None = None
    ) -> None:
        self._choices = [listed(choice) for choice in _several(choices)]
        given = [1.0] * len(self._choices) if weights is None else _several(weights)
        self._weights = [checked_number("each weight", each, 0, 1e12) for each in given]
        if len(self._weights) != len(self._choices) or not sum(self._weights):
            raise InputError(
                f"there are {len(self._choices)} choices, with the weights {self._weights}. Give at least "
                "one choice, and a weight for each, not all of them 0."
            )

    def _native(self, build: Build) -> _core.Transform:
        chances = [weight / sum(self._weights) for weight in self._weights]
        return _core.Transform.random_choice(build.branches(self._choices), chances)


class UntilBoxes(Transform):
    """Sample `steps` anew, up to 20 times, until they leave some box."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = listed(steps)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.until_boxes(build.steps(self._steps))


class FilterBoxes(Transform):
    """Drop the instances whose box has a side under `min_size` pixels."""

    def __init__(self, min_size: float = 1.0) -> None:
        self._min_size = checked_number("min_size", min_size, 0, _core.MAX_SIDE)

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.filter_boxes(self._min_size)
