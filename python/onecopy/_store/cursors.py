"""The state that a build moves on by using it: a random generator's, and the position in an open file."""

import contextlib
import io
import pickle
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Cursor(NamedTuple):
    get: Callable[[], object]
    set: Callable[[Any], object]

    def state(self) -> str | None:
        """Returns None for a file that is closed, or that cannot tell its position."""
        with contextlib.suppress(OSError, ValueError):
            return pickle.dumps(self.get()).hex()
        return None

    def move_to(self, state: str) -> None:
        self.set(pickle.loads(bytes.fromhex(state)))


def cursor_of(value: object) -> Cursor | None:
    kind, numpy, torch = type(value), sys.modules.get("numpy.random"), sys.modules.get("torch")
    held: Any = value
    if issubclass(kind, io.IOBase):
        return Cursor(held.tell, held.seek)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return Cursor(held.getstate, held.setstate)
    if numpy and issubclass(kind, numpy.RandomState):
        return Cursor(lambda: held.get_state(legacy=False), held.set_state)
    if numpy and issubclass(kind, numpy.Generator | numpy.BitGenerator):
        bits: Any = getattr(value, "bit_generator", value)
        return Cursor(lambda: bits.state, lambda state: setattr(bits, "state", state))
    if torch and kind is torch.Generator:
        return Cursor(
            lambda: held.get_state().tolist(),
            lambda state: held.set_state(torch.tensor(state, dtype=torch.uint8, device="cpu")),
        )
    return None


# Each module that has a generator of its own, with its function that seeds it.
SEEDERS = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed"}


def global_cursors() -> dict[str, Cursor]:
    """Returns the generators of those modules that are imported."""
    modules = {name: module for name in SEEDERS if (module := sys.modules.get(name))}
    return {
        name: cursor
        for name, module in modules.items()
        if (cursor := cursor_of(module.default_generator if name == "torch" else module.random.__self__))
    }
