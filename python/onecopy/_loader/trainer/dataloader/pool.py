"""The supervisor behind onecopy.DataLoader: hands out tasks, and replaces workers that die."""

import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from typing import Any

from onecopy._errors import LoaderError, warn
from onecopy._loader.protocol import (
    BatchReply,
    BatchRequest,
    BeginEpoch,
    Epoch,
    EpochBegan,
    LoaderJob,
    LoaderRequest,
    Notice,
    Outcome,
    OutcomeKind,
    ResumePoint,
)
from onecopy._loader.rng import GeneratorStates
from onecopy._loader.spawn import refuse_while_importing_main, write_payload
from onecopy._loader.trainer import (
    EXIT_SECONDS,
    POLL_SECONDS,
    ExitCause,
    ExitClassifier,
    StallWatch,
    WorkerGroup,
    WorkerLink,
    charge_retry,
    identity_of,
    recycling_notice,
)
from onecopy._loader.trainer.dataloader.failure_policy import MemoryPressure, describe_work, plan_retry
from onecopy._loader.trainer.dataloader.pinning import Pinner
from onecopy._loader.trainer.dataloader.stats import Stats
from onecopy._loader.trainer.dataloader.task import Task
from onecopy._loader.transport import MEMORY, OFFSET, PHASE, REQUEST, Phase, ReceivedBatch
from onecopy._loader.worker import file_positions, memory_policy, rewind_files
from onecopy._loader.worker.dataloader import run_loader_worker
from onecopy._run import notices

_ABANDONED_SECONDS = 2.0  # for a worker to finish a batch that nobody wants


class TimedOut(LoaderError):
    """Unlike the pool's other errors, this leaves it running."""


@dataclass(frozen=True)
class PoolOptions:
    context: Any  # of multiprocessing
    timeout: float
    stall_timeout: float | None
    max_worker_memory: int | None


@dataclass
class _WorkerSlot:
    """One worker id, through all the processes that serve it."""

    worker_id: int
    identity: BaseProcess
    link: WorkerLink[LoaderRequest, BatchReply]
    outstanding: dict[int, Task] = field(default_factory=dict)  # by request id, in order
    point: ResumePoint = field(default_factory=ResumePoint)
    retry_cost: int = 0  # since it last made progress
    states: GeneratorStates = field(default_factory=dict)  # after its last batch
    states_at_snapshot: GeneratorStates | None = None  # where a stream's replay begins
    unconfirmed_epochs: int = 0


def _outcome_of(reply: BatchReply, load: Callable[[], object]) -> Outcome:
    return Outcome(reply.kind, load(), reply.skipped, reply.point)


class WorkerPool:
    def __init__(self, job: LoaderJob, options: PoolOptions, stats: Stats, pinner: Pinner | None) -> None:
        refuse_while_importing_main()
        self._job, self._options, self._stats, self._pinner = job, options, stats, pinner
        self._request_ids = itertools.count(1)
        self._exits = ExitClassifier()
        self._pressure = MemoryPressure(job)
        start_method = options.context.get_start_method()
        forks = start_method == "fork"
        self._stalls = StallWatch(options.stall_timeout, forks=forks)
        self._memory = memory_policy(options.max_worker_memory, job.num_workers)
        self._positions = file_positions(job.parts()) if forks and job.is_sole_stream else []
        self._slots: dict[int, _WorkerSlot] = {}
        job_or_payload = job if forks else write_payload(job)
        self._group: WorkerGroup[LoaderRequest, BatchReply] = WorkerGroup(
            run_loader_worker, job_or_payload, start_method
        )
        # An exception, as from a signal handler, does no harm while this is true.
        self.is_only_waiting = False

    @property
    def worker_ids(self) -> list[int]:
        return list(self._slots)

    def backlog(self, worker_id: int) -> int:
        return len(self._slots[worker_id].outstanding)

    def begin(self, epoch: Epoch, points: list[ResumePoint]) -> None:
        """Start the workers, or a new epoch in those that are running. Their outstanding work is dropped."""
        self._epoch = epoch
        if not self._slots:
            for number in range(self._job.num_workers):
                identity = identity_of(self._options.context.Process(daemon=True))
                self._slots[number] = _WorkerSlot(number, identity, self._group.start(identity))
        for slot in self._slots.values():
            slot.outstanding.clear()
            slot.point, slot.states_at_snapshot = points[slot.worker_id], None
            self._send_epoch(slot)

    def submit(self, task: Task) -> None:
        slot, request_id = self._slots[task.worker_id], next(self._request_ids)
        if slot.point.is_finished:
            return
        if not slot.outstanding:
            slot.link.note_progress()
        slot.outstanding[request_id] = task
        self._request(slot, request_id, task)

    def wait(self, is_done: Callable[[], object]) -> None:
        if not self._group.is_usable:
            raise LoaderError("this iterator's workers are gone. Call iter() on the loader again.")
        self.is_only_waiting = False
        if self._pinner:
            self._poll(0)  # so that batches which are ready are pinned while the model runs
        started = checked = time.monotonic()
        while not is_done():
            if self._poll(POLL_SECONDS):
                started = time.monotonic()
            if time.monotonic() - checked >= POLL_SECONDS and not is_done():
                checked = time.monotonic()
                self._look_for_stalls(checked - started)

    def record_workers(self) -> None:
        if self._slots:
            self._stats.workers = len(self._slots)
            self._stats.worker_memory = [slot.link.status.cells[MEMORY] for slot in self._slots.values()]

    def close(self) -> None:
        if not self._group.is_usable:
            return
        self.record_workers()
        is_abandoned = any(slot.outstanding for slot in self._slots.values())
        self._slots = {}
        if self._pinner:
            self._pinner.close()
        self._group.close(_ABANDONED_SECONDS if is_abandoned else EXIT_SECONDS)

    def _request(self, slot: _WorkerSlot, request_id: int, task: Task) -> None:
        slot.link.post(BatchRequest(request_id, task.position, task.indices, task.probe, task.excluded))

    def _send_epoch(self, slot: _WorkerSlot) -> None:
        if not slot.point.is_finished:
            states = slot.states
            if self._job.is_stream and slot.states_at_snapshot:
                states = slot.states_at_snapshot
            slot.link.post(BeginEpoch(slot.worker_id, self._epoch, slot.point, self._memory, states))
            slot.unconfirmed_epochs += 1
        for request_id, task in slot.outstanding.items():
            self._request(slot, request_id, task)

    def _poll(self, seconds: float) -> bool:
        """True if a batch came."""
        poller = self._group.poller()
        self.is_only_waiting = True
        ready = poller.wait(seconds)
        self.is_only_waiting = False
        slots = list(self._slots.values())
        by_descriptor = {slot.link.channel.descriptor: slot for slot in slots}
        came = [self._read(slot) for descriptor, slot in by_descriptor.items() if descriptor in ready]
        if ready - by_descriptor.keys():
            self._group.read_events()
            if self._group.fork_server_exit_code is not None:
                self._replace_fork_server(self._group.fork_server_exit_code)
            for slot in slots:
                if slot.link.exit_code is not None:
                    self._replace(slot, slot.link.exit_code)
        return any(came)

    def _read(self, slot: _WorkerSlot) -> bool:
        came = False
        while message := slot.link.receive():
            if isinstance(message, Notice):
                self._stats.warn_once(message.text)
            elif isinstance(message, EpochBegan):
                slot.states = {**slot.states, **message.states}
                slot.unconfirmed_epochs -= 1
                if not slot.unconfirmed_epochs and slot.states_at_snapshot is None:
                    slot.states_at_snapshot = slot.states
            elif isinstance(message, ReceivedBatch) and self._accept(slot, message):
                came = True
            else:
                # What follows would leave a gap. The replacement redoes it all.
                slot.link.abandon()
                break
        if came and not slot.outstanding:
            slot.link.note_idle()
        return came

    def _accept(self, slot: _WorkerSlot, batch: ReceivedBatch[BatchReply]) -> bool:
        """False if it cannot be opened, because its worker has died."""
        reply = batch.reply
        load = batch.load
        if batch.needs_sender:
            try:
                load = [load()].pop  # which keeps no reference to the batch once it is taken
            except (OSError, EOFError, RuntimeError):
                return False
        slot.retry_cost, slot.states = 0, {**slot.states, **reply.states}
        if task := slot.outstanding.pop(reply.request_id, None):
            slot.point = reply.point or slot.point
            if slot.point.steps and slot.point.snapshot_steps == slot.point.steps:
                slot.states_at_snapshot = slot.states
            result = functools.partial(_outcome_of, reply, load)
            task.result = self._pinner.start(result) if self._pinner else result
            if reply.kind == OutcomeKind.END:
                slot.outstanding.clear()
        return True

    def _describe(self, slot: _WorkerSlot) -> str:
        cells = slot.link.status.cells
        work = describe_work(self._job, slot.outstanding.get(cells[REQUEST]), cells[PHASE], cells[OFFSET])
        return f"Worker {slot.worker_id} (pid {slot.link.pid}) was {work}.\n"

    def _look_for_stalls(self, waited: float) -> None:
        busy = [slot for slot in self._slots.values() if slot.outstanding]
        for slot in busy:
            self._stalls.check(slot.link, functools.partial(self._describe, slot))
        if self._options.timeout and waited > self._options.timeout:
            report = "\n".join(self._describe(slot) + slot.link.stack() for slot in busy)
            raise TimedOut(f"DataLoader timed out after {self._options.timeout} seconds.\n{report}")

    def _restart(self, slot: _WorkerSlot) -> None:
        self._group.remove(slot.link)
        rewind_files(self._positions)
        slot.link, slot.unconfirmed_epochs = self._group.start(slot.identity), 0
        self._send_epoch(slot)

    def _count_restart(self) -> None:
        self._stats.restarts += 1
        notices.restarted()

    def _charge_retry(self, slot: _WorkerSlot, cause: ExitCause, work: str) -> None:
        work = f"{work}, at its batch {slot.point.steps}"
        slot.retry_cost = charge_retry(slot.retry_cost, cause, f"worker {slot.worker_id}", work)

    def _replace_fork_server(self, exit_code: int) -> None:
        self._group.fork_server_exit_code = None
        cause = self._exits.classify(exit_code)
        self._count_restart()
        for slot in self._slots.values():
            self._read(slot)
            self._charge_retry(slot, cause, "starting")
            self._restart(slot)
        warn(
            f"the fork server, which starts the workers, {cause.description}. All were replaced (restart "
            f"{self._stats.restarts})."
        )

    def _replace(self, slot: _WorkerSlot, exit_code: int) -> None:
        self._read(slot)  # what it sent whole still counts
        link = slot.link
        if link.planned_exit:
            self._stats.recycles += 1
            notices.restarted(to_free_memory=True)
            self._stats.warn_once(recycling_notice(link.planned_exit.reason))
            self._restart(slot)
            return
        cells = link.status.cells
        request_id, phase, offset, memory = cells[REQUEST], cells[PHASE], cells[OFFSET], cells[MEMORY]
        cause = link.stall or self._exits.classify(exit_code, memory, link.status.read_stack())
        task = slot.outstanding.get(request_id) if phase in (Phase.LOADING, Phase.PROBING) else None
        work = describe_work(self._job, task, phase, offset)
        self._count_restart()
        # A batch that runs out of memory twice may be the fault of one sample, which is tried alone next.
        is_suspect = (
            task is not None and not self._job.is_stream and (task.deaths == 1 or phase == Phase.PROBING)
        )
        if task is None or self._job.is_stream:
            if slot.outstanding and not cause.is_out_of_memory:
                self._charge_retry(slot, cause, work)
        elif reason := plan_retry(self._job, task, cause, phase, offset):
            error = LoaderError(f"{reason}\n{cause.stack}".strip())
            slot.outstanding.pop(request_id).result = lambda: Outcome(OutcomeKind.ERROR, error)
        if (
            cause.is_out_of_memory
            and not is_suspect
            and self._pressure.should_shrink(cause, len(self._slots), self._stats.batches)
        ):
            outcome = f"Memory keeps running out, so {self._retire(slot)} workers go on"
        else:
            outcome = "It was replaced, and its batches are redone"
            self._restart(slot)
        warn(
            f"worker {slot.worker_id} (pid {link.pid}) {cause.description} while {work}. {outcome} "
            f"(restart {self._stats.restarts}).\n{cause.stack}".strip()
        )

    def _retire(self, slot: _WorkerSlot) -> int:
        del self._slots[slot.worker_id]
        self._group.remove(slot.link)
        for task, worker_id in zip(slot.outstanding.values(), itertools.cycle(self._slots), strict=False):
            task.worker_id = worker_id
            self.submit(task)
        return len(self._slots)
