"""Turns a pipeline's transforms and options into what the native threads follow."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._errors import ArgumentTypeError, InputError, checked_choice, checked_integer
from onecopy.vision._source import Source
from onecopy.vision._transforms import Normalize, Pad, PhotometricDistortion, Transform

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])|^[lr](?=(?-i:[A-Z][a-z]))", re.IGNORECASE)
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def _mirror(names: list[str]) -> list[int]:
    """Where each keypoint goes on a flip: left_eye, LEye and eye_l each trade places with their twins."""
    places = {name.lower(): place for place, name in enumerate(names)}
    if len(places) != len(names):
        return list(range(len(names)))
    twins = [
        places.get(_SIDE.sub(lambda side: _OTHER_SIDE[side[0].lower()], name).lower(), place)
        for place, name in enumerate(names)
    ]
    return [twin if twins[twin] == place else place for place, twin in enumerate(twins)]


def wanted_labels(
    source: Source, first_label: Any, crowds: Any, masks: Any, keypoints: Any
) -> _core.WantedLabels:
    form = 0 if masks is None else 1 + (checked_choice("masks", masks, "bits", "polygons") == "polygons")
    if isinstance(keypoints, Iterable):
        named = [list(keypoints)]
    else:
        named = [category.get("keypoints") or [] for category in source._categories if keypoints]
    if keypoints and not any(named):
        raise InputError(
            f'{source._name}: no category lists its "keypoints". Pass their names, as in '
            'keypoints=["nose", "left_eye", "right_eye"].'
        )
    mirrors = [_mirror(list(map(str, names))) for names in named]
    first_label = checked_integer("first_label", first_label, 0)
    return _core.WantedLabels(first_label, bool(crowds), form, mirrors, source._keypoint_shift)


def _checked_steps(transforms: Any) -> list[Transform]:
    steps = list(transforms) if isinstance(transforms, Iterable) else [transforms]
    seen: list[type] = []
    for step in steps:
        if not isinstance(step, Transform):
            raise ArgumentTypeError(
                f"{step!r} is not one of onecopy.vision's transforms. A function of your own goes in then=."
            )
        if isinstance(step, Normalize | Pad | PhotometricDistortion) and type(step) in seen:
            raise InputError(f"transforms has {type(step).__name__} twice. Keep one.")
        if not isinstance(step, Normalize | Pad) and {Normalize, Pad} & set(seen):
            raise InputError(f"{step!r} comes after Normalize or Pad. Put those two last.")
        seen.append(type(step))
    return steps


@dataclass
class Recipe:
    native: _core.Recipe
    dtype: str
    channels_last: bool

    def images(self, made: dict[str, Any]) -> Any:
        pixels = made["bytes"].view(self.dtype)
        if self.channels_last:
            return pixels.reshape(-1, *made["padded"], 3).transpose(0, 3, 1, 2)
        return pixels.reshape(-1, 3, *made["padded"])


@dataclass
class Settings:
    """What stays the same from epoch to epoch."""

    source: Source
    wanted: _core.WantedLabels
    is_opencv: bool
    bgr: bool
    channels_last: bool
    seed: int

    def recipe(self, transforms: Any) -> Recipe:
        steps = _checked_steps(transforms)
        fills = {step._fill for step in steps if step._fill is not None}
        if len(fills) > 1:
            raise InputError(
                f"the transforms fill with different colours, {sorted(fills)}. Give all the same fill=."
            )
        floats = next((step for step in steps if isinstance(step, Normalize)), None)
        dtype, mean, std = (
            (floats._dtype, floats._mean, floats._std) if floats else ("uint8", (0,) * 3, (1,) * 3)
        )
        native = _core.Recipe(
            self.source._native,
            self.wanted,
            [native for step in steps if (native := step._native())],
            self.is_opencv,
            _core.Format(
                np.dtype(dtype).itemsize, self.channels_last, self.bgr, mean, [1 / each for each in std]
            ),
            fills.pop() if fills else (0, 0, 0),
            next((step._multiple for step in steps if isinstance(step, Pad)), 1),
            self.seed,
        )
        return Recipe(native, dtype, self.channels_last)
