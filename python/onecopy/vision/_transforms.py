"""Transforms only describe a step. The pipeline composes them, and moves each pixel once."""

import abc
from collections.abc import Iterable

from onecopy import _core
from onecopy._errors import InputError, checked_integer


class Transform(abc.ABC):
    @abc.abstractmethod
    def _native(self) -> _core.ResizeShortestEdge | _core.RandomFlip: ...


class ResizeShortestEdge(Transform):
    """Scale the shorter side to one of `sizes`, drawn for each image, keeping the aspect ratio.

    If the longer side would then pass `max_size`, scale that side to `max_size` instead.
    """

    def __init__(self, sizes: int | Iterable[int], *, max_size: int | None = None) -> None:
        choices = sizes if isinstance(sizes, Iterable) else [sizes]
        self._sizes = [checked_integer("each size", size, 1, _core.MAX_SIDE) for size in choices]
        if not self._sizes:
            raise InputError("sizes is empty. Give one size, or several to draw from.")
        self._max_size = None if max_size is None else checked_integer("max_size", max_size, 1)

    def _native(self) -> _core.ResizeShortestEdge:
        return _core.ResizeShortestEdge(self._sizes, self._max_size)

    def __repr__(self) -> str:
        return f"ResizeShortestEdge({self._sizes}, max_size={self._max_size})"


class RandomFlip(Transform):
    """Mirror left and right, with probability `prob`."""

    def __init__(self, prob: float = 0.5) -> None:
        if not hasattr(prob, "__float__") or not 0 <= prob <= 1:
            raise InputError(f"prob must be from 0 to 1, not {prob!r}.")
        self._prob = float(prob)

    def _native(self) -> _core.RandomFlip:
        return _core.RandomFlip(self._prob)

    def __repr__(self) -> str:
        return f"RandomFlip({self._prob})"
