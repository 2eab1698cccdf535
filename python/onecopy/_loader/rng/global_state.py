"""The three global generators that transforms draw from: random's, NumPy's and torch's CPU one."""

import base64
import contextlib
import hashlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike, NDArray

RandomState = tuple[Any, Any, torch.Tensor]


def derive_seed(*keys: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=16).digest(), "little")


def seed_all(seed: int) -> None:
    # Different bits for each, since all three are the same algorithm.
    random.seed(seed)
    np.random.seed(seed >> 96)
    torch.default_generator.manual_seed(seed & (2**63 - 1))


def seed_like_torch(base_seed: int, worker_id: int) -> None:
    random.seed(base_seed + worker_id)
    torch.default_generator.manual_seed(base_seed + worker_id)
    entropy = [worker_id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
    np.random.seed(np.random.SeedSequence(entropy).generate_state(4))


def capture() -> RandomState:
    return random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()


def restore(state: RandomState) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
    torch.set_rng_state(state[2])


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    state = capture()
    try:
        yield
    finally:
        restore(state)


def array_to_text(array: ArrayLike) -> str:
    return base64.b64encode(np.asarray(array).tobytes()).decode()


def text_to_array(text: str, dtype: DTypeLike) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text), dtype).copy()


def to_plain(state: RandomState) -> dict[str, Any]:
    """Returns strings and numbers only, so that JSON and torch.load(weights_only=True) take it."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return [value.dtype.str, array_to_text(value)] if isinstance(value, np.ndarray) else value

    version, words, gauss = state[0]
    python = [version, array_to_text(np.array(words, "<u4")), gauss]
    return {"python": python, "numpy": plain(state[1]), "torch": array_to_text(state[2].numpy())}


def from_plain(state: dict[str, Any]) -> RandomState:
    def native(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: native(item) for key, item in value.items()}
        return text_to_array(value[1], value[0]) if isinstance(value, list) else value

    version, words, gauss = state["python"]
    python = version, tuple(text_to_array(words, "<u4").tolist()), gauss
    return python, native(state["numpy"]), torch.from_numpy(text_to_array(state["torch"], np.uint8))
