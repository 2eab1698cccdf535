"""What `onecopy run --fast` builds on. It has the framework's sampler, so it needs no `Pipeline`."""

from onecopy.vision import _transforms as transforms
from onecopy.vision._datasets import Datasets
from onecopy.vision._epoch import Positions
from onecopy.vision._feed import Capacity, default_threads
from onecopy.vision._labels import Wanted
from onecopy.vision._model_inputs import rotated_boxes
from onecopy.vision._origins import Origins
from onecopy.vision._ranks import rank_and_world_size
from onecopy.vision._recipe import Recipe, Settings
from onecopy.vision._source import Source

__all__ = [
    "Capacity",
    "Datasets",
    "Origins",
    "Positions",
    "Recipe",
    "Settings",
    "Source",
    "Wanted",
    "default_threads",
    "rank_and_world_size",
    "rotated_boxes",
    "transforms",
]
