"""Turns a pipeline's transforms and options into what the native threads follow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._errors import ArgumentTypeError, InputError
from onecopy.vision._source import Source
from onecopy.vision._transforms import Normalize, Pad, PhotometricDistortion, Transform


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


@dataclass(kw_only=True)
class Settings:
    """What stays the same from epoch to epoch."""

    source: Source
    wanted: _core.WantedLabels
    is_opencv: bool
    bgr: bool
    channels_last: bool
    seed: int
    skips_bad_records: bool

    def recipe(self, transforms: Any) -> Recipe:
        steps = _checked_steps(transforms)
        fills = {step._fill for step in steps if step._fill is not None}
        if len(fills) > 1:
            raise InputError(
                f"the transforms fill with different colours, {sorted(fills)}. Give all the same fill=."
            )
        floats = next((step for step in steps if isinstance(step, Normalize)), None)
        dtype = floats._dtype if floats else "uint8"
        pixel_format = _core.Format(
            depth=np.dtype(dtype).itemsize,
            channels_last=self.channels_last,
            bgr=self.bgr,
            mean=floats._mean if floats else (0, 0, 0),
            factor=[1 / each for each in floats._std] if floats else (1, 1, 1),
        )
        native = _core.Recipe(
            records=self.source._native,
            wanted=self.wanted,
            transforms=[native for step in steps if (native := step._native())],
            is_opencv=self.is_opencv,
            format=pixel_format,
            fill=fills.pop() if fills else (0, 0, 0),
            pad_multiple=next((step._multiple for step in steps if isinstance(step, Pad)), 1),
            seed=self.seed,
            skips_bad_records=self.skips_bad_records,
        )
        return Recipe(native, dtype, self.channels_last)
