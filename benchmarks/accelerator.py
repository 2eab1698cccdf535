"""A stand-in accelerator, so that torch's pinning thread runs with no GPU. The tests use it too."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

_MARK = "is_pinned_by_stand_in"


def _pin_memory(tensor: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
    pinned = tensor.clone()
    setattr(pinned, _MARK, True)
    return pinned


@contextlib.contextmanager
def stand_in(kind: str = "cuda") -> Iterator[None]:
    """Within the block pinning is a copy, as on a GPU, and `is_pinned()` tells which tensors had it."""
    accelerator: dict[str, Any] = {
        "is_available": lambda: True,
        "current_accelerator": lambda *_, **__: torch.device(kind),
        "current_device_index": lambda: 0,
        "set_device_index": lambda index: None,
    }
    with (
        mock.patch.multiple(torch.accelerator, **accelerator),
        mock.patch.object(torch.Tensor, "pin_memory", _pin_memory),
        mock.patch.object(torch.Tensor, "is_pinned", lambda tensor: hasattr(tensor, _MARK)),
    ):
        yield


_for_good = contextlib.ExitStack()


def ensure_accelerator() -> None:
    """Gives this process the stand-in until it ends, unless it has a real accelerator."""
    if not torch.accelerator.is_available():
        _for_good.enter_context(stand_in())
