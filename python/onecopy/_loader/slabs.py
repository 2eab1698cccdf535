"""Pooled memory files, in which a batch's large buffers cross from a worker without a copy.

Each buffer has a slab of its own. The worker writes it and lends it to the trainer, which hands it
back when the last tensor over it dies. Neither side keeps a descriptor for it.
"""

import collections
import os
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._loader.pickling import LARGE_BUFFER, Pickled
from onecopy._os.files import memory_file

MAX_BUFFERS = 64  # for one batch; the rest go inside its pickle
_IDLE_BATCHES = 16  # a slab unused for so long is freed
_MAX_LOANS = 1024  # past this the trainer copies, since a process may have only so many mappings

Memory = NDArray[np.uint8]


class Parcel(NamedTuple):
    """A batch on its way. The descriptors of `new` travel with it."""

    body: bytes | None  # None if the pickle is the last of the buffers
    buffers: list[tuple[int, int]]  # slab and size
    new: list[int]
    freed: list[int]


def _window(memory: Memory, size: int) -> Memory:
    """An array that everything made from it keeps alive: NumPy's views would skip over a slice."""
    return np.frombuffer(memory.data, np.uint8, size)


def _address(buffer: Any) -> int:
    return int(np.frombuffer(buffer, np.uint8).__array_interface__["data"][0])


@dataclass
class _Slab:
    number: int
    memory: Memory
    last_used: int = 0
    is_lent: bool = False
    window: "weakref.ref[Memory] | None" = None  # alive while the worker has a tensor over it

    @property
    def is_free(self) -> bool:
        return not self.is_lent and not (self.window and self.window() is not None)


class SlabWriter:
    """The worker's side."""

    def __init__(self) -> None:
        self._slabs: dict[int, _Slab] = {}
        self._at_home: dict[int, _Slab] = {}  # those not lent, by address
        self._unannounced: dict[int, int] = {}  # number to descriptor
        self._made = self._batches = 0

    def _take(self, size: int) -> _Slab:
        # Powers of two let batches of varying size reuse slabs. Pages never written cost nothing.
        capacity = 1 << (size - 1).bit_length()
        fitting = (slab for slab in self._at_home.values() if len(slab.memory) == capacity and slab.is_free)
        slab = max(fitting, key=lambda slab: slab.last_used, default=None)
        if slab is None:
            descriptor = memory_file("onecopy-batch")
            os.ftruncate(descriptor, capacity)
            self._made += 1
            slab = _Slab(self._made, _core.map_writable(descriptor, is_shared=True))
            self._slabs[slab.number] = self._at_home[_address(slab.memory)] = slab
            self._unannounced[slab.number] = descriptor
        slab.last_used = self._batches
        return slab

    def allocate(self, size: int) -> Memory | None:
        """Memory that will need no copy if a batch holds it. None if ordinary memory is better."""
        if size < LARGE_BUFFER or max(len(self._unannounced), len(self._at_home) // 4) >= MAX_BUFFERS:
            return None
        slab = self._take(size)
        window = _window(slab.memory, size)
        slab.window = weakref.ref(window)
        return window

    def _lend(self, buffer: memoryview) -> tuple[int, int]:
        slab = self._at_home.pop(_address(buffer), None)
        if slab is None:
            slab = self._take(buffer.nbytes)
            slab.memory[: buffer.nbytes] = np.frombuffer(buffer, np.uint8)
            del self._at_home[_address(slab.memory)]
        slab.is_lent = True
        return slab.number, buffer.nbytes

    def pack(self, pickled: Pickled) -> tuple[Parcel, list[int]]:
        """The caller sends the descriptors along, and closes them."""
        # A large pickle would fill the socket, and hold this worker up until the trainer reads.
        is_large = len(pickled.body) >= LARGE_BUFFER // 2
        buffers = [self._lend(buffer) for buffer in pickled.buffers + [memoryview(pickled.body)] * is_large]
        self._batches += 1
        freed = []
        for address, slab in list(self._at_home.items()):
            if self._batches - slab.last_used > _IDLE_BATCHES and slab.is_free:
                del self._at_home[address], self._slabs[slab.number]
                freed.append(slab.number)
        new, self._unannounced = self._unannounced, {}
        return Parcel(None if is_large else pickled.body, buffers, list(new), freed), list(new.values())

    def take_back(self, returned: list[tuple[int, bool]]) -> None:
        for number, is_reusable in returned:
            slab = self._slabs[number] if is_reusable else self._slabs.pop(number)
            if is_reusable:
                slab.is_lent, slab.last_used = False, self._batches
                self._at_home[_address(slab.memory)] = slab


_forks = 0
_loans: dict[int, "weakref.ref[Memory]"] = {}


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class SlabReader:
    """The trainer's side, for one worker. Tensors outlive it safely."""

    def __init__(self) -> None:
        self._slabs: dict[int, Memory] = {}
        self._returned: collections.deque[tuple[int, bool]] = collections.deque()

    def _borrow(self, number: int, size: int) -> Any:
        if len(_loans) >= _MAX_LOANS:
            self._returned.append((number, True))
            return bytearray(self._slabs[number][:size].data)
        window, forks, returned = _window(self._slabs[number], size), _forks, self._returned

        def give_back(loan: object) -> None:
            del _loans[id(loan)]
            # A child forked meanwhile may still be reading it, so it must never be written again.
            returned.append((number, forks == _forks))

        loan = weakref.ref(window, give_back)
        _loans[id(loan)] = loan
        return window.data

    def unpack(self, parcel: Parcel, descriptors: list[int]) -> tuple[Any, list[Any]]:
        """The arguments for pickle.loads."""
        try:
            for number, descriptor in zip(parcel.new, descriptors, strict=True):
                self._slabs[number] = _core.map_writable(descriptor, is_shared=True)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        for number in parcel.freed:
            _core.discard_pages(self._slabs.pop(number))  # forked children would keep them otherwise
        buffers = [self._borrow(number, size) for number, size in parcel.buffers]
        return (buffers.pop() if parcel.body is None else parcel.body), buffers

    def returned(self) -> list[tuple[int, bool]]:
        """The slabs to hand back, and whether each may be written again."""
        returned = [self._returned.popleft() for _ in range(len(self._returned))]
        for number, is_reusable in returned:
            if not is_reusable:
                del self._slabs[number]
        return returned
