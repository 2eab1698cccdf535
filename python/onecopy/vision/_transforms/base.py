"""What all transforms have in common."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeGuard

import numpy as np

from onecopy import _core
from onecopy.vision._transforms.sample import Sample

SampleFunction = Callable[[Sample, np.random.Generator], Sample | None]


class AlbumentationsCompose(Protocol):
    @property
    def transforms(self) -> Any: ...
    def __call__(self, *arguments: Any, **data: Any) -> dict[str, Any]: ...


class Build(Protocol):
    """A transform is given this while a list of steps is turned into a recipe."""

    is_normalised: bool
    distorts: bool
    reads_masks: bool

    def steps(self, steps: Iterable["Step"]) -> list[_core.Transform]:
        """Returns the native steps for a list that a transform holds."""

    def branches(self, choices: Iterable[Iterable["Step"]]) -> list[list[_core.Transform]]:
        """Returns the native steps for several lists, of which one runs."""

    def add_partners(
        self, step: "Transform", count: int, steps: Iterable["Step"] | None = None
    ) -> list[_core.Transform] | None:
        """Notes `count` partners. Each goes through `steps`, or else through the steps so far."""

    def check_flip(self, step: "Transform") -> None:
        """Raises if keypoints are wanted, and nothing says which of them trade places in a mirror image."""


class Transform:
    """Describes a step of ours. It keeps each argument under its own name, with an underscore before it."""

    _resample = "bilinear"  # for pickles from before there was a choice

    def _native(self, build: Build) -> _core.Transform:
        raise NotImplementedError

    def __repr__(self) -> str:
        arguments = [
            f"{name}=" * (parameter.kind == parameter.KEYWORD_ONLY) + repr(getattr(self, f"_{name}"))
            for name, parameter in inspect.signature(type(self)).parameters.items()
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"


Step = Transform | SampleFunction | AlbumentationsCompose


def sometimes(native: _core.Transform, prob: float) -> _core.Transform:
    return native if prob == 1 else _core.Transform.random_choice([[native], []], [prob, 1 - prob])


def is_albumentations(step: object) -> TypeGuard[AlbumentationsCompose]:
    return any(kind.__module__.partition(".")[0] == "albumentations" for kind in type(step).__mro__)


def listed(steps: Step | Iterable[Step]) -> list[Step]:
    """Returns the steps as a list. One step stands for a list of it."""
    if is_albumentations(steps) or not isinstance(steps, Iterable):
        return [steps]
    return list(steps)
