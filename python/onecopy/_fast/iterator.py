"""Takes the place of a loader's workers: native threads in the trainer make whole batches."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter

from onecopy._core import ExitGuard
from onecopy._errors import LoaderError
from onecopy._fast.batches import NativeBatches
from onecopy._fast.drivers import idle_driver_of
from onecopy._fast.gpu_rendering import GpuRendering
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.unsupported import Unsupported
from onecopy._run import waits
from onecopy.vision._engine import Pinning


def shares_of_workers(stream: Any, count: int) -> list[Iterator[Any]]:
    """Returns the indices that each worker takes from a stream's sampler. They take chunks of it in turns."""
    chunk = getattr(stream, "shard_chunk_size", 1)
    turns = [number for number in range(count) for _ in range(chunk)]
    return [
        itertools.compress(indices, itertools.cycle([turn == number for turn in turns]))
        for number, indices in enumerate(itertools.tee(stream.sampler, count))
    ]


def index_batches(loader: DataLoader[Any]) -> Iterator[list[Any]]:
    """Yields the batches of a stream that hides a sampler, as detectron2's does, in its workers' order."""
    shares = collections.deque(shares_of_workers(loader.dataset, max(loader.num_workers, 1)))
    while shares:
        share = shares.popleft()
        batch = list(itertools.islice(share, loader.batch_size))
        if is_full := len(batch) == loader.batch_size:
            shares.append(share)
        if is_full or (batch and not loader.drop_last):
            yield batch


class NativeIterator(_BaseDataLoaderIter):
    """It reads the sampler when torch would. torch's base class keeps that, and draws the seed."""

    _batches: NativeBatches | None = None

    def __init__(self, loader: DataLoader[Any], native: NativeLoader, rendering: GpuRendering | None) -> None:
        super().__init__(loader)
        self._is_stream = native.dataset is not loader.dataset
        self._prefetch_factor = loader.prefetch_factor or 1
        self._idle_driver = idle_driver_of(loader)
        self._driver = self._idle_driver.borrow()
        pinning = Pinning.for_current_device() if self._pin_memory else None
        self._batches = NativeBatches(native, self._driver, int(self._base_seed), pinning, rendering)
        # The orders of a table without a batch maker were written for workers.
        self._orders_draw = not native.batch_makers and any(
            part.translation.has_orders for part in native.parts
        )
        self._seconds = self._batches.stats.seconds
        self._reset(loader, first_iter=True)

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        if self._batches is None:
            return
        if not first_iter:
            self._batches.start_epoch()
            try:
                self._batches.follow_files()
            except Unsupported as reason:
                raise LoaderError(f"{self._batches.loader.name} cannot go on, because {reason}.") from None
        self._stream = index_batches(loader) if self._is_stream else None
        self._read_ahead(self._batches)

    def _read_ahead(self, batches: NativeBatches) -> None:
        try:
            while len(batches) < self._prefetch_factor * self._num_workers or batches.lacks_partners:
                if (indices := next(self._stream or self._sampler_iter, None)) is None:
                    break
                if self._orders_draw:
                    batches.add_apart(indices)
                else:
                    batches.add(indices)
        finally:
            batches.submit()

    def __next__(self) -> Any:
        if torch._C._autograd._profiler_enabled():  # its span alone costs a fifth of this thread's work
            return super().__next__()
        batch = self._next_data()
        self._num_yielded += 1
        return batch

    def _stage_seconds(self) -> dict[str, float]:
        return self._seconds

    @waits.counted
    def _next_data(self) -> Any:
        if not (batches := self._batches):
            if not self._persistent_workers:
                self._shutdown_workers()
            raise StopIteration
        request = batches.wait()
        assert request is not None
        # After Ctrl-C, which is no Exception, the same batch is still to come.
        try:
            with ExitGuard():
                batch = batches.batch(request)
        except Exception:
            self._move_on(batches)
            raise
        self._move_on(batches)
        return batch

    def _move_on(self, batches: NativeBatches) -> None:
        batches.drop_oldest()
        self._read_ahead(batches)

    def _shutdown_workers(self) -> None:
        """Gives up the threads. Trainers call this to free a loader."""
        if self._batches is not None:
            self._batches = None
            self._idle_driver.give_back(self._driver)
            del self._driver

    __del__ = _shutdown_workers
