"""The one way to the native threads, for `Pipeline` and for `onecopy run --fast`.

`Settings` turns datasets and steps into a `Recipe`. A `Driver` takes a recipe and the `Positions` of a
batch's samples, and gives a `RenderedBatch`.
"""

from onecopy.vision._datasets import Datasets
from onecopy.vision._engine import gpu
from onecopy.vision._engine.delivery import Delivery, Shipment, split
from onecopy.vision._engine.driver import Driver, default_threads
from onecopy.vision._engine.origins import Origins
from onecopy.vision._engine.pinning import Pinning
from onecopy.vision._engine.points import Cloud, PointBatch, PointRecipe
from onecopy.vision._engine.positions import WINDOW_LENGTH, Keys, Positions
from onecopy.vision._engine.recipe import Extras, Recipe, Settings
from onecopy.vision._engine.rendered import Pixels, RenderedBatch
from onecopy.vision._engine.stats import Stats
from onecopy.vision._labels import Wanted
from onecopy.vision._ranks import rank_and_world_size
from onecopy.vision._source import Source

__all__ = [
    "WINDOW_LENGTH",
    "Cloud",
    "Datasets",
    "Delivery",
    "Driver",
    "Extras",
    "Keys",
    "Origins",
    "Pinning",
    "Pixels",
    "PointBatch",
    "PointRecipe",
    "Positions",
    "Recipe",
    "RenderedBatch",
    "Settings",
    "Shipment",
    "Source",
    "Stats",
    "Wanted",
    "default_threads",
    "gpu",
    "rank_and_world_size",
    "split",
]
