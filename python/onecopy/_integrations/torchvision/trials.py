"""Makes the copies of a folder's dataset on which its steps are tried."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from PIL import Image
from torchvision.transforms import Compose

from onecopy._fast import OF_ALL_STEPS, OF_ONE_STEP, Probes, Tolerance, Trial
from onecopy._integrations.snapshots import with_attributes
from onecopy._integrations.torchvision.steps import ImageState, Translated

Samples = list[tuple[str, int]]
# It gives a copy of the dataset with those samples and that transform.
Copier = Callable[[Samples, Any], Any]

_POLICY_SAMPLES = 480  # so that each operation comes several times with each sign
_STRIP = 9, 151
# Pillow rounds after each of its two passes, and so at some ratios mostly upwards.
OF_A_RESIZE = Tolerance(mean=0.45, bias=0.35)
# A resize or a warp is within one level of Pillow's, and Equalize or Solarize can make much of that.
_AFTER_POLICIES = Tolerance(mean=6, bias=6, odd_share=1)


def tolerance_of(state: ImageState) -> Tolerance:
    """Returns the tolerance for several of its steps in a row."""
    has_policy = any(each.role == "is a policy" for each in state.translated)
    return _AFTER_POLICIES if has_policy else OF_ALL_STEPS


def _with_one_operation(policy: Any) -> Any:
    return with_attributes(policy, **{name: 1 for name in ("num_ops", "num_layers") if name in vars(policy)})


def _strips(probes: Probes) -> list[str]:
    """Returns two images so narrow that most random crops do not fit, and the last resort is taken."""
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
        return [*_paths(probes), *_paths(probes, translated.side * 5 // 4)[:4]]
    if translated.role == "crops at random":
        return [*_paths(probes), *_paths(probes, translated.side * 3 // 2)[:4], *_strips(probes)]
    if translated.role == "crops":  # a smaller image is padded
        return [*_paths(probes), *_paths(probes, translated.side)]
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

    def alone(
        tried: Translated, step: Any, tolerance: Tolerance, samples: int = Trial.least_samples
    ) -> Trial:
        steps = [
            step if each is tried else each.step
            for each in state.translated
            if each is tried or each.role == "converts"
        ]
        dataset = copy(_paths_for(tried, probes), Compose(steps))
        return Trial(dataset=dataset, step=step, tolerance=tolerance, least_samples=samples)

    of_several = tolerance_of(state)
    for tried in state.translated:
        if tried.role == "is a policy":
            yield alone(tried, _with_one_operation(tried.step), OF_ONE_STEP, _POLICY_SAMPLES)
        elif tried.role == "holds steps":
            yield alone(tried, tried.step, of_several)
        elif tried.role != "converts":
            yield alone(
                tried,
                tried.step,
                OF_A_RESIZE if tried.role in ("resizes", "crops at random") else OF_ONE_STEP,
            )
    yield Trial(dataset=copy(_paths(probes, state.least_side), transform), tolerance=of_several)
