"""The states of random generators: seeding, saving and restoring them, in any process."""

from onecopy._loader.rng.generators import (
    GeneratorStates,
    GeneratorTracker,
    GlobalStates,
    generator_state,
    own_generators,
)
from onecopy._loader.rng.global_state import (
    array_to_text,
    capture,
    derive_seed,
    from_plain,
    preserved,
    restore,
    seed_all,
    seed_like_torch,
    text_to_array,
    to_plain,
)

__all__ = [
    "GeneratorStates",
    "GeneratorTracker",
    "GlobalStates",
    "array_to_text",
    "capture",
    "derive_seed",
    "from_plain",
    "generator_state",
    "own_generators",
    "preserved",
    "restore",
    "seed_all",
    "seed_like_torch",
    "text_to_array",
    "to_plain",
]
