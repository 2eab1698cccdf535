"""WebDataset seeds its shuffles from the clock. With those seeds recorded, its streams can be replayed."""

import os
import random
import sys
from typing import Any

from onecopy._integrations.watcher import require


class _RecordingRandomModule:
    def __getattr__(self, name: str) -> Any:
        return getattr(random, name)

    @staticmethod
    def Random(seed: Any = None) -> random.Random:
        data = sys.modules.get("torch.utils.data")  # WebDataset works without torch too
        if data is None or data.get_worker_info() is None:
            return random.Random(seed)
        from onecopy._loader.worker import recorded_seed

        return random.Random(recorded_seed(os.urandom(32) if seed is None else seed))


def hook_webdataset(library: Any) -> None:
    require(library, "random")
    library.random = _RecordingRandomModule()
