"""Makes sure that a program under `--gpu` really gets its batches from the GPU. The tests use it too.

With no GPU, the tests' stand-in plays one.
"""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

import torch

from accelerator import ensure_accelerator
from onecopy.vision._engine import gpu

_held: list[torch.Tensor] = []
_batches_seen = 0
_stand_in: Any = None


def install_stand_in() -> Any:
    """Gives this process the stand-in until it ends, and returns its controls."""
    global _stand_in
    sys.path.append(str(Path(__file__).parents[1] / "tests/cuda"))
    ensure_accelerator()
    _stand_in = importlib.import_module("stand_in_torch").install()
    return _stand_in


def start(device: str) -> None:
    if device == "cpu":
        install_stand_in()
    else:  # `--gpu` waits until the program has a tensor there
        _held.append(torch.zeros(1, device=device))


def checked_counts(decodes: bool | None = None) -> dict[str, int]:
    """Returns the GPU's counts. It exits if the CPU has stepped in, or no batch was made since the last call.

    `decodes` follows `--gpu-decoding` by default.
    """
    global _batches_seen
    if decodes is None:
        decodes = bool(os.environ.get("ONECOPY_GPU_DECODING"))
    opened = gpu.opened(0, decodes)
    counts = opened.counts
    if troubles := [f"{work} on the CPU, because {reason}" for work, reason in opened.troubles()]:
        raise SystemExit(f"The GPU did not do its work: {'; '.join(troubles)}.")
    if _stand_in and (_stand_in.faults or _stand_in.get("misuses")):
        raise SystemExit(
            f"The stand-in was misused {_stand_in.get('misuses')} times, and saw {_stand_in.faults[:1]}."
        )
    if counts["batches"] == _batches_seen:
        raise SystemExit(f"The GPU has made no new batch. Its counts are {counts}.")
    _batches_seen = counts["batches"]
    return counts
