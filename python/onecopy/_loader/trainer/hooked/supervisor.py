"""The trainer's side: carries torch's messages to the workers and back, and replaces those that die.

A worker is replaced only when torch waits for a batch of its. So one that is shut down, or that
dies of the same Ctrl-C as its trainer, stays dead. torch's pinning thread may call `get` while the main
thread calls the rest.
"""

import functools
import itertools
import pickle
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess

from onecopy._errors import LoaderError
from onecopy._loader.protocol import (
    EpochBegan,
    HookedJob,
    HookedRequest,
    ItemKind,
    ItemReply,
    Notice,
    QueueItem,
    ReplayResult,
    WorkerSetup,
)
from onecopy._loader.spawn import write_payload
from onecopy._loader.trainer import (
    POLL_SECONDS,
    ExitCause,
    ExitClassifier,
    StallWatch,
    WorkerGroup,
    WorkerLink,
    charge_retry,
)
from onecopy._loader.trainer.hooked.journal import Journal
from onecopy._loader.trainer.hooked.reports import Reports
from onecopy._loader.transport import DONE, MEMORY, PHASE, REQUEST, Phase, ReceivedBatch, dumps
from onecopy._loader.worker import file_positions, memory_policy, rewind_files
from onecopy._loader.worker.hooked import run_hooked_worker
from onecopy._os.polling import WakeUp
from onecopy._run import settings


@dataclass
class WorkerSlot:
    """One worker id, through all the processes that serve it."""

    worker_id: int
    identity: BaseProcess
    link: WorkerLink[HookedRequest, ItemReply]
    journal: Journal = field(default_factory=Journal)
    restarts: int = 0
    retry_cost: int = 0  # since it last made progress
    needs_other_seeds: bool = False
    is_stopping: bool = False  # torch has told it to end
    is_lost: bool = False  # replacing it did not help


class Supervisor:
    def __init__(
        self,
        job: HookedJob,
        identities: list[BaseProcess],
        start_method: str,
        on_restart: Callable[[WorkerSlot], None],
    ) -> None:
        forks = start_method == "fork"
        self._is_stream, self._on_restart = job.is_stream, on_restart
        self._memory = memory_policy(settings.max_worker_memory(), len(identities))
        self._stalls = StallWatch(settings.stall_timeout(), forks=forks)
        self._exits, self._reports = ExitClassifier(), Reports()
        self._numbers = itertools.count(1)
        self._results: deque[object] = deque()
        self._lock = threading.RLock()
        self._interrupted: WorkerSlot | None = None
        self._turn = 0
        # A forked worker moves the trainer's position in a file. Several would disturb each other anyway.
        is_sole_reader = forks and job.is_stream and len(identities) == 1
        self._positions = file_positions(job.parts()) if is_sole_reader else []
        # Weakly, because multiprocessing keeps its processes, and through them this object. A dataset or
        # collate_fn may lead back to the iterator, which could then never be collected.
        job_or_payload = weakref.proxy(job) if forks else write_payload(job, is_like_torch=True)
        self._group: WorkerGroup[HookedRequest, ItemReply] = WorkerGroup(
            run_hooked_worker, job_or_payload, start_method
        )
        self._wake_up = WakeUp()
        self.slots: list[WorkerSlot] = []
        try:
            for worker_id, identity in enumerate(identities):
                self.slots.append(WorkerSlot(worker_id, identity, self._group.start(identity)))
                self._send_setup(self.slots[-1])
            for slot in self.slots:
                self._wait_for_pid(slot)
        except BaseException:
            self.close()
            raise

    @property
    def is_closed(self) -> bool:
        return not self._group.is_usable

    def count_waiting(self, worker_id: int | None) -> int:
        """A worker's unanswered messages, or with None the results that have come."""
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
            message = QueueItem(next(self._numbers), ItemKind.BATCH, item[0], dumps(item[1]))
        else:
            kind = ItemKind.STOP if item is None else ItemKind.EPOCH_START
            message = QueueItem(next(self._numbers), kind, task_index=0, content=dumps(item))
        if not self._group.is_usable:
            return
        with self._lock:
            slot = self.slots[worker_id]
            if not slot.journal.unanswered:
                slot.link.note_progress()
            slot.is_stopping |= message.kind == ItemKind.STOP
            if slot.is_stopping or slot.journal.add(message):
                slot.link.post(message)
            if slot.link.channel.has_backlog or slot.link.exit_code is not None:
                self._wake_up.set()

    def put_result(self, item: object) -> None:
        if self._group.is_usable:
            self._results.append(item)
            self._wake_up.set()

    def set_done(self) -> None:
        if not self._group.is_usable:
            return
        for slot in self.slots:
            slot.is_stopping = True
            slot.link.status.cells[DONE] = 1

    def get(self, timeout: float | None) -> object:
        """Raises queue.Empty after `timeout`, and LoaderError for a worker that cannot be replaced."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        looked_at = time.monotonic()
        while True:
            if not self._group.is_usable:
                raise LoaderError("this iterator's workers are gone. Call iter() on the loader again.")
            with self._lock:
                if self._results or self._read_one() or self._replace_dead_worker():
                    if self._results:
                        return self._results.popleft()
                    continue
                if time.monotonic() - looked_at >= POLL_SECONDS:
                    looked_at = time.monotonic()
                    self._look_for_stalls()
                poller = self._group.poller([self._wake_up.descriptor])
            if (left := deadline - time.monotonic()) <= 0:
                raise queue.Empty
            if self._wake_up.descriptor in poller.wait(min(left, POLL_SECONDS)):
                self._wake_up.clear()

    def _read_one(self) -> bool:
        """Batches are opened one at a time, as they are asked for."""
        if slot := self._interrupted:  # as by a signal handler that raised, in the middle of a message
            self._interrupted = None
            slot.link.abandon()
        for _ in self.slots:
            self._turn = (self._turn + 1) % len(self.slots)
            if self._read(self.slots[self._turn]):
                return True
        return False

    def _read(self, slot: WorkerSlot) -> bool:
        self._interrupted = slot
        message = slot.link.receive()
        if isinstance(message, ReceivedBatch):
            self._accept(slot, message)
        elif isinstance(message, EpochBegan):
            slot.journal.begin(message.states)
        self._interrupted = None
        if isinstance(message, Notice):
            self._reports.warn_once(message.text)
        elif isinstance(message, ReplayResult):
            slot.needs_other_seeds |= message == ReplayResult.OTHER_BATCH
            self._reports.replay_result(message)
        return message is not None

    def _accept(self, slot: WorkerSlot, batch: ReceivedBatch[ItemReply]) -> None:
        try:
            result = batch.load()
        except (OSError, EOFError, RuntimeError):
            if not batch.needs_sender:
                raise
            slot.link.abandon()  # its worker has died, and the replacement makes it again
            return
        message = slot.journal.record(batch.reply)
        self._results.append((message.task_index, result) if message.kind == ItemKind.BATCH else result)
        slot.retry_cost = 0
        if not slot.journal.unanswered:
            slot.link.note_idle()

    def _work(self, slot: WorkerSlot) -> str:
        """Completes "the worker was ..."."""
        cells = slot.link.status.cells
        doing = [message for message in slot.journal.unanswered if message.number == cells[REQUEST]]
        if cells[PHASE] != Phase.LOADING or not doing or doing[0].kind != ItemKind.BATCH:
            return "starting" if cells[PHASE] < Phase.LOADING else "idle"
        if self._is_stream:
            return "reading its stream"
        return f"loading the indices {pickle.loads(doing[0].content)!r:.500}"

    def _is_awaited(self, slot: WorkerSlot) -> bool:
        return bool(slot.journal.unanswered) and not slot.is_stopping and not slot.is_lost

    def _describe(self, slot: WorkerSlot) -> str:
        return f"Worker {slot.worker_id} (pid {slot.link.pid}) was {self._work(slot)}.\n"

    def _look_for_stalls(self) -> None:
        for slot in filter(self._is_awaited, self.slots):
            self._stalls.check(slot.link, functools.partial(self._describe, slot))

    def _replace_dead_worker(self) -> bool:
        self._group.read_events()
        for slot in self.slots:
            if slot.link.exit_code is not None and self._is_awaited(slot):
                if not self._read(slot):  # what it sent whole still counts
                    self._replace(slot, slot.link.exit_code)
                return True
        return False

    def _charge_retry(self, slot: WorkerSlot, cause: ExitCause, work: str) -> None:
        try:
            slot.retry_cost = charge_retry(slot.retry_cost, cause, f"worker {slot.worker_id}", work)
        except LoaderError as error:
            slot.is_lost = True
            self._reports.giving_up(error)
            raise

    def _start_again(self, slot: WorkerSlot) -> None:
        self._group.remove(slot.link)
        rewind_files(self._positions)
        slot.link = self._group.start(slot.identity)
        self._send_setup(slot)

    def _wait_for_pid(self, slot: WorkerSlot) -> None:
        """torch needs one at once. A fork server that dies first has given none."""
        while slot.link.pid is None:
            if slot.link.exit_code is None:
                self._group.wait_for_events(POLL_SECONDS)
            else:
                cause = self._exits.classify(self._group.fork_server_exit_code or slot.link.exit_code)
                self._charge_retry(slot, cause, "starting")
                self._start_again(slot)

    def _replace(self, slot: WorkerSlot, exit_code: int) -> None:
        link, cause, work = slot.link, None, self._work(slot)
        if not link.planned_exit:
            memory = link.status.cells[MEMORY]
            cause = link.stall or self._exits.classify(exit_code, memory, link.status.read_stack())
            self._charge_retry(slot, cause, work)
        was_reading = link.status.cells[PHASE] == Phase.LOADING
        if self._is_stream and was_reading and not slot.journal.has_batch_to_compare():
            self._reports.nothing_to_compare()
        slot.restarts += 1
        self._start_again(slot)
        self._wait_for_pid(slot)
        self._on_restart(slot)
        if cause:
            replay_seconds = sum(segment.seconds for segment in slot.journal.recovery().segments)
            self._reports.restart(f"worker {slot.worker_id} (pid {link.pid})", cause, work, replay_seconds)
        elif link.planned_exit and link.planned_exit.reason:
            self._reports.recycling(link.planned_exit.reason)

    def _send_setup(self, slot: WorkerSlot) -> None:
        salt = slot.restarts if slot.needs_other_seeds else 0
        setup = WorkerSetup(slot.worker_id, slot.journal.recovery(), self._memory, salt)
        slot.link.post(setup, *slot.journal.unanswered)

    def exit_code(self, slot: WorkerSlot, timeout: float | None) -> int | None:
        """Of the slot's present process. The last one to be seen ending closes all."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self._group.is_usable:
            with self._lock:
                self._group.read_events()
                if all(each.is_stopping and each.link.exit_code is not None for each in self.slots):
                    self.close()
                if slot.link.exit_code is not None or (left := deadline - time.monotonic()) <= 0:
                    break
                for each in self.slots:  # or it could block while it sends what nobody wants
                    while each.link.status.cells[DONE] and each.link.receive():
                        pass
                self._group.flush()
                self._group.wait_for_events(min(left, 0.02))
        return slot.link.exit_code

    def signal(self, slot: WorkerSlot, number: int) -> None:
        if self._group.is_usable:
            with self._lock:
                slot.link.signal(number)
