"""A worker's side of its link to the trainer, and the worker's memory for batches."""

import collections
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, overload

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import collate

from onecopy import _core
from onecopy._environment import is_fast
from onecopy._errors import ArgumentTypeError
from onecopy._loader.protocol import ItemReply, WorkerEvent, WorkerRequest
from onecopy._loader.transport import (
    BatchMessage,
    Channel,
    EncodedBatch,
    ReleasedSlabs,
    SlabWriter,
    StatusPage,
    send_batch,
    storages,
)
from onecopy._os import processes
from onecopy._os.memory import volunteer_for_out_of_memory_killer

# Fresh pages cost more than filling them, so a busy worker keeps freed memory. One that waits for the
# trainer has time to spare, and gives it back.
_KEPT_FREE_MEMORY = 512 << 20
_IDLE_SECONDS = 0.005
# Batches are handed over in order, so a worker also waits for a slower one while the trainer starves.
# `--fast` spends memory to save time, and keeps it through such waits.
_IDLE_SECONDS_IF_FAST = 0.1


def unsendable_error(cause: Exception, origin: str, worker_id: int) -> ExceptionWrapper:
    """Returns the error for a batch that cannot be pickled. torch would print the cause, and wait for that
    batch for ever."""
    error = ArgumentTypeError(
        f"a batch cannot be sent to the trainer: {cause}. Leave that object out of the samples. It came "
        f"from {origin}."
    )
    return ExceptionWrapper((type(error), error, None), f"in DataLoader worker process {worker_id}")


class TrainerLink:
    def __init__(
        self,
        socket: int,
        status_file: int,
        signal_mask: Iterable[int],
        after_batch: Callable[[], None] | None,
    ) -> None:
        self._signal_mask = signal_mask
        self._channel: Channel[WorkerEvent | BatchMessage, WorkerRequest | ReleasedSlabs] = Channel(socket)
        self.status = StatusPage(status_file)
        self.cells = self.status.cells
        self._after_batch = after_batch
        self._slabs = SlabWriter(self._read_all, keeps_pages=is_fast())
        self._inbox: collections.deque[WorkerRequest] = collections.deque()
        self._has_memory_to_free = False
        self._idle_seconds = _IDLE_SECONDS_IF_FAST if is_fast() else _IDLE_SECONDS
        self.is_needed = False  # by batches that refer to this process
        self.status.take_stack_dumps()
        volunteer_for_out_of_memory_killer()
        _core.keep_freed_memory(_KEPT_FREE_MEMORY)
        self._collate_into_slabs()

    def unblock_signals(self) -> None:
        """A worker starts with all of them blocked."""
        processes.block_only(self._signal_mask)

    def _collate_into_slabs(self) -> None:
        """default_collate, and the collate functions copied from it, ask torch for shared memory."""
        owner = os.getpid(), threading.get_ident()

        def new_shared(_: object, size: int, *, device: str | torch.device = "cpu") -> Any:
            if torch.device(device).type != "cpu":
                return storages.Untyped(size, device=device)
            # Others may rely on its being zeros, as a new file is.
            caller = sys._getframe(1).f_back
            is_overwritten = caller is not None and caller.f_globals is vars(collate)
            is_owner = (os.getpid(), threading.get_ident()) == owner
            memory = self._slabs.allocate(size, zeroed=not is_overwritten) if is_owner else None
            if memory is not None:
                return storages.storage_over(memory)
            storage = storages.Untyped(size)
            return storage if is_overwritten or not size else storage.fill_(0)

        storages.Untyped._new_shared = classmethod(new_shared)

    def _read_all(self) -> None:
        while received := self._channel.receive(wait=False):
            message, _ = received
            if isinstance(message, ReleasedSlabs):
                self._slabs.reclaim(message)
                self._has_memory_to_free = True
            else:
                self._inbox.append(message)

    @overload
    def receive(self) -> WorkerRequest: ...
    @overload
    def receive(self, timeout: float | None) -> WorkerRequest | None: ...
    def receive(self, timeout: float | None = None) -> WorkerRequest | None:
        """Returns the next request, or None if none came in time. Raises ConnectionError once the trainer has
        hung up."""
        deadline = time.monotonic() + (timeout or 0)
        while True:
            self._read_all()
            if self._channel.is_at_end:
                raise ConnectionResetError
            if self._inbox:
                return self._inbox.popleft()
            if self._has_memory_to_free and not self._channel.wait(self._idle_seconds):
                self._has_memory_to_free = False
                self._slabs.empty_free_slabs()
                _core.return_freed_memory()
            seconds = 60 if timeout is None else deadline - time.monotonic()
            if not self._channel.wait(seconds) and timeout:
                return None

    def send(self, message: WorkerEvent) -> None:
        self._channel.send(message)

    def send_batch(self, encoded: EncodedBatch, reply: ItemReply, *, is_batch: bool) -> None:
        # As a tuple, which needs no class in the pickle.
        send_batch(self._channel, self._slabs, encoded, tuple(reply), is_batch=is_batch)
        self.is_needed |= encoded.needs_sender
        self._has_memory_to_free = True

    def finish_batch(self) -> None:
        """Tidies up after a batch. Call it once nothing refers to the batch any more."""
        if self._after_batch:
            self._after_batch()
