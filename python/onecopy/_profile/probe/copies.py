"""Gives a batch again and again, each time as it first was, whatever a step does to it."""

import copy
import sys
from typing import Any

from onecopy._profile.probe.batches import leaves_of

_LARGE_BYTES = 1 << 16
_CHECKED_VALUES = 251


def _clone(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    is_pinned = torch.cuda.is_initialized() and tensor.is_pinned()
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor) if is_pinned else tensor.clone()


def _plain_tensors(batch: object) -> list[Any]:
    torch = sys.modules.get("torch")
    return [
        value
        for _, value in leaves_of(batch)
        if torch and type(value) is torch.Tensor and value.layout == torch.strided and not value.requires_grad
    ]


class _Tensor:
    """A large tensor is copied only after a step has changed it, since copying costs as much as loading."""

    def __init__(self, original: Any) -> None:
        self.original = original
        is_large = original.numel() * original.element_size() >= _LARGE_BYTES
        is_checkable = original.device.type == "cpu" and original.is_contiguous()
        self._is_reused = is_large and is_checkable and not original.is_inference()
        self._renew()

    def _renew(self) -> None:
        self._lent = _clone(self.original)
        self._version = self._lent._version if self._is_reused else None

    def _is_intact(self) -> bool:
        """Writes through NumPy or `.data` do not count as a version, so some values are compared too."""
        stride = self.original.numel() // _CHECKED_VALUES | 1
        is_same = self._lent.view(-1)[::stride].equal(self.original.view(-1)[::stride])
        return bool(is_same and self._lent._version == self._version)

    def fresh(self) -> Any:
        if not (self._is_reused and self._is_intact()):
            self._renew()
        return self._lent.detach()


class KeptBatch:
    def __init__(self, batch: object) -> None:
        """Raises whatever deepcopy does, if the batch cannot be copied."""
        clones = {id(tensor): _clone(tensor) for tensor in _plain_tensors(batch)}
        self._tensors = [_Tensor(clone) for clone in clones.values()]
        self._batch = copy.deepcopy(batch, clones)

    def fresh(self) -> object:
        return copy.deepcopy(self._batch, {id(each.original): each.fresh() for each in self._tensors})
