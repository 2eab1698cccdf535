"""Pins batches on a thread, as they arrive."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from onecopy._loader.messages import Kind, Outcome


def _accelerator() -> Any:
    return getattr(torch, "accelerator", torch.cuda)


def can_pin() -> bool:
    if not _accelerator().is_available():
        message = "'pin_memory' argument is set as true but no accelerator is found, so it has no effect."
        warnings.warn(message, stacklevel=2)
    return bool(_accelerator().is_available())


def pinned(outcome: Outcome) -> Outcome:
    if outcome.kind == Kind.BATCH:
        outcome.value = pin_memory(outcome.value)
    return outcome


def _device_setter() -> Callable[[], None]:
    """A new thread starts on device 0, and pinning there would make a context on it for every rank."""
    accelerator = _accelerator()
    if hasattr(accelerator, "current_device_index"):
        device, use = accelerator.current_device_index(), accelerator.set_device_index
    else:
        device, use = torch.cuda.current_device(), torch.cuda.set_device
    return lambda: use(device)


class Pinner:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "onecopy-pin", _device_setter())

    def start(self, load: Callable[[], Outcome]) -> Callable[[], Outcome]:
        return self._thread.submit(lambda: pinned(load())).result

    def close(self) -> None:
        self._thread.shutdown(wait=False)
