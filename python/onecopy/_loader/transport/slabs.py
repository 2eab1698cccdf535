"""Slabs: pooled files in memory, in which a batch's large buffers cross from a worker without a copy.

Each buffer has a slab of its own. The worker writes it and hands it over to the trainer, which releases
it when the last tensor over it dies. Neither side keeps a descriptor for it.
"""

import collections
import mmap
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._loader.transport.pickling import LARGE_BUFFER
from onecopy._os import processes
from onecopy._os.descriptors import max_file_size, off_standard_streams
from onecopy._os.files import memory_file, set_size

MAX_BUFFERS = 64  # for one batch; the rest are copied
# A slab that was not used for so many batches loses its pages, and then itself.
_BATCHES_TO_EMPTY, _BATCHES_TO_EMPTY_IF_KEPT, _BATCHES_TO_FREE = 2, 8, 16
_MAX_LIVE_VIEWS = 1024  # past this the trainer copies, since a process may have only so many mappings

Memory = NDArray[np.uint8]


class SlabRef(NamedTuple):
    slab: int
    size: int


class ReleasedSlabs(NamedTuple):
    """The trainer lists slabs that may be written again, and slabs that must be forgotten."""

    reusable: list[int]
    retired: list[int]


def _window(memory: Memory, size: int) -> Memory:
    """Returns an array that everything made from it keeps alive: NumPy's views would skip over a slice."""
    return np.frombuffer(memory.data, np.uint8, size)


def _address(buffer: Memory | memoryview) -> int:
    return int(np.frombuffer(buffer, np.uint8).__array_interface__["data"][0])


@dataclass
class _Slab:
    number: int
    memory: Memory
    filled: int = 0  # bytes that have pages; the rest costs nothing
    last_used: int = 0
    window: "weakref.ref[Memory] | None" = None  # alive while the worker has a tensor over it

    @property
    def is_free(self) -> bool:
        return not (self.window and self.window() is not None)

    def empty_from(self, size: int) -> None:
        start = (size + mmap.PAGESIZE - 1) // mmap.PAGESIZE * mmap.PAGESIZE
        if start < self.filled and _core.CAN_DISCARD_PAGES:
            _core.discard_pages(self.memory[start:])
            self.filled = start


class SlabWriter:
    """This is the worker's side. `collect_released` is called before a new slab is made.

    With `keeps_pages` a slab never shrinks while it is in use, which saves time where batches vary in size.
    """

    def __init__(self, collect_released: Callable[[], None], *, keeps_pages: bool = False) -> None:
        self._collect_released, self._keeps_pages = collect_released, keeps_pages
        self._slabs: dict[int, _Slab] = {}
        self._local: dict[int, _Slab] = {}  # those not handed over, by address
        self.unannounced: dict[int, int] = {}  # the descriptors of those that the trainer has not seen
        self._made = self._batches = 0

    def _best_fit(self, size: int) -> _Slab | None:
        fitting = (
            slab
            for slab in self._local.values()
            if size <= len(slab.memory) <= 8 * max(size, LARGE_BUFFER) and slab.is_free
        )
        if _core.CAN_DISCARD_PAGES:  # equals take turns, or the idle ones would lose their pages too soon
            return min(fitting, key=lambda slab: abs(slab.filled - size), default=None)
        # Of equals the latest, so that the others fall idle and are freed.
        return min(fitting, key=lambda slab: (abs(slab.filled - size), -slab.last_used), default=None)

    def _make(self, size: int) -> _Slab | None:
        # Powers of two let batches of varying size reuse slabs.
        capacity = min(1 << (max(size, LARGE_BUFFER) - 1).bit_length(), max_file_size())
        if capacity < size or len(self.unannounced) > 2 * MAX_BUFFERS:
            return None
        try:
            descriptor = off_standard_streams(memory_file("onecopy-batch"))
        except OSError:
            return None
        try:
            set_size(descriptor, capacity)
            slab = _Slab(self._made, _core.map_writable(descriptor, is_shared=True))
        except OSError:
            os.close(descriptor)
            return None
        self._made += 1
        self._slabs[slab.number] = self._local[_address(slab.memory)] = slab
        self.unannounced[slab.number] = descriptor
        return slab

    def _take(self, size: int, *, zeroed: bool = False) -> _Slab | None:
        slab = self._best_fit(size)
        if slab is None or not slab.filled:
            self._collect_released()
            slab = self._best_fit(size) or self._make(size)
        if slab:
            if slab.filled > size + size // 8 and not self._keeps_pages:
                slab.empty_from(size)
            if zeroed:
                slab.memory[: min(slab.filled, size)] = 0
            slab.filled, slab.last_used = max(slab.filled, size), self._batches
        return slab

    def allocate(self, size: int, *, zeroed: bool) -> Memory | None:
        """Returns memory that will need no copy if a batch holds it, or None if ordinary memory is better."""
        if size < LARGE_BUFFER or len(self._local) >= 4 * MAX_BUFFERS:
            return None
        if (slab := self._take(size, zeroed=zeroed)) is None:
            return None
        window = _window(slab.memory, size)
        slab.window = weakref.ref(window)
        return window

    def hand_over(self, buffer: memoryview) -> SlabRef | None:
        """Lends the memory to the trainer. Returns None if the system gives no shared memory for it."""
        slab = self._local.get(_address(buffer))
        if slab is None:
            if (slab := self._take(buffer.nbytes)) is None:
                return None
            slab.memory[: buffer.nbytes] = np.frombuffer(buffer, np.uint8)
        del self._local[_address(slab.memory)]
        return SlabRef(slab.number, buffer.nbytes)

    def cancel(self, ref: SlabRef) -> bytes:
        """Takes back what could not be sent, and gives its content."""
        self.reclaim(ReleasedSlabs([ref.slab], []))
        return self._slabs[ref.slab].memory[: ref.size].tobytes()

    def announced(self) -> None:
        while self.unannounced:
            os.close(self.unannounced.popitem()[1])

    def reclaim(self, released: ReleasedSlabs) -> None:
        for number in released.retired:
            del self._slabs[number]
        for slab in map(self._slabs.__getitem__, released.reusable):
            slab.last_used = self._batches
            self._local[_address(slab.memory)] = slab

    def end_batch(self) -> list[int]:
        """Returns the slabs that the trainer is to forget."""
        self._batches += 1
        freed = []
        most_unused = _BATCHES_TO_EMPTY_IF_KEPT if self._keeps_pages else _BATCHES_TO_EMPTY
        for address, slab in list(self._local.items()):
            unused_for = self._batches - slab.last_used
            if unused_for > most_unused and slab.is_free:
                slab.empty_from(0)
                if unused_for > _BATCHES_TO_FREE and slab.number not in self.unannounced:
                    del self._local[address], self._slabs[slab.number]
                    freed.append(slab.number)
        return freed

    def empty_free_slabs(self) -> None:
        for slab in self._local.values():
            if slab.is_free:
                slab.empty_from(0)


_forks = 0
_live_views: dict[int, "weakref.ref[Memory]"] = {}


def _count_fork() -> None:
    global _forks
    _forks += 1


processes.call_before_fork(_count_fork)


class _Mappings(NamedTuple):
    shared: Memory
    # Copy-on-write, so that a forked child's writes stay its own. None where such writes cannot be undone.
    private: Memory | None


class SlabReader:
    """This is the trainer's side, for one worker. Tensors outlive it safely."""

    def __init__(self) -> None:
        self._owner_pid = os.getpid()
        self._slabs: dict[int, _Mappings] = {}
        self._in_use: set[int] = set()
        self._released: collections.deque[tuple[int, bool]] = collections.deque()
        self._is_closed = False
        self.on_release: Callable[[], None] | None = None

    def update(self, new: list[int], descriptors: list[int], freed: list[int]) -> None:
        try:
            for number, descriptor in zip(new, descriptors, strict=True):
                self._slabs[number] = _Mappings(
                    _core.map_writable(descriptor, is_shared=True),
                    _core.map_writable(descriptor, is_shared=False) if _core.CAN_DISCARD_PAGES else None,
                )
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        for number in freed:
            del self._slabs[number]

    def _release(self, number: int, *, is_reusable: bool, is_private: bool) -> None:
        if self._owner_pid != os.getpid():
            return
        if not is_reusable:
            del self._slabs[number]
        elif self._is_closed:
            _core.discard_pages(self._slabs.pop(number).shared)
        elif is_private and (private := self._slabs[number].private) is not None:
            _core.discard_copies(private)
        self._in_use.discard(number)
        self._released.append((number, is_reusable))
        if self.on_release:
            self.on_release()

    def view(self, ref: SlabRef, *, is_private: bool) -> Memory:
        mappings = self._slabs[ref.slab]
        memory = mappings.private if is_private else mappings.shared
        if memory is None or len(_live_views) >= _MAX_LIVE_VIEWS:
            copied = mappings.shared[: ref.size].copy()
            self._released.append((ref.slab, True))
            return copied
        window, forks = _window(memory, ref.size), _forks

        def release(reference: object) -> None:
            del _live_views[id(reference)]
            # A child forked meanwhile may still be reading it, so it must never be written again.
            self._release(ref.slab, is_reusable=forks == _forks, is_private=is_private)

        self._in_use.add(ref.slab)
        reference = weakref.ref(window, release)
        _live_views[id(reference)] = reference
        return window

    def released(self) -> ReleasedSlabs | None:
        released = ReleasedSlabs([], [])
        while True:
            try:
                number, is_reusable = self._released.popleft()
            except IndexError:
                return released if any(released) else None
            (released.reusable if is_reusable else released.retired).append(number)

    def close(self) -> None:
        """Frees a dead worker's slabs. Forked children have the mappings too, and would keep their pages."""
        self._is_closed, self.on_release = True, None
        for number in list(self._slabs):
            if number not in self._in_use and (mappings := self._slabs.pop(number, None)):
                _core.discard_pages(mappings.shared)
