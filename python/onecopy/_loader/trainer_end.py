"""A worker's side of its link to the trainer, and the worker's memory for batches."""

import collections
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import collate

from onecopy import _core
from onecopy._errors import ArgumentTypeError
from onecopy._loader import parcels, storages
from onecopy._loader.channel import Channel
from onecopy._loader.encoding import Encoded
from onecopy._loader.slabs import Returned, SlabWriter
from onecopy._loader.status import StatusPage
from onecopy._os.memory import volunteer_for_out_of_memory_killer

# Fresh pages cost more than filling them, so a busy worker keeps freed memory. One that waits for the
# trainer has time to spare, and gives it back.
_KEPT_FREE_MEMORY = 512 << 20
_IDLE_SECONDS = 0.005


def unsendable(cause: Exception, culprit: str, worker_id: int) -> ExceptionWrapper:
    """torch would print the cause, and wait for that batch for ever."""
    error = ArgumentTypeError(
        f"a batch cannot be sent to the trainer: {cause}. Leave that object out of the samples. It came "
        f"from {culprit}."
    )
    return ExceptionWrapper((type(error), error, None), f"in DataLoader worker process {worker_id}")


class TrainerEnd:
    def __init__(
        self,
        socket: int,
        status_file: int,
        signal_mask: Iterable[int],
        after_batch: Callable[[], None] | None,
    ) -> None:
        self._signal_mask = signal_mask
        self._channel, self.status = Channel(socket), StatusPage(status_file)
        self.cells = self.status.cells
        self._after_batch = after_batch
        self._slabs = SlabWriter(self._read_all)
        self._inbox: collections.deque[Any] = collections.deque()
        self._has_memory_to_free = False
        self.is_needed = False  # by batches that refer to this process
        self.status.take_stack_dumps()
        volunteer_for_out_of_memory_killer()
        _core.keep_freed_memory(_KEPT_FREE_MEMORY)
        self._collate_into_slabs()

    def unblock_signals(self) -> None:
        """A worker starts with all of them blocked."""
        signal.pthread_sigmask(signal.SIG_SETMASK, self._signal_mask)

    def _collate_into_slabs(self) -> None:
        """default_collate, and the collate functions copied from it, ask torch for shared memory."""
        home = os.getpid(), threading.get_ident()

        def new_shared(_: object, size: int, *, device: Any = "cpu") -> Any:
            if torch.device(device).type != "cpu":
                return storages.Untyped(size, device=device)
            # Others may rely on its being zeros, as a new file is.
            asker = sys._getframe(1).f_back
            is_overwritten = asker is not None and asker.f_globals is vars(collate)
            is_home = (os.getpid(), threading.get_ident()) == home
            memory = self._slabs.allocate(size, zeroed=not is_overwritten) if is_home else None
            if memory is not None:
                return storages.storage_over(memory)
            storage = storages.Untyped(size)
            return storage if is_overwritten or not size else storage.fill_(0)

        storages.Untyped._new_shared = classmethod(new_shared)

    def _read_all(self) -> None:
        while received := self._channel.receive(wait=False):
            if isinstance(received[0], Returned):
                self._slabs.take_back(received[0])
                self._has_memory_to_free = True
            else:
                self._inbox.append(received[0])

    def receive(self, timeout: float | None = None) -> Any:
        """None if nothing came in that time. Raises ConnectionError once the trainer has hung up."""
        deadline = time.monotonic() + (timeout or 0)
        while True:
            self._read_all()
            if self._channel.is_at_end:
                raise ConnectionResetError
            if self._inbox:
                return self._inbox.popleft()
            if self._has_memory_to_free and not self._channel.wait(_IDLE_SECONDS):
                self._has_memory_to_free = False
                self._slabs.empty_free_slabs()
                _core.return_freed_memory()
            if not self._channel.wait(60 if timeout is None else deadline - time.monotonic()) and timeout:
                return None

    def send(self, message: object) -> None:
        self._channel.send(message)

    def send_batch(self, encoded: Encoded, note: object) -> None:
        parcels.send(self._channel, self._slabs, encoded, note)
        self.is_needed |= encoded.needs_sender
        self._has_memory_to_free = True

    def finish_batch(self) -> None:
        """Call once nothing refers to the batch any more."""
        if self._after_batch:
            self._after_batch()
