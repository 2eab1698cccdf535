"""What `iter(loader)` gives under --fast. torch's base class keeps the sampler and draws the seed."""

from typing import Any

import torch
from torch.utils.data import _utils
from torch.utils.data.dataloader import _BaseDataLoaderIter

from onecopy._fast.job import Job
from onecopy._fast.stream import Stream
from onecopy._run import waits


class NativeIterator(_BaseDataLoaderIter):
    def __init__(self, loader: Any, job: Job) -> None:
        super().__init__(loader)
        self._job, self._stream = job, Stream(job, int(self._base_seed))
        self._start()

    def _start(self) -> None:
        job = self._job
        self._stream.start(
            self._sampler_iter if job.stream is None else job.batches_of_stream(self._drop_last)
        )
        if self._num_workers:  # as torch does, so that a sampler draws its seed at the same moment
            self._stream.submit()

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._start()

    def __next__(self) -> Any:
        if torch._C._autograd._profiler_enabled():  # its span alone costs a fifth of this thread's work
            return super().__next__()
        batch = self._next_data()
        self._num_yielded += 1
        return batch

    def _stage_seconds(self) -> dict[str, float]:
        return self._stream.seconds

    @waits.counted
    def _next_data(self) -> Any:
        batch = self._stream.take()
        # Into a copy: the program may send it to the GPU without waiting, while ours is reused.
        return _utils.pin_memory.pin_memory(batch, self._pin_memory_device) if self._pin_memory else batch

    def _shutdown_workers(self) -> None:
        """Trainers call this to free a loader."""
        self._stream.start(iter(()))
