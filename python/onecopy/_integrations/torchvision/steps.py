"""Translates torchvision's transforms, v1 and v2, and those of timm, for images without boxes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torchvision

from onecopy._fast import Draw, Table, declare, require, require_values
from onecopy._integrations.torchvision import arrangements
from onecopy._integrations.torchvision.arrangements import is_v1
from onecopy.vision import _transforms as t
from onecopy.vision._engine import Pixels
from onecopy.vision._frameworks.torchvision import LeastSize, RoundedPolicy
from onecopy.vision._transforms import Step, checked_fill, checked_size

_V1, _V2 = "torchvision.transforms.transforms", "torchvision.transforms.v2"
_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
_TIMM_OPERATIONS = (
    *(
        "AutoContrast",
        "Equalize",
        "Invert",
        "Rotate",
        "PosterizeIncreasing",
        "SolarizeIncreasing",
        "SolarizeAdd",
    ),
    *("ColorIncreasing", "ContrastIncreasing", "BrightnessIncreasing", "SharpnessIncreasing"),
    *("ShearX", "ShearY", "TranslateXRel", "TranslateYRel"),
)
_OF_TIMM_OPERATIONS = "name aug_fn level_fn prob magnitude magnitude_std magnitude_max hparams kwargs"

Role = Literal[
    "converts", "resizes", "crops", "crops at random", "is a policy", "jitters", "holds steps", "acts"
]


class Translated(NamedTuple):
    """This is one of the program's steps, with what its trial must know. `side` is a size that it names."""

    step: Any
    role: Role
    side: int


@dataclass
class ImageState:
    """Says what an image is after the steps so far."""

    form: Literal["Pillow image", "uint8 array", "uint8 tensor", "float tensor"] = "Pillow image"
    is_wrapped: bool = False  # as a tv_tensors.Image
    is_random: bool = False
    draws_from_python: bool = False  # timm's steps use `random`, and torchvision's use torch's generator
    depth: int = 0  # within steps that run only sometimes
    # A float is (level - mean) / std.
    mean: list[float] = field(default_factory=lambda: [0.0] * 3)
    std: list[float] = field(default_factory=lambda: [255.0] * 3)
    erasing: list[Step] = field(default_factory=list)  # which comes after Normalize
    least_side: int = 0  # of an image that every RandomCrop takes
    translated: list[Translated] = field(default_factory=list)

    def note(self, step: Any, role: Role = "acts", sides: Iterable[int] = ()) -> None:
        self.translated.append(Translated(step, role, max(sides, default=0)))

    def last_steps(self) -> list[Step]:
        return [t.Normalize(self.mean, self.std), *self.erasing] if self.form == "float tensor" else []

    def in_form(self, pixels: Pixels) -> Any:
        """Returns the finished pixels as the type that the last step would give."""
        if self.form == "uint8 array":
            return pixels.numpy()
        tensor = pixels.tensor()
        return torchvision.tv_tensors.Image(tensor) if self.is_wrapped else tensor

    def takes(self, step: Any, *forms: str) -> None:
        require(self.form in forms, step, f"a {self.form} before it")
        require(not self.erasing, step, "a RandomErasing before it")

    def moves(self, step: Any, *forms: str) -> None:
        """Admits a step that moves pixels. v1's would drop a tv_tensors.Image's type in only some samples."""
        self.takes(step, *forms)
        require(not (self.is_wrapped and is_v1(step)), step, "v2's ToImage before it, and is of v1")

    def becomes(self, step: Any, form: Any) -> list[Step]:
        require(not self.depth, step, "a RandomApply around it")
        self.form = form
        self.note(step, "converts")
        return []

    def erases(self, step: Any, chance: float, scale: Any, ratio: Any, *, is_noise: bool) -> list[Step]:
        self.takes(step, "float tensor")
        require(not self.depth, step, "a RandomApply around it")
        self.is_random = True
        self.erasing = [t.RandomErasing(chance, scale=scale, ratio=ratio, fill="noise" if is_noise else 0)]
        self.note(step)
        return []


TABLE = Table[ImageState]()


def _both(name: str, module: str) -> tuple[str, str]:
    return f"{_V1}.{name}", f"{_V2}.{module}.{name}"


def _filter_of(step: Any, given: Any) -> str:
    name = _PILLOW_FILTERS.get(given) if isinstance(given, int) else getattr(given, "value", given)
    require(name in _PILLOW_FILTERS.values(), step, f"the interpolation {given}")
    return str(name)


def _resampling(step: Any, so_far: ImageState) -> str:
    name = _filter_of(step, step.interpolation)
    so_far.moves(step, "Pillow image", "uint8 tensor")
    antialias = getattr(step, "antialias", None)
    is_like_pillow = so_far.form == "Pillow image" or (antialias is True and name == "bilinear")
    require(is_like_pillow, step, f"a tensor to resize, with {name} and antialias={antialias}")
    return name


def _fill_of(step: Any) -> tuple[int, ...]:
    fills = {"others": step.fill} if is_v1(step) else step._fill  # v2 no longer looks at `fill`
    require(list(fills) == ["others"], step, "a fill for each type")
    return checked_fill(fills["others"] or 0)


def _ratio_of(step: Any) -> Any:
    """Returns the range of ratios. v2 draws from logarithms that its constructor took."""
    is_current = is_v1(step) or np.allclose(np.exp(step._log_ratio.tolist()), step.ratio, 1e-4)
    require(is_current, step, "a ratio that was set after it was made")
    return tuple(step.ratio)


@TABLE.entry(*_both("Compose", "_container"), reads="transforms")
def _compose(step: Any, so_far: ImageState) -> list[Step]:
    so_far.note(step, "holds steps")
    return TABLE.translate(step.transforms, so_far)


@TABLE.entry(*_both("RandomApply", "_container"), reads="transforms p")
def _random_apply(step: Any, so_far: ImageState) -> list[Step]:
    so_far.is_random = True
    so_far.depth += 1
    steps = TABLE.translate(step.transforms, so_far)
    so_far.depth -= 1
    so_far.note(step, "holds steps")
    return [t.RandomApply(steps, step.p)]


@TABLE.entry(*_both("Resize", "_geometry"), reads="size max_size interpolation antialias")
def _resize(step: Any, so_far: ImageState) -> list[Step]:
    resample = _resampling(step, so_far)
    require(step.size is not None, step, "only a max_size")
    sides = [step.size] if isinstance(step.size, int) else list(step.size)
    is_refused = step.max_size is not None and (len(sides) == 2 or step.max_size <= sides[0])
    require(not is_refused, step, f"max_size={step.max_size} with size={step.size}")
    so_far.note(step, "resizes", sides)
    if len(sides) == 2:
        return [t.Resize((sides[0], sides[1]), resample=resample)]
    return [t.ResizeShortestEdge(sides, max_size=step.max_size, round_down=True, resample=resample)]


@TABLE.entry(*_both("CenterCrop", "_geometry"), reads="size")
def _center_crop(step: Any, so_far: ImageState) -> list[Step]:
    so_far.moves(step, "Pillow image", "uint8 tensor")
    so_far.note(step, "crops", step.size)
    return [t.CenterCrop(tuple(step.size))]


@TABLE.entry(
    *_both("RandomCrop", "_geometry"), reads="size padding pad_if_needed", ignores="fill _fill padding_mode"
)
def _random_crop(step: Any, so_far: ImageState) -> list[Step]:
    so_far.moves(step, "Pillow image", "uint8 tensor")
    require_values(step, padding=None, pad_if_needed=False)
    so_far.is_random = True
    size = checked_size("size", tuple(step.size))
    so_far.least_side = max(so_far.least_side, *size)
    so_far.note(step, sides=size)
    return [LeastSize(size), t.RandomCrop(size)]


@TABLE.entry(
    *_both("RandomResizedCrop", "_geometry"), reads="size scale ratio _log_ratio interpolation antialias"
)
def _resized_crop(step: Any, so_far: ImageState) -> list[Step]:
    so_far.is_random, resample = True, _resampling(step, so_far)
    so_far.note(step, "crops at random", step.size)
    return [
        t.RandomResizedCrop(
            tuple(step.size), scale=tuple(step.scale), ratio=_ratio_of(step), resample=resample
        )
    ]


@TABLE.entry(
    *_both("RandomHorizontalFlip", "_geometry"), *_both("RandomVerticalFlip", "_geometry"), reads="p"
)
def _flip(step: Any, so_far: ImageState) -> list[Step]:
    so_far.moves(step, "Pillow image", "uint8 tensor", "float tensor")
    so_far.is_random = True
    so_far.note(step)
    return [(t.RandomFlip if "Horizontal" in type(step).__name__ else t.RandomVerticalFlip)(step.p)]


@TABLE.entry(
    *_both("ColorJitter", "_color"),
    reads="brightness contrast saturation hue",
    draws=arrangements.of_color_jitter,
)
def _color_jitter(step: Any, so_far: ImageState) -> list[Step]:
    so_far.takes(step, "Pillow image")
    so_far.is_random = True
    so_far.note(step, "jitters")
    ranges = step.brightness, step.contrast, step.saturation, step.hue
    return [t.ColorJitter(*(tuple(each) if each else 0 for each in ranges))]


_OF_POLICIES = "num_magnitude_bins interpolation fill _fill"


def _policy(step: Any, so_far: ImageState, count: int, magnitude: int | None) -> list[Step]:
    so_far.takes(step, "Pillow image")
    require_values(step, num_magnitude_bins=31)
    so_far.is_random, resample = True, _filter_of(step, step.interpolation)
    so_far.note(step, "is a policy")
    return [RoundedPolicy(count, magnitude, _fill_of(step), resample, is_v2=not is_v1(step))]


@TABLE.entry(
    "torchvision.transforms.autoaugment.RandAugment",
    f"{_V2}._auto_augment.RandAugment",
    reads=f"num_ops magnitude {_OF_POLICIES}",
    draws=arrangements.of_rand_augment,
)
def _rand_augment(step: Any, so_far: ImageState) -> list[Step]:
    count, magnitude = step.num_ops, step.magnitude
    require(isinstance(count, Integral) and 0 <= int(count) <= 16, step, f"num_ops={count!r}")
    require(isinstance(magnitude, Integral) and 0 <= int(magnitude) <= 30, step, f"magnitude={magnitude!r}")
    return _policy(step, so_far, int(count), int(magnitude))


@TABLE.entry(
    "torchvision.transforms.autoaugment.TrivialAugmentWide",
    f"{_V2}._auto_augment.TrivialAugmentWide",
    reads=_OF_POLICIES,
    draws=arrangements.of_trivial_augment,
)
def _trivial_augment(step: Any, so_far: ImageState) -> list[Step]:
    return _policy(step, so_far, 1, None)


@TABLE.entry(*_both("ToTensor", "_deprecated"), "timm.data.transforms.MaybeToTensor")
def _to_tensor(step: Any, so_far: ImageState) -> list[Step]:
    so_far.takes(step, "Pillow image")
    dtype = torch.get_default_dtype()
    require(dtype == torch.float32, step, f"torch's default dtype to follow, which is {dtype}")
    return so_far.becomes(step, "float tensor")


@TABLE.entry(*_both("PILToTensor", "_type_conversion"), "timm.data.transforms.MaybePILToTensor")
def _pil_to_tensor(step: Any, so_far: ImageState) -> list[Step]:
    so_far.takes(step, "Pillow image")
    return so_far.becomes(step, "uint8 tensor")


@TABLE.entry("timm.data.transforms.ToNumpy")
def _to_numpy(step: Any, so_far: ImageState) -> list[Step]:
    so_far.takes(step, "Pillow image")
    return so_far.becomes(step, "uint8 array")


@TABLE.entry(f"{_V2}._type_conversion.ToImage")
def _to_image(step: Any, so_far: ImageState) -> list[Step]:
    so_far.takes(step, "Pillow image", "uint8 tensor")
    so_far.is_wrapped = True
    return so_far.becomes(step, "uint8 tensor")


@TABLE.entry(f"{_V2}._type_conversion.ToPureTensor")
def _to_pure_tensor(step: Any, so_far: ImageState) -> list[Step]:
    so_far.is_wrapped = False
    return [] if so_far.form == "Pillow image" else so_far.becomes(step, so_far.form)


@TABLE.entry(*_both("ConvertImageDtype", "_misc"), f"{_V2}._misc.ToDtype", reads="dtype scale")
def _to_dtype(step: Any, so_far: ImageState) -> list[Step]:
    require(step.dtype in (torch.float32, torch.uint8), step, f"dtype={step.dtype}")
    if so_far.form == ("float tensor" if step.dtype == torch.float32 else "uint8 tensor"):
        # Nothing is scaled then, whatever `scale` is.
        return [] if so_far.depth else so_far.becomes(step, so_far.form)
    so_far.takes(step, "uint8 tensor")
    so_far.std = [255.0 if getattr(step, "scale", True) else 1.0] * 3
    so_far.is_wrapped &= not is_v1(step)
    return so_far.becomes(step, "float tensor")


@TABLE.entry(*_both("Normalize", "_misc"), reads="mean std", ignores="inplace")
def _normalize(step: Any, so_far: ImageState) -> list[Step]:
    so_far.takes(step, "float tensor")
    mean, std = (
        torch.as_tensor(each, dtype=torch.float64).expand(3).tolist() for each in (step.mean, step.std)
    )
    so_far.mean = [
        level + added * unit for level, added, unit in zip(so_far.mean, mean, so_far.std, strict=True)
    ]
    so_far.is_wrapped &= not is_v1(step)
    so_far.std = [unit * each for unit, each in zip(so_far.std, std, strict=True)]
    return so_far.becomes(step, "float tensor")


def _is_noise(step: Any) -> bool:
    return step.value in (None, "random")


def _erasing_draws(step: Any, draws: list[Draw]) -> list[float]:
    return arrangements.of_erasing(draws, chance=step.p, is_noise=_is_noise(step))


@TABLE.entry(
    *_both("RandomErasing", "_augment"),
    reads="p scale ratio _log_ratio value",
    ignores="inplace",
    draws=_erasing_draws,
)
def _erasing(step: Any, so_far: ImageState) -> list[Step]:
    require(_is_noise(step) or step.value in (0, [0.0]), step, f"value={step.value!r}")
    return so_far.erases(step, step.p, tuple(step.scale), _ratio_of(step), is_noise=_is_noise(step))


def _timm_filters(step: Any, given: Any) -> list[str]:
    return [_filter_of(step, each) for each in (given if isinstance(given, list | tuple) else [given])]


@TABLE.entry(
    "timm.data.transforms.RandomResizedCropAndInterpolation",
    reads="size scale ratio interpolation",
    draws=arrangements.of_timm_crop,
)
def _timm_crop(step: Any, so_far: ImageState) -> list[Step]:
    so_far.takes(step, "Pillow image")
    so_far.is_random = so_far.draws_from_python = True
    so_far.note(step, "crops at random", step.size)
    size, ranges = tuple(step.size), {"scale": tuple(step.scale), "ratio": tuple(step.ratio)}
    crops = [
        t.RandomResizedCrop(size, **ranges, resample=each) for each in _timm_filters(step, step.interpolation)
    ]
    return [t.RandomChoice(crops)]


@TABLE.entry(
    "timm.data.auto_augment.RandAugment",
    reads="ops num_layers choice_weights",
    draws=arrangements.of_timm_rand_augment,
)
def _timm_rand_augment(step: Any, so_far: ImageState) -> list[Step]:
    so_far.takes(step, "Pillow image")
    require_values(step, choice_weights=None)
    require(tuple(each.name for each in step.ops) == _TIMM_OPERATIONS, step, "another list than that of inc1")
    first = step.ops[0]
    for each in step.ops:
        declare(each, reads=_OF_TIMM_OPERATIONS, draws=arrangements.of_timm_operation)
        require_values(each, prob=0.5, magnitude_max=None, magnitude=first.magnitude, hparams=first.hparams)
        require_values(each, magnitude_std=first.magnitude_std, kwargs=first.kwargs)
    fill = first.kwargs["fillcolor"]
    # Pillow takes one number for the packed channels, and so for a shade of red.
    require(isinstance(fill, tuple) or fill == 0, step, f"img_mean={fill!r}")
    require(first.kwargs.keys() == {"fillcolor", "resample"}, step, f"the arguments {list(first.kwargs)}")
    require(math.isfinite(first.magnitude_std), step, "a uniform magnitude")
    require(first.hparams.get("translate_pct", 0.45) == 0.45, step, "a translate_pct of its own")
    so_far.is_random = so_far.draws_from_python = True
    so_far.note(step, "is a policy")
    return [
        t.RandAugment(
            step.num_layers,
            first.magnitude,
            style="timm",
            magnitude_std=first.magnitude_std,
            fill=fill,
            resample=_timm_filters(step, first.kwargs["resample"]),
        )
    ]


def _timm_erasing_draws(step: Any, draws: list[Draw]) -> list[float]:
    return arrangements.of_erasing(draws, chance=step.probability, is_noise=step.per_pixel)


@TABLE.entry(
    "timm.data.random_erasing.RandomErasing",
    reads="probability min_area max_area log_aspect_ratio min_count max_count rand_color per_pixel device",
    ignores="mode num_splits",  # the first has set the two flags, and the second is for batches
    draws=_timm_erasing_draws,
)
def _timm_erasing(step: Any, so_far: ImageState) -> list[Step]:
    require_values(step, min_count=1, max_count=1, rand_color=False)
    device = getattr(step, "device", "cpu")  # from timm 1.1 on it is the image's
    require(str(device) == "cpu", step, f"device={device!r}")
    so_far.draws_from_python = True
    scale, ratio = (step.min_area, step.max_area), tuple(map(math.exp, step.log_aspect_ratio))
    return so_far.erases(step, step.probability, scale, ratio, is_noise=step.per_pixel)
