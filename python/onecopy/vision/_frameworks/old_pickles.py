"""Opens the pickles of release 0.2, in which one class held any framework's step under a name."""

from collections.abc import Callable
from typing import Any

from onecopy.vision._frameworks import common, detr, openmmlab, torchvision, ultralytics
from onecopy.vision._transforms import Transform

# These are the names that the recipes used. Each takes the arguments that were stored with it.
_STEPS: dict[str, Callable[..., Transform]] = {
    "add_to_hsv": openmmlab.AddToHsv,
    "balanced_crop": openmmlab.BalancedCrop,
    "batch_letterbox": lambda size, stride, _fill: ultralytics.BatchLetterbox(size, stride),
    "batch_resize": detr.BatchResize,
    "best_iou_crop": torchvision.BestIoUCrop,
    "permute_channels": common.PermuteChannels,
    "random_levels": openmmlab.RandomLevels,
    "random_rescale": openmmlab.RandomRescale,
    "random_resize": openmmlab.RandomResize,
    "random_size_crop": common.RandomSizeCrop,
    "resize_longest_edge": lambda size, _rounds_down, _resample: openmmlab.FitForMixing(size),
    "resize_shortest_edge": lambda sizes, longest, rounding, _resample: detr.DetrResize(
        sizes, longest, rounding
    ),
}


class NamedStep(Transform):
    """Becomes the typed step as soon as the unpickler gives it its state."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        step = _STEPS[state["_name"]](*state["_arguments"])
        vars(self).update(vars(step))
        self.__class__ = type(step)  # type: ignore[assignment]
