"""The GPUs that this process renders on, and the only way from the engine's package to `torch.cuda`.

Until the program has started CUDA, only `opened` and `copied_to` would start it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from onecopy import _core
from onecopy._errors import Error, MissingLibraryError
from onecopy._os import launchers
from onecopy.vision._engine import cuda_libraries

if TYPE_CHECKING:
    import torch

_HIGH_PRIORITY = -1
_COUNTS = ("batches", "out_of_memory", "decoded", "checked", "bytes")


def cuda() -> Any:
    """Returns `torch.cuda`."""
    import torch

    return torch.cuda


def copied_to(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Queues a copy to a GPU on the current stream. A tensor that is there already is returned as it is."""
    return tensor.to(device, non_blocking=True)


def _unfilled(size: int, device: torch.device) -> torch.Tensor:
    import torch

    if not hasattr(torch, "UntypedStorage"):  # before torch 1.13
        return torch.empty(size, dtype=torch.uint8, device=device)
    # With deterministic algorithms, which Ultralytics turns on, `empty` queues a kernel that fills its
    # tensor. nvJPEG's hardware does not wait for such work, which could then overwrite its pixels.
    return torch.empty(0, dtype=torch.uint8, device=device).set_(torch.UntypedStorage(size, device=device))


# torch keeps freed memory by stream, so each GPU has one for good.
_streams: dict[int, torch.cuda.Stream] = {}


def allocate(size: int, device: int) -> torch.Tensor | None:
    """Returns a block that our stream may use at once, or None for lack of memory. Native threads call it.

    A graph's pool serves only the streams that it captures, and ours is never one of those.
    """
    import torch

    try:
        # In the other order, leaving the stream would start a context on this thread's first GPU.
        with cuda().device(device), cuda().stream(_streams[device]):
            return _unfilled(size, torch.device("cuda", device))
    except RuntimeError:
        return None


@functools.cache
def _libraries() -> cuda_libraries.Libraries | str:
    try:
        return cuda_libraries.find()
    except MissingLibraryError as error:
        return str(error)


def obstacle() -> str | None:
    """Returns why this process can render on no GPU, if that shows without CUDA. It follows "because"."""
    if isinstance(found := _libraries(), str):
        return found
    # torch's public count asks CUDA itself where NVML fails, which a process that goes on to fork must not.
    if getattr(cuda(), "_device_count_nvml", lambda: None)() == 0:
        return "torch finds no GPU"
    return None


def used_by_program() -> int | None:
    """Returns the GPU that the program trains on, or None while it has no tensor on any.

    The current device alone does not tell, since `model.to("cuda:1")` leaves that at 0. A forked child of a
    process that has started CUDA always gets None. An allocator that keeps no figures, as RMM's, raises
    RuntimeError.
    """
    if not cuda().is_initialized():
        return None
    held = {index: size for index in range(cuda().device_count()) if (size := cuda().memory_allocated(index))}
    # Every rank may have put something on the first GPU by mistake, as `torch.load` does.
    for chosen in cuda().current_device(), launchers.number_in_environment("LOCAL_RANK"):
        if chosen and chosen in held:
            return int(chosen)
    return max(held, key=held.__getitem__, default=None)


class Gpu:
    """It serves all the loaders of this process that render on one GPU.

    Attributes:
        native: What `Driver.submit` takes. It is None if the backend could not start, and `problem` says why.
    """

    def __init__(self, index: int, decodes: bool) -> None:
        self.index, self.decodes, self._pid = index, decodes, os.getpid()
        self.native: _core.Gpu | None = None
        self._problem = self._decoding_problem = ""
        try:
            self._start()
        except (Error, RuntimeError) as error:  # the latter is torch's
            self._problem = str(error).partition("\n")[0].rstrip(".")

    def _start(self) -> None:
        if isinstance(libraries := _libraries(), str):
            raise MissingLibraryError(libraries)
        if self.decodes and libraries.nvjpeg is None:
            major = libraries.major
            self._decoding_problem = f"nvJPEG is not installed. Run `pip install 'onecopy[nvjpeg-cu{major}]'`"
        cuda_libraries.load_builtins(libraries)
        if self.index not in _streams:
            # A batch's few kernels go ahead of the model's queue, lest the trainer wait for them.
            _streams[self.index] = cuda().Stream(self.index, priority=_HIGH_PRIORITY)
        self._gate = cuda().Stream(self.index, priority=_HIGH_PRIORITY)
        nvjpeg, stream = libraries.nvjpeg if self.decodes else None, _streams[self.index].cuda_stream
        self.native = _core.Gpu(libraries.driver, libraries.nvrtc, nvjpeg, self.index, stream)

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child, which must leave the GPU and its tensors alone."""
        return self._pid != os.getpid()

    @property
    def problem(self) -> str:
        """Why it renders no more, or nothing. The text can follow "because"."""
        return self.native.problem if self.native else self._problem

    @property
    def decoding_problem(self) -> str:
        """The same for decoding."""
        return self._decoding_problem or (self.native.decoding_problem if self.native else "")

    @property
    def counts(self) -> dict[str, int]:
        return self.native.counts if self.native else dict.fromkeys(_COUNTS, 0)

    def troubles(self) -> Iterator[tuple[str, str]]:
        """Yields the work that it has left to the CPU so far, each with a reason that follows "because"."""
        if problem := self.problem:
            yield "images are rendered", problem
        elif problem := self.decoding_problem:
            yield "images are decoded", problem
        if self.counts["out_of_memory"]:
            yield "some batches are rendered", "the GPU had no memory left for them"

    def hand_over(self, batches: list[_core.FinishedBatch]) -> None:
        """Waits until these are complete, which they usually are, and lends them to the caller's stream.

        To hold back that stream would not do for a program that was written for tensors on the CPU. A
        prefetcher, as timm's or apex's, goes on to read them on a stream of its own.
        """
        stream = cuda().current_stream(self.index)
        for batch in batches:
            batch.hold_back(self._gate.cuda_stream)
            block: Any = batch.pixel_block
            block.record_stream(stream)
        self._gate.synchronize()

    @contextlib.contextmanager
    def beside_model(self) -> Iterator[torch.cuda.Stream]:
        """Work within the block does not queue behind the model's, and has ended when the block has.

        It gives the caller's stream, to which each new tensor must be lent with `record_stream`.
        """
        stream = cuda().current_stream(self.index)
        try:
            with cuda().device(self.index), cuda().stream(self._gate):
                yield stream
        finally:
            self._gate.synchronize()


_opened: dict[tuple[int, bool], Gpu] = {}
_opening = threading.Lock()


def opened(index: int, decodes: bool) -> Gpu:
    """Returns that GPU. The first call compiles the kernel, which takes some seconds."""
    with _opening:
        if (index, decodes) not in _opened:
            _opened[index, decodes] = Gpu(index, decodes)
        return _opened[index, decodes]


def failed() -> Gpu | None:
    """Returns a GPU that was opened and renders no more, if there is one."""
    return next((each for each in list(_opened.values()) if not each.is_inherited and each.problem), None)


def report(gpu: Gpu | None) -> dict[str, int | str]:
    """Returns a GPU's part of a pipeline's `stats()`. There is none before the first `iter()`."""
    if gpu is None:
        return {**dict.fromkeys(_COUNTS, 0), "problem": "", "decoding_problem": ""}
    return {**gpu.counts, "problem": gpu.problem, "decoding_problem": gpu.decoding_problem}
