"""The fuzz targets on their seeds, on a few changes to those, and on all that fuzzing has found."""

import random
from pathlib import Path

import pytest

from fuzz import targets

pytestmark = pytest.mark.filterwarnings("ignore:onecopy", "ignore:__array__")


@pytest.mark.parametrize("name", targets.TARGETS)
def test_no_fault_is_found(name):
    target, seeds = targets.TARGETS[name]
    chance = random.Random(0)
    for content in [*seeds(), *map(Path.read_bytes, sorted(Path(__file__).parent.glob(f"found/{name}-*")))]:
        target(content)
        for _ in range(300 if name == "store" else 20):
            at = chance.randrange(len(content) + 1)
            target(content[:at] + bytes([chance.randrange(chance.choice([24, 256]))]) + content[at + 1 :])


def test_resealing_leaves_a_sound_store_as_it_is():
    for seed in targets.store_seeds()[:3]:
        assert targets.resealed(seed) == seed
        assert targets.read_store(seed)["images"] == targets.COCO["images"]
