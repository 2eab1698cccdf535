"""Makes the copies of a folder's dataset on which its steps are tried."""

import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from PIL import Image
from torchvision import transforms
from torchvision.transforms import Compose

from onecopy._fast import OF_ALL_STEPS, OF_ONE_STEP, Probes, Tolerance, Trial
from onecopy._integrations.snapshots import with_attributes
from onecopy._integrations.torchvision.arrangements import is_v1
from onecopy._integrations.torchvision.steps import ImageState, Role, Translated

Samples = list[tuple[str, int]]
# It gives a copy of the dataset with those samples and that transform.
Copier = Callable[[Samples, Any], Any]

_POLICY_SAMPLES = 480  # so that each operation comes several times with each sign
_STRIP = 9, 151
# Pillow rounds after each of its two passes, and so at some ratios mostly upwards.
OF_A_RESIZE = Tolerance(mean=0.45, bias=0.35)
# A step is within one level of Pillow's. Contrast then rounds the image's mean, which may move every pixel.
_AFTER_JITTER = Tolerance(mean=3, bias=3, odd_share=1)
# Equalize divides by a whole number, which is small for a small image.
_OF_OPERATIONS = Tolerance(mean=16, bias=16, odd_share=1)
_AFTER_POLICIES = Tolerance(mean=64, bias=64, odd_share=1)
_EXACT = Tolerance(mean=0.01, bias=0.01)  # for PNGs, which every decoder reads alike
_FACTORS = ("brightness", "contrast", "saturation", "hue")


def tolerance_of(state: ImageState) -> Tolerance:
    """Returns the tolerance for all its steps in a row."""
    roles = {each.role for each in state.translated}
    if "is a policy" in roles:
        return _AFTER_POLICIES
    return _AFTER_JITTER if "jitters" in roles else OF_ALL_STEPS


class _Variant(NamedTuple):
    """This is a step, or a copy that does less and so can be held to a tighter tolerance."""

    step: Any
    tolerance: Tolerance = OF_ONE_STEP
    samples: int = Trial.least_samples


def _variants(step: Any, role: Role) -> Iterator[_Variant]:
    if role == "is a policy":
        counts = {name: 1 for name in ("num_ops", "num_layers") if name in vars(step)}
        yield _Variant(with_attributes(step, **counts), samples=_POLICY_SAMPLES)
        if counts:
            yield _Variant(step, _OF_OPERATIONS)
    elif role == "jitters":
        for name in (each for each in _FACTORS if getattr(step, each)):
            yield _Variant(with_attributes(step, **{other: None for other in _FACTORS if other != name}))
        yield _Variant(step, _AFTER_JITTER)
    elif role == "crops":
        yield from (_Variant(step), _Variant(step, _EXACT))
    else:
        yield _Variant(step, OF_A_RESIZE if role in ("resizes", "crops at random") else OF_ONE_STEP)


def _holding_flips(holder: Any) -> Any:
    """Returns a copy of a Compose or a RandomApply whose steps are exact, and show their order."""
    library = transforms if is_v1(holder) else importlib.import_module("torchvision.transforms.v2")
    return with_attributes(
        holder, transforms=[library.RandomHorizontalFlip(0.7), library.RandomVerticalFlip(0.4)]
    )


def _strips(probes: Probes) -> list[str]:
    """Returns two images so narrow that crops do not fit them, and a resize meets its max_size."""
    paths = []
    for name, size in ("tall", _STRIP), ("wide", _STRIP[::-1]):
        paths.append(os.path.join(probes.folder, f"{name}.png"))
        with Image.open(probes[0].path) as image:
            image.resize(size).save(paths[-1])
    return paths


def _paths(probes: Probes, least_side: int = 0) -> list[str]:
    return [each.path for each in probes.at_least(least_side)]


def _paths_for(translated: Translated, probes: Probes) -> list[str]:
    if translated.role == "resizes":  # both ways, since only shrinking shows the antialiasing
        capped = _strips(probes) if translated.step.max_size else []
        return [*_paths(probes), *_paths(probes, translated.side * 5 // 4)[:4], *capped]
    if translated.role == "crops at random":
        return [*_paths(probes), *_paths(probes, translated.side * 3 // 2)[:4], *_strips(probes)]
    if translated.role == "crops":  # a smaller image is padded
        return [*_paths(probes), *_paths(probes, translated.side), *_strips(probes)]
    return _paths(probes, translated.side)


def trials_of(copy_with: Copier, transform: Any, state: ImageState, probes: Probes) -> Iterator[Trial]:
    """Each step runs among the conversions, which give it the form that it takes."""

    def copy(paths: list[str], steps: Any) -> Any:
        return copy_with([(path, 3 * at + 2) for at, path in enumerate(paths)], steps)

    conversions = [each.step for each in state.translated if each.role == "converts"]
    for count, step in enumerate(conversions, 1):
        # The first is also the trial of the loading.
        yield Trial(
            dataset=copy(_paths(probes), Compose(conversions[:count])), step=step if count > 1 else None
        )

    of_all = tolerance_of(state)
    for tried in (each for each in state.translated if each.role not in ("converts", "holds steps")):
        for step, tolerance, samples in _variants(tried.step, tried.role):
            steps = [
                step if each is tried else each.step
                for each in state.translated
                if each is tried or each.role == "converts"
            ]
            paths = [
                each for each in _paths_for(tried, probes) if tolerance != _EXACT or each.endswith(".png")
            ]
            dataset = copy(paths, Compose(steps))
            yield Trial(dataset=dataset, step=step, tolerance=tolerance, least_samples=samples)
    for holder in (each.step for each in state.translated if each.role == "holds steps"):
        # The last trial does for a Compose, unless it is too loose to show a missing step.
        if hasattr(holder, "p") or of_all != OF_ALL_STEPS:
            step = _holding_flips(holder)
            yield Trial(dataset=copy(_paths(probes), Compose([step, *conversions])), step=step)
    yield Trial(dataset=copy(_paths(probes, state.least_side), transform), tolerance=of_all)
