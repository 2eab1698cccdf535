"""The supervisor as onecopy.DataLoader needs it: with tasks, and with a hunt for the sample that kills."""

import dataclasses
import functools
import itertools
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from onecopy._errors import LoaderError
from onecopy._loader.protocol import (
    BatchRequest,
    BeginEpoch,
    Epoch,
    ItemKind,
    ItemReply,
    LoaderJob,
    Outcome,
    OutcomeKind,
    QueueItem,
    Recovery,
    ResumePoint,
)
from onecopy._loader.spawn import refuse_while_importing_main, write_payload
from onecopy._loader.trainer import (
    EXIT_SECONDS,
    POLL_SECONDS,
    ExitCause,
    Journal,
    Supervisor,
    SupervisorOptions,
    WorkerGroup,
    WorkerSlot,
    identity_of,
)
from onecopy._loader.trainer.dataloader.failure_policy import MemoryPressure, plan_retry
from onecopy._loader.trainer.dataloader.pinning import Pinner
from onecopy._loader.trainer.dataloader.stats import Stats
from onecopy._loader.trainer.dataloader.stream_recovery import (
    resume_mismatch,
    resumed_segment,
    stream_recoveries,
)
from onecopy._loader.trainer.dataloader.task import Task
from onecopy._loader.transport import MEMORY, OFFSET, PHASE, Phase, dumps
from onecopy._loader.worker.dataloader import describe_samples, run_loader_worker

_ABANDONED_SECONDS = 2.0  # for a worker to finish a batch that nobody wants
TimedOut = LoaderError  # as the pickles of onecopy 0.1 name it


@dataclass(frozen=True)
class PoolOptions:
    context: Any  # of multiprocessing
    timeout: float
    stall_timeout: float | None
    max_worker_memory: int | None
    goes_on_after_mismatch: bool


def _request_of(task: Task) -> bytes:
    return BatchRequest(task.position, task.indices, task.probe, task.excluded).to_bytes()


def _outcome_of(
    kind: int, load: Callable[[], object], skipped: list[str], point: ResumePoint | None
) -> Outcome:
    return Outcome(OutcomeKind(kind), load(), skipped, point)


class WorkerPool(Supervisor):
    def __init__(self, job: LoaderJob, options: PoolOptions, stats: Stats, pinner: Pinner | None) -> None:
        refuse_while_importing_main()
        start_method = options.context.get_start_method()
        group = WorkerGroup(
            run_loader_worker, job if start_method == "fork" else write_payload(job), start_method
        )
        supervision = SupervisorOptions(
            num_workers=job.num_workers,
            start_method=start_method,
            stall_timeout=options.stall_timeout,
            max_worker_memory=options.max_worker_memory,
            goes_on_after_mismatch=options.goes_on_after_mismatch,
        )
        super().__init__(job, group, supervision, stats)
        self._job, self._options, self._stats, self._pinner = job, options, stats, pinner
        self._pressure = MemoryPressure(job)
        self._task_indices = itertools.count(1)
        self._tasks: dict[int, Task] = {}  # of this epoch, by their items' task_index
        self._reached: dict[int, BeginEpoch] = {}  # each worker's place, after the last batch that came
        self._answers = 0
        # An exception, as from a signal handler, does no harm while this is true.
        self.is_only_waiting = False

    @property
    def worker_ids(self) -> list[int]:
        return list(self.slots)

    def backlog(self, worker_id: int) -> int:
        return sum(item.task_index in self._tasks for item in self.slots[worker_id].journal.unanswered)

    def begin(self, epoch: Epoch, points: list[ResumePoint]) -> None:
        """Starts the workers, or a new epoch in those that are running. Their outstanding work is dropped."""
        self._tasks.clear()
        if not self.slots:
            self._start_workers(epoch, points)
        for slot in self.slots.values():
            if not (point := points[slot.worker_id]).steps:
                self._post(slot, ItemKind.EPOCH_START, 0, dumps(BeginEpoch(epoch, point)))

    def _start_workers(self, epoch: Epoch, points: list[ResumePoint]) -> None:
        self._setup_details = epoch
        for worker_id, point in enumerate(points):
            is_resumed = point.steps > 0 and not point.is_finished
            self._reached[worker_id] = BeginEpoch(epoch, point if is_resumed else ResumePoint())
            identity = identity_of(self._options.context.Process(daemon=True))
            journal = Journal(resumed_segment(epoch, point) if is_resumed else None)
            slot = self._add_worker(worker_id, identity, journal)
            self._send_setup(slot, self._recoveries_of(slot))

    def submit(self, task: Task) -> None:
        self._tasks[task_index := next(self._task_indices)] = task
        self._post(self.slots[task.worker_id], ItemKind.BATCH, task_index, _request_of(task))

    def wait(self, is_done: Callable[[], object], *, can_time_out: bool = True) -> None:
        self._require_workers()
        self.is_only_waiting = False
        if self._pinner:
            self._poll(0)  # so that batches which are ready are pinned while the model runs
        started = checked = time.monotonic()
        while not is_done():
            if self._replace_dead_worker():
                continue
            if self._poll(POLL_SECONDS):
                started = time.monotonic()
            if time.monotonic() - checked >= POLL_SECONDS and not is_done():
                checked = time.monotonic()
                self._look_for_stalls()
                if can_time_out and 0 < self._options.timeout < checked - started:
                    raise self._timed_out()

    def wait_for_replays(self) -> None:
        """Returns once every resumed stream is at its place. Raises ResumeMismatch if one cannot be."""
        try:
            self.wait(lambda: not any(slot.recoveries for slot in self.slots.values()), can_time_out=False)
        except LoaderError:
            for slot in self.slots.values():
                if slot.is_lost and slot.mismatch:
                    raise resume_mismatch(slot.mismatch) from None
            raise

    def record_workers(self) -> None:
        if self.slots:
            self._stats.workers = len(self.slots)
            self._stats.worker_memory = [slot.link.status.cells[MEMORY] for slot in self.slots.values()]

    def close(self) -> None:
        if not self._group.is_usable:
            return
        self.record_workers()
        is_abandoned = any(slot.journal.unanswered for slot in self.slots.values())
        self.slots, self._tasks = {}, {}
        if self._pinner:
            self._pinner.close()
        self._group.close(_ABANDONED_SECONDS if is_abandoned else EXIT_SECONDS)

    def _poll(self, seconds: float) -> bool:
        """Returns True if an answer came."""
        poller = self._group.poller()
        self.is_only_waiting = True
        ready = poller.wait(seconds)
        self.is_only_waiting = False
        before = self._answers
        for slot in self.slots.values():
            if slot.link.channel.descriptor in ready:
                ready.remove(slot.link.channel.descriptor)
                while self._read(slot):
                    pass
        if ready:
            self._group.read_events()
        return self._answers > before

    def _timed_out(self) -> LoaderError:
        busy = filter(self._is_awaited, self.slots.values())
        report = "\n".join(self._describe(slot) + slot.link.stack() for slot in busy)
        self.is_only_waiting = True  # unlike the other errors, this one leaves the pool running
        return LoaderError(f"DataLoader timed out after {self._options.timeout} seconds.\n{report}")

    def _deliver(
        self, slot: WorkerSlot, item: QueueItem, reply: ItemReply, load: Callable[[], object]
    ) -> None:
        if item.kind == ItemKind.EPOCH_START:
            self._reached[slot.worker_id] = pickle.loads(item.content)
            return
        self._answers += 1
        kind, skipped, changes = cast("tuple[int, list[str], dict[str, Any] | None]", reply.details)
        point = None
        if changes is not None:
            epoch, before = self._reached[slot.worker_id]
            point = before._replace(**changes)
            self._reached[slot.worker_id] = BeginEpoch(epoch, point)
        if task := self._tasks.pop(item.task_index, None):
            result = functools.partial(_outcome_of, kind, load, skipped, point)
            task.result = self._pinner.start(result) if self._pinner else result

    def _describe_samples(self, slot: WorkerSlot, item: QueueItem) -> str:
        indices = pickle.loads(BatchRequest.from_bytes(item.content).indices)
        return describe_samples(indices, self._job.is_batched, slot.link.status.cells[OFFSET])

    def _recoveries_of(self, slot: WorkerSlot) -> list[Recovery]:
        recovery, (epoch, point) = slot.journal.recovery(), self._reached[slot.worker_id]
        if self._is_stream and point.steps:
            goes_on = self._goes_on_after_mismatch
            return stream_recoveries(epoch, point, recovery, goes_on_after_mismatch=goes_on)
        if any(task.probe for task in self._tasks_of(slot)):  # a suspect is the first that a worker loads
            begun = [dataclasses.replace(last, requests=[], checksum=0) for last in recovery.segments[-1:]]
            return [recovery._replace(segments=begun)]
        return [recovery]

    def _tasks_of(self, slot: WorkerSlot) -> list[Task]:
        return [task for item in slot.journal.unanswered if (task := self._tasks.get(item.task_index))]

    def _rewrite_requests(self, slot: WorkerSlot) -> None:
        """Drops the requests that nobody waits for, and gives the others their tasks' present plans."""
        items = list(slot.journal.unanswered)
        slot.journal.unanswered.clear()
        for item in items:
            if task := self._tasks.get(item.task_index):
                slot.journal.unanswered.append(item._replace(content=_request_of(task)))
            elif item.kind == ItemKind.EPOCH_START:
                slot.journal.unanswered.append(item)

    def _after_death(self, slot: WorkerSlot, cause: ExitCause, work: str) -> str:
        item = None if self._is_stream else self._item_in_work(slot)
        task = self._tasks.get(item.task_index) if item else None
        phase, offset = slot.link.status.cells[PHASE], slot.link.status.cells[OFFSET]
        # A batch that runs out of memory twice may be the fault of one sample, which is tried alone next.
        is_suspect = task is not None and (task.deaths == 1 or phase == Phase.PROBING)
        if item and task:
            if reason := plan_retry(self._job, task, cause, phase, offset):
                error = LoaderError(f"{reason}\n{cause.stack}".strip())
                self._tasks.pop(item.task_index).result = lambda: Outcome(OutcomeKind.ERROR, error)
        elif not cause.is_out_of_memory:
            self._charge_retry(slot, cause, work)
        if not self._is_stream:
            self._rewrite_requests(slot)
        is_pressure = cause.is_out_of_memory and not is_suspect
        if is_pressure and self._pressure.should_shrink(cause, len(self.slots), self._stats.batches):
            return f"Memory keeps running out, so {self._retire(slot)} workers go on"
        return self._redo(slot)

    def _retire(self, slot: WorkerSlot) -> int:
        del self.slots[slot.worker_id]
        self._group.remove(slot.link)
        for item, worker_id in zip(slot.journal.unanswered, itertools.cycle(self.slots), strict=False):
            if task := self._tasks.pop(item.task_index, None):
                task.worker_id = worker_id
                self.submit(task)
        return len(self.slots)
