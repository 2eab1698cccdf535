"""Runs a user's function as a step.

The native threads call `call`, and know the function only by its number.
"""

import collections
import inspect
import itertools
import weakref
from typing import Any, Protocol

import numpy as np

from onecopy import _core
from onecopy._errors import ArgumentTypeError, Error, InputError
from onecopy.vision._transforms.albumentations import Albumentations
from onecopy.vision._transforms.base import SampleFunction, Step, is_albumentations
from onecopy.vision._transforms.sample import BadResultError, Sample, checked_fields, checked_image

_MAX_CAUSES = 64

_numbers = itertools.count()
_by_number: "weakref.WeakValueDictionary[int, FunctionStep]" = weakref.WeakValueDictionary()


class Rows(Protocol):
    """A function step needs this much of a pipeline's datasets."""

    def image_id(self, row: int) -> Any: ...
    def index_of(self, row: int) -> int: ...
    def describe(self, row: int) -> str: ...


def _checked_function(step: object) -> SampleFunction:
    problem = "is not one of onecopy.vision's transforms, nor a function(sample, rng)"
    if isinstance(step, type):
        raise ArgumentTypeError(f"{step!r} {problem}. It is a class: put an object of it in the list.")
    if not callable(step):
        raise ArgumentTypeError(f"{step!r} {problem}.")
    if type(step).__module__.startswith(("torchvision.", "torch.")):
        raise ArgumentTypeError(
            f"{step!r} {problem}. List ours in its place, or call it on sample.image in a function of your "
            "own. Batches are tensors already, and Normalize makes them floats."
        )
    try:
        inspect.signature(step).bind(None, None)
    except TypeError:
        raise ArgumentTypeError(
            f"{step!r} {problem}. Let it take both, or put a function of a whole batch in then=."
        ) from None
    except ValueError:  # it has no signature to look at
        pass
    return step


class FunctionStep:
    """Calls one function. It is known by its number for as long as its recipe holds it."""

    def __init__(self, step: Step, rows: Rows, first_label: int, may_have_sides: bool) -> None:
        self._rows, self._first_label = rows, first_label
        self._function: SampleFunction
        self._sees_labels = True
        if is_albumentations(step):
            self._function = adapter = Albumentations(step, may_have_sides)
            self._sees_labels = adapter.moves_pixels
        else:
            self._function = _checked_function(step)
        self._name = getattr(step, "__qualname__", type(step).__qualname__)
        # A native error is only text, so the exceptions behind the latest ones wait here.
        self._causes: collections.deque[tuple[str, BaseException]] = collections.deque(maxlen=_MAX_CAUSES)
        number = next(_numbers)
        _by_number[number] = self
        self.native = _core.Transform.python_step(number, self._sees_labels)

    def cause_of(self, error: Error) -> BaseException | None:
        return next((cause for message, cause in list(self._causes) if message == str(error)), None)

    def _run(self, given: dict[str, Any], row: int, epoch: int, seed: int) -> dict[str, Any]:
        fields = {"boxes": np.zeros((0, 4), np.float32), "labels": np.zeros(0, np.int64), **given}
        sample = Sample(
            **fields, index=self._rows.index_of(row), image_id=self._rows.image_id(row), epoch=epoch
        )
        returned = self._function(sample, np.random.default_rng(seed))
        if returned is not None and not isinstance(returned, Sample):
            raise BadResultError(
                f"returned {type(returned).__name__}. Change the sample in place, as in sample.image = ..., "
                "or return a Sample"
            )
        sample = returned or sample
        if self._sees_labels:
            return checked_fields(sample, given, self._first_label)
        if checked_image(sample.image).shape != given["image"].shape:
            raise BadResultError("changed the image's size, though it has no transform that moves labels")
        return {"image": checked_image(sample.image)}

    def __call__(self, given: dict[str, Any], row: int, epoch: int, seed: int) -> dict[str, Any]:
        try:
            return self._run(given, row, epoch, seed)
        except BadResultError as error:
            raise InputError(f"the step {self._name} {error}. This is {self._rows.describe(row)}.") from None
        except BaseException as error:  # sys.exit() too, which on this thread would end nothing
            failure = InputError(f"the step {self._name} raised {error!r} on {self._rows.describe(row)}.")
            self._causes.append((str(failure), error))
            raise failure from error


def call(number: int, given: dict[str, Any], row: int, epoch: int, seed: int) -> dict[str, Any]:
    return _by_number[number](given, row, epoch, seed)
