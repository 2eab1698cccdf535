"""What the recipes have in common."""

from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._errors import InputError, checked_integer
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._transforms import Step


@dataclass
class Switch:
    """Chooses the steps by epoch, for a trainer that ends with weaker augmentation."""

    before: list[Step]
    epoch: int
    after: list[Step]

    def __call__(self, epoch: int) -> list[Step]:
        return self.before if epoch < self.epoch else self.after


def first_weak_epoch(epochs: int | None, name: str, last: int | None, usual_last: int) -> int | None:
    """Returns where the `last` of `epochs` begin, or None if the user has not said how long the run is."""
    count = usual_last if last is None else checked_integer(name, last, 0)
    if epochs is not None:
        return checked_integer("epochs", epochs, 1) - count
    if last:
        raise InputError(f"{name}={last} counts from the end of the run. Pass its length too, as epochs=.")
    return None


def checked_side(name: str, value: Any) -> int:
    return checked_integer(name, value, 1, _core.MAX_SIDE // 4)


def pipeline_of(
    dataset: Any,
    transforms: list[Step] | Switch,
    train: bool,
    own: dict[str, Any],
    options: dict[str, Any],
    kind: type[Pipeline] = Pipeline,
) -> Pipeline:
    """The user's `options` override the recipe's `own`, and a sampler takes the place of its order."""
    uneven = not (
        train or options.get("drop_last") or options.get("endless") or options.get("weights") is not None
    )
    own = {"shuffle": train, "exactly_once": uneven, **own}
    if own.get("group_by_aspect") == "sort" and (
        options.get("shuffle") or not options.get("exactly_once", uneven)
    ):
        own["group_by_aspect"] = False
    if options.get("sampler") is not None or options.get("batch_sampler") is not None:
        own |= dict.fromkeys(("shuffle", "exactly_once", "group_by_aspect", "skip_empty"), False)
    if options.get("batch_sampler") is not None or options.get("exactly_once"):
        own["drop_last"] = False
    pipeline: Pipeline = kind(dataset, transforms, **own | options)
    return pipeline
