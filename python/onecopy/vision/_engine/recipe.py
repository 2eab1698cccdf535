"""Turns a pipeline's transforms and options into what the native threads follow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._errors import Error, InputError
from onecopy.vision._arguments import checked_size
from onecopy.vision._datasets import Datasets
from onecopy.vision._engine.origins import Origins
from onecopy.vision._labels import Wanted
from onecopy.vision._transforms import FunctionStep, Normalize, Pad, RandomErasing, Step, Transform, listed

# Each partner is rendered anew, and each step may nest the rendering one level deeper.
_MAX_IMAGES = 256
_MAX_STEPS = 256


class _Build:
    """Follows a list of steps in order, and notes what they need."""

    def __init__(self, datasets: Datasets, wanted: Wanted, has_unnamed_keypoints: bool) -> None:
        self._datasets, self._first_label = datasets, wanted.first_label
        self._has_unnamed_keypoints = has_unnamed_keypoints
        self._may_have_sides = has_unnamed_keypoints or any(
            mirror != sorted(mirror) for mirror in wanted.of_all.mirrors
        )
        self.is_normalised = self.reads_masks = self.mixes = self.distorts = False
        self.functions: list[FunctionStep] = []
        self._images, self._count = 1, 0

    def _admit(self, step: Step) -> None:
        self._count += 1
        if self._count > _MAX_STEPS:
            raise InputError(f"transforms has over {_MAX_STEPS} steps, which is the limit.")
        if isinstance(step, Normalize | Pad):
            raise InputError(f"{step!r} is within another step. It is for the whole batch, so put it last.")

    def _function(self, step: Step) -> _core.Transform:
        self.functions.append(FunctionStep(step, self._datasets, self._first_label, self._may_have_sides))
        return self.functions[-1].native

    def steps(self, steps: Iterable[Step]) -> list[_core.Transform]:
        # Each level of nesting takes three frames, so the most steps fit within Python's recursion limit.
        natives = []
        for step in steps:
            self._admit(step)
            natives.append(step._native(self) if isinstance(step, Transform) else self._function(step))
        return natives

    def branches(self, choices: Iterable[Iterable[Step]]) -> list[list[_core.Transform]]:
        before = self._images
        natives, afters = [], []
        for choice in choices:
            self._images = before
            natives.append(self.steps(choice))
            afters.append(self._images)
        self._images = max(afters)
        return natives

    def add_partners(
        self, step: Transform, count: int, steps: Iterable[Step] | None = None
    ) -> list[_core.Transform] | None:
        if self._datasets.views:
            raise InputError(
                f"{type(step).__name__} mixes single images, and these samples are several. Leave it out."
            )
        self.mixes = True
        own, natives = self._images, None
        if steps is not None:
            self._images = 1
            natives = self.steps(steps)
        self._images = own + count * self._images
        if self._images > _MAX_IMAGES:
            raise InputError(
                f"with {type(step).__name__} a sample has up to {self._images} images, past the limit of "
                f"{_MAX_IMAGES}. A partner goes through all the steps before it, unless you pass partner=."
            )
        return natives

    def check_flip(self, step: Transform) -> None:
        if self._has_unnamed_keypoints:
            raise InputError(
                f"{self._datasets.name}: {step!r} must swap left and right keypoints, but they have only "
                'numbers. Pass their names, as in keypoints=["nose", "left_eye", "right_eye"], or add '
                "flip_idx to the data.yaml."
            )


@dataclass(frozen=True, kw_only=True)
class Extras:
    """Other forms of the labels, which the threads make so that the trainer need not.

    Attributes:
        relative_to: Gives `relative_boxes` and `relative_keypoints`, as shares of each image's own size or
            of the padded one.
        class_maps: Gives `class_maps`, and `byte_maps` unless `collates_maps`.
        collates_maps: Gives `instance_maps` the dtype that Ultralytics' collate_fn does. That is float32 if
            an image has no instance, and otherwise uint8 if they fit.
    """

    relative_to: Literal["image", "padded"] | None = None
    class_maps: bool = False
    collates_maps: bool = False


@dataclass(kw_only=True)
class Recipe:
    """All that a batch depends on, but for its epoch and its samples."""

    native: _core.Recipe
    native_extras: _core.Extras
    datasets: Datasets
    origins: Origins
    dtype: np.dtype[Any]
    channels_last: bool
    bgr: bool
    is_ragged: bool
    packs_masks: bool
    normalize: Normalize | None
    normalizes_on_device: bool
    functions: list[FunctionStep]
    mixes: bool
    first_label: int

    def as_rgb(self, image: NDArray[Any]) -> NDArray[np.uint8]:
        """Turns one of a batch's images back into uint8 (height, width, 3)."""
        pixels = image.transpose(1, 2, 0)
        if self.normalize:
            pixels = (pixels * self.normalize._std + self.normalize._mean).round().clip(0, 255)
        return pixels[..., :: -1 if self.bgr else 1].astype(np.uint8)

    def cause_of(self, error: Error) -> BaseException | None:
        """Returns the exception of the user's function that an error reports, if it reports one."""
        return next((cause for step in self.functions if (cause := step.cause_of(error)) is not None), None)


@dataclass(kw_only=True)
class Settings:
    """The parts of a recipe that stay the same from epoch to epoch."""

    datasets: Datasets
    wanted: Wanted
    is_opencv: bool
    bgr: bool
    channels_last: bool
    seed: int
    skips_bad_records: bool
    origins: Origins
    packs_masks: bool
    normalizes_on_device: bool
    has_unnamed_keypoints: bool = False
    is_ragged: bool = False  # each image then lies unpadded at the start of its place in the batch
    extras: Extras = Extras()

    def recipe(self, transforms: Step | Iterable[Step]) -> Recipe:
        """Returns the recipe with these steps, and raises if they do not go together."""
        build = _Build(self.datasets, self.wanted, self.has_unnamed_keypoints)
        natives: list[_core.Transform] = []
        normalize: Normalize | None = None
        pad: Pad | None = None
        steps = listed(transforms)
        for step in steps:
            if isinstance(step, Normalize | Pad):
                if (normalize if isinstance(step, Normalize) else pad) is not None:
                    raise InputError(f"transforms has {type(step).__name__} twice. Keep one.")
                if isinstance(step, Normalize):
                    normalize, build.is_normalised = step, True
                else:
                    pad = step
                continue
            natives += build.steps([step])
            if (normalize or pad) and not isinstance(step, RandomErasing):
                raise InputError(f"{step!r} comes after Normalize or Pad. Put those two last.")
            if build.is_normalised and self.normalizes_on_device:
                raise InputError(
                    f"{step!r} needs normalised pixels. Leave out either it or normalize_on_device=."
                )
        # A distortion's values do not fit into the uint8 that would be copied, so the threads normalise them.
        normalizes_on_device = self.normalizes_on_device and not build.distorts
        floats = None if normalizes_on_device else normalize
        dtype = floats._dtype if floats else "uint8"
        pixel_format = _core.Format(
            depth=np.dtype(dtype).itemsize,
            channels_last=self.channels_last,
            bgr=self.bgr,
            mean=floats._mean if floats else (0, 0, 0),
            factor=[1 / each for each in floats._std] if floats else (1, 1, 1),
        )
        origins = self.origins.natives(steps[0] if natives and natives[0].is_fixed_resize else None)
        parts = zip(
            self.datasets.parts, origins, self.wanted.of_parts, self.datasets.label_tables, strict=True
        )
        native = _core.Recipe(
            parts=[(part._native, origin, wanted, labels) for part, origin, wanted, labels in parts],
            wanted=self.wanted.of_all,
            transforms=natives,
            mixes=build.mixes,
            reads_masks=build.reads_masks,
            is_opencv=self.is_opencv,
            format=pixel_format,
            pad_multiple=checked_size("multiple", pad._multiple if pad else 1),
            seed=self.seed,
            skips_bad_records=self.skips_bad_records,
            packs_masks=self.packs_masks,
            is_ragged=self.is_ragged,
        )
        extras = _core.Extras(
            relative_to=_core.RelativeTo[(self.extras.relative_to or "nothing").upper()],
            class_maps=self.extras.class_maps,
            collates_maps=self.extras.collates_maps,
            class_count=self.wanted.first_label + len(self.datasets.categories),
        )
        return Recipe(
            native=native,
            native_extras=extras,
            datasets=self.datasets,
            origins=self.origins,
            dtype=np.dtype(dtype),
            channels_last=self.channels_last,
            bgr=self.bgr,
            is_ragged=self.is_ragged,
            packs_masks=self.packs_masks,
            normalize=normalize,
            normalizes_on_device=normalizes_on_device,
            functions=build.functions,
            mixes=build.mixes,
            first_label=self.wanted.first_label,
        )
