"""WebDataset seeds its shuffles from the clock. With those seeds recorded, its streams can be replayed."""

import hashlib
import os
import random
import sys
from typing import Any

from onecopy._integrations.watcher import require


def _as_json(seed: Any) -> Any:
    """Returns a seed that a checkpoint can hold. Bytes become the number that `random` makes of them."""
    seed = os.urandom(32) if seed is None else seed
    return int.from_bytes(seed + hashlib.sha512(seed).digest(), "big") if isinstance(seed, bytes) else seed


class _RecordingRandomModule:
    def __getattr__(self, name: str) -> Any:
        return getattr(random, name)

    @staticmethod
    def Random(seed: Any = None) -> random.Random:
        data = sys.modules.get("torch.utils.data")  # WebDataset works without torch too
        if data is None or data.get_worker_info() is None:
            return random.Random(seed)
        from onecopy._loader.worker import recorded_seed

        return random.Random(recorded_seed(_as_json(seed)))


def hook_webdataset(library: Any) -> None:
    require(library, "random")
    library.random = _RecordingRandomModule()
