"""The supervisor as torch's iterator needs it: behind queues that two threads use.

torch's pinning thread may call `get` while the trainer's thread calls the rest.
"""

import pickle
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import NoReturn

from onecopy._errors import LoaderError, warn
from onecopy._loader.protocol import HookedJob, ItemKind, ItemReply, QueueItem, Recovery
from onecopy._loader.spawn import write_payload
from onecopy._loader.trainer import (
    EXIT_SECONDS,
    POLL_SECONDS,
    Journal,
    Reports,
    Supervisor,
    SupervisorOptions,
    WorkerGroup,
    WorkerSlot,
)
from onecopy._loader.transport import DONE, ReceivedBatch, dumps
from onecopy._loader.worker.hooked import run_hooked_worker
from onecopy._os.polling import WakeUp
from onecopy._run import notices, settings


def deadline_after(timeout: float | None) -> float:
    return time.monotonic() + (float("inf") if timeout is None else timeout)


class SupervisedQueues(Supervisor):
    def __init__(
        self,
        job: HookedJob,
        identities: list[BaseProcess],
        start_method: str,
        on_restart: Callable[[WorkerSlot], None],
    ) -> None:
        options = SupervisorOptions(
            num_workers=len(identities),
            start_method=start_method,
            stall_timeout=settings.stall_timeout(),
            max_worker_memory=settings.max_worker_memory(),
            goes_on_after_mismatch=settings.goes_on_after_replay_mismatch(),
        )
        # Weakly, because multiprocessing keeps its processes, and through them this object. A dataset or
        # collate_fn may lead back to the iterator, which could then never be collected.
        sent = weakref.proxy(job) if start_method == "fork" else write_payload(job, is_like_torch=True)
        super().__init__(job, WorkerGroup(run_hooked_worker, sent, start_method), options, Reports())
        self._on_restart = on_restart
        self._results: deque[object] = deque()
        self._lock = threading.RLock()
        self._turn = 0
        self._stalls_due = 0.0
        self._wake_up = WakeUp()
        self._is_pinning_paused = False
        self._has_pinning_paused = threading.Event()
        try:
            for worker_id, identity in enumerate(identities):
                slot = self._add_worker(worker_id, identity, Journal())
                self._send_setup(slot, self._recoveries_of(slot))
            for slot in self.slots.values():
                self._wait_for_pid(slot)
        except BaseException:
            self.close()
            raise

    @property
    def is_closed(self) -> bool:
        return not self._group.is_usable

    def count_waiting(self, worker_id: int | None) -> int:
        """Counts a worker's unanswered items, or with None the results that have come."""
        with self._lock:
            while worker_id is None and self._group.is_usable and self._read_one():
                pass
            return len(self._results if worker_id is None else self.slots[worker_id].journal.unanswered)

    def close(self) -> None:
        if self._group.is_usable:
            with self._lock:
                self._group.close()
                self._wake_up.close()

    def put(self, worker_id: int, item: object) -> None:
        if type(item) is tuple:
            kind, task_index, content = ItemKind.BATCH, item[0], dumps(item[1])
        else:
            kind, task_index, content = (
                ItemKind.STOP if item is None else ItemKind.EPOCH_START,
                0,
                dumps(item),
            )
        if not self._group.is_usable:
            return
        with self._lock:
            slot = self.slots[worker_id]
            self._post(slot, kind, task_index, content)
            if slot.link.channel.has_backlog or slot.link.exit_code is not None:
                self._wake_up.set()

    def put_result(self, item: object) -> None:
        self._results.append(item)
        if self._group.is_usable:
            self._wake_up.set()

    def set_done(self) -> None:
        if not self._group.is_usable:
            return
        with self._lock:
            for slot in self.slots.values():
                slot.is_stopping = True
                slot.link.status.cells[DONE] = 1

    def get(self, timeout: float | None, *, is_trainer: bool) -> object:
        """Returns the next result. Raises queue.Empty after `timeout`.

        On the trainer's thread it also does what `look_after_workers` does.
        """
        deadline = deadline_after(timeout)
        while True:
            if is_trainer:
                self._require_workers()
            elif self._is_pinning_paused or not self._group.is_usable:
                self._has_pinning_paused.set()
                time.sleep(POLL_SECONDS)  # the pinning thread asks again at once
                raise queue.Empty
            with self._lock:
                if not self._group.is_usable:
                    continue
                if self._results:
                    return self._results.popleft()
                if self._read_one():
                    continue
                self._group.read_events()
                if is_trainer and self._look_after_workers():
                    continue
                poller = self._group.poller([self._wake_up.descriptor])
            if (left := deadline - time.monotonic()) <= 0:
                raise queue.Empty
            if self._wake_up.descriptor in poller.wait(min(left, POLL_SECONDS)):
                with self._lock:
                    if self._group.is_usable:
                        self._wake_up.clear()

    def pause_pinning(self) -> None:
        """Returns once the pinning thread is idle, and keeps it so until the trainer asks for a batch.

        The process aborts if Python shuts down while that thread is inside torch.
        """
        if self._group.is_usable and not all(slot.is_stopping for slot in self.slots.values()):
            self._is_pinning_paused = True
            self._wake_up.set()
            self._has_pinning_paused.wait(EXIT_SECONDS)

    def look_after_workers(self) -> None:
        """Replaces dead and stalled workers. The trainer's thread calls it while it waits for a batch.

        Raises LoaderError for a worker that cannot be replaced.
        """
        self._require_workers()
        self._is_pinning_paused = False
        if time.monotonic() >= self._stalls_due or any(map(self._needs_replacing, self.slots.values())):
            with self._lock:
                while self._look_after_workers():
                    self._wake_up.set()  # the pinning thread has a new link to watch

    def _look_after_workers(self) -> bool:
        if self._replace_dead_worker():
            return True
        if time.monotonic() >= self._stalls_due:
            self._stalls_due = time.monotonic() + POLL_SECONDS
            self._look_for_stalls()
        return False

    def _read_one(self) -> bool:
        """Batches are opened one at a time, as they are asked for."""
        for _ in self.slots:
            self._turn = (self._turn + 1) % len(self.slots)
            if self._read(self.slots[self._turn]):
                return True
        return False

    def _opens_at_once(self, batch: ReceivedBatch[ItemReply]) -> bool:
        return True

    def _deliver(
        self, slot: WorkerSlot, item: QueueItem, reply: ItemReply, load: Callable[[], object]
    ) -> None:
        self._results.append((item.task_index, load()) if item.kind == ItemKind.BATCH else load())

    def _describe_samples(self, slot: WorkerSlot, item: QueueItem) -> str:
        return f"the indices {pickle.loads(item.content)!r:.500}"

    def _give_up(self, slot: WorkerSlot, error: LoaderError) -> NoReturn:
        notices.not_reproducible("a worker could not be replaced")
        slot.is_lost = True
        warn(str(error))  # torch raises an error of its own, which says less
        raise error

    def _restart(self, slot: WorkerSlot, recoveries: list[Recovery] | None = None) -> None:
        super()._restart(slot, recoveries)
        self._wait_for_pid(slot)
        self._on_restart(slot)

    def _wait_for_pid(self, slot: WorkerSlot) -> None:
        """torch needs one at once. A fork server that dies first has given none."""
        while slot.link.pid is None:
            if slot.link.exit_code is None:
                self._group.wait_for_events(POLL_SECONDS)
            else:
                cause = self._exits.classify(slot.link.fork_server_exit_code or slot.link.exit_code)
                self._charge_retry(slot, cause, "starting")
                super()._restart(slot, slot.recoveries)

    def exit_code(self, slot: WorkerSlot, timeout: float | None) -> int | None:
        """Waits for the slot's present process to end. The last one to be seen ending closes all."""
        deadline = deadline_after(timeout)
        while self._group.is_usable:
            with self._lock:
                self._group.read_events()
                slots = self.slots.values()
                if all(each.is_stopping and each.link.exit_code is not None for each in slots):
                    self.close()
                if slot.link.exit_code is not None or (left := deadline - time.monotonic()) <= 0:
                    break
                for each in slots:  # or it could block while it sends what nobody wants
                    while each.link.status.cells[DONE] and each.link.receive():
                        pass
                self._group.flush()
                self._group.wait_for_events(min(left, 0.02))
        return slot.link.exit_code

    def signal(self, slot: WorkerSlot, number: int) -> None:
        if self._group.is_usable:
            with self._lock:
                slot.link.signal(number)
