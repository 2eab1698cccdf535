"""Pins batches on a thread, as they arrive."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from onecopy._loader.protocol import Outcome, OutcomeKind


def _accelerator() -> Any:
    return getattr(torch, "accelerator", torch.cuda)


def _device_setter() -> Callable[[], None]:
    """Returns what gives a thread this one's device. A new thread starts on device 0, and pinning there would
    make a context on it for every rank."""
    accelerator = _accelerator()
    if hasattr(accelerator, "current_device_index"):
        device, use = accelerator.current_device_index(), accelerator.set_device_index
    else:
        device, use = torch.cuda.current_device(), torch.cuda.set_device
    return lambda: use(device)


def _prepare_thread(set_device: Callable[[], None]) -> None:
    torch.set_num_threads(1)  # for this thread, whose copies would otherwise take every core
    set_device()


class Pinner:
    def __init__(self, device: str | None) -> None:
        self._device = device
        self._thread: ThreadPoolExecutor | None = None

    def pinned(self, outcome: Outcome) -> Outcome:
        if outcome.kind == OutcomeKind.BATCH:
            outcome.value = pin_memory(outcome.value, self._device)
        return outcome

    def start(self, load: Callable[[], Outcome]) -> Callable[[], Outcome]:
        if self._thread is None:
            self._thread = ThreadPoolExecutor(1, "onecopy-pin", _prepare_thread, (_device_setter(),))
        return self._thread.submit(lambda: self.pinned(load())).result

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(wait=False)


def _reason_not_to_pin(device: str | None) -> str | None:
    if not hasattr(torch, "accelerator"):  # such a release heeds pin_memory_device, and pins for any device
        return None if device or torch.cuda.is_available() else "no accelerator is found"
    if not torch.accelerator.is_available():
        return "no accelerator is found"
    current = torch.accelerator.current_accelerator()
    return "MPS does not support it" if current is not None and current.type == "mps" else None


def can_pin(device: str | None) -> bool:
    if reason := _reason_not_to_pin(device):
        warnings.warn(
            f"'pin_memory' argument is set as true but {reason}, so it has no effect.", stacklevel=2
        )
    return reason is None


def pinner_for(loader: DataLoader[Any]) -> Pinner | None:
    device = loader.pin_memory_device or None
    return Pinner(device) if loader.pin_memory and can_pin(device) else None
