"""The one supervisor of both loaders: gives items to the workers, and replaces those that die.

A worker is replaced only on the trainer's thread, while that waits for a batch. So one that is shut down,
or that dies of the same signal as its trainer, stays dead. Every replacement replays what its predecessor
did, and goes on only if that loses no sample.
"""

import abc
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from typing import NoReturn

from onecopy._errors import LoaderError
from onecopy._loader.protocol import (
    GoOn,
    ItemKind,
    ItemReply,
    Notice,
    PlannedExit,
    QueueItem,
    Recovery,
    ReplayResult,
    WorkerJob,
    WorkerReady,
    WorkerSetup,
)
from onecopy._loader.trainer.exit_causes import ExitCause, ExitClassifier, charge_retry
from onecopy._loader.trainer.group import WorkerGroup
from onecopy._loader.trainer.journal import Journal
from onecopy._loader.trainer.reports import Reports, replay_error
from onecopy._loader.trainer.shared_values import has_shared_values
from onecopy._loader.trainer.stalls import StallWatch
from onecopy._loader.trainer.worker_link import WorkerLink
from onecopy._loader.transport import MEMORY, PHASE, REQUEST, Phase, ReceivedBatch
from onecopy._loader.worker import file_positions, memory_policy, rewind_files


@dataclass(frozen=True)
class SupervisorOptions:
    num_workers: int
    start_method: str
    stall_timeout: float | None
    max_worker_memory: int | None
    goes_on_after_mismatch: bool  # of a stream's replay


@dataclass
class WorkerSlot:
    """This is one worker id, through all the processes that serve it."""

    worker_id: int
    identity: BaseProcess
    link: WorkerLink
    journal: Journal
    restarts: int = 0
    retry_cost: int = 0  # since it last made progress
    needs_other_seeds: bool = False
    is_stopping: bool = False  # the loader has told it to end
    is_lost: bool = False  # replacing it did not help
    # The present process tries the first of these. It is empty once a replay has passed.
    recoveries: list[Recovery] = field(default_factory=list)
    mismatch: ReplayResult | None = None  # of the present process, which is being killed for it
    # A stream's worker died with no batch to compare. So its replacement is replaced too, after one batch.
    must_repeat_first_batch: bool = False
    died_reading: bool = False
    standing_by: WorkerLink | None = None  # a worker that is recycled only if its replacement passes


class Supervisor(abc.ABC):
    """A subclass says what the items mean. It is not thread-safe."""

    def __init__(
        self, job: WorkerJob, group: WorkerGroup, options: SupervisorOptions, reports: Reports
    ) -> None:
        forks = options.start_method == "fork"
        self._group, self._reports, self._is_stream = group, reports, job.is_stream
        self._goes_on_after_mismatch = options.goes_on_after_mismatch
        self._memory = memory_policy(options.max_worker_memory, options.num_workers)
        self._stalls = StallWatch(options.stall_timeout, forks=forks)
        self._exits = ExitClassifier()
        self._numbers = itertools.count(1)
        # A forked worker moves the trainer's position in a file. Several would disturb each other anyway.
        is_sole_reader = forks and job.is_stream and options.num_workers == 1
        self._positions = file_positions(job.parts()) if is_sole_reader else []
        self._has_shared_values = job.is_stream and has_shared_values(job.parts())
        self._interrupted: WorkerSlot | None = None
        self._setup_details: object = None
        self.slots: dict[int, WorkerSlot] = {}

    @abc.abstractmethod
    def _deliver(
        self, slot: WorkerSlot, item: QueueItem, reply: ItemReply, load: Callable[[], object]
    ) -> None:
        """Hands a worker's answer to the loader. `load` gives its value, once."""

    @abc.abstractmethod
    def _describe_samples(self, slot: WorkerSlot, item: QueueItem) -> str:
        """Names the samples of a map-style dataset that the worker is loading."""

    def _opens_at_once(self, batch: ReceivedBatch[ItemReply]) -> bool:
        return batch.needs_sender

    def _recoveries_of(self, slot: WorkerSlot) -> list[Recovery]:
        """Returns the ways for a new worker to catch up, in the order in which to try them."""
        return [slot.journal.recovery()]

    def _require_workers(self) -> None:
        if not self._group.is_usable:
            raise LoaderError("this iterator's workers are gone. Call iter() on the loader again.")

    # Items and their answers

    def _add_worker(self, worker_id: int, identity: BaseProcess, journal: Journal) -> WorkerSlot:
        slot = self.slots[worker_id] = WorkerSlot(worker_id, identity, self._group.start(identity), journal)
        return slot

    def _send_setup(self, slot: WorkerSlot, recoveries: list[Recovery]) -> None:
        slot.recoveries = recoveries if recoveries[0].segments else []
        salt = slot.restarts if slot.needs_other_seeds else 0
        setup = WorkerSetup(slot.worker_id, recoveries[0], self._memory, salt, self._setup_details)
        slot.link.post(setup, *slot.journal.unanswered)

    def _post(self, slot: WorkerSlot, kind: ItemKind, task_index: int, content: bytes) -> None:
        item = QueueItem(next(self._numbers), int(kind), task_index, content)
        if not slot.journal.unanswered:
            slot.link.note_progress()
        slot.is_stopping |= kind == ItemKind.STOP
        if slot.is_stopping or slot.journal.add(item):
            slot.link.post(item)

    def _read(self, slot: WorkerSlot) -> bool:
        """Takes one message of a worker's. Returns False if no whole one is there."""
        if self._interrupted:  # as by a signal handler that raised, in the middle of a message
            self._interrupted.link.abandon()
        self._interrupted = slot
        message = slot.link.receive()
        if isinstance(message, ReceivedBatch):
            self._accept(slot, message)
        elif isinstance(message, WorkerReady):
            slot.journal.begin(message.states)
        self._interrupted = None
        if isinstance(message, Notice):
            self._reports.warn_once(message.text)
        elif isinstance(message, ReplayResult):
            self._judge_replay(slot, message)
        return message is not None

    def _accept(self, slot: WorkerSlot, batch: ReceivedBatch[ItemReply]) -> None:
        load, reply = batch.load, batch.reply
        if slot.must_repeat_first_batch and slot.died_reading and reply.is_last:
            self._reject(slot, ReplayResult.UNCHECKED)  # the dead worker may have drained the source
            return
        if self._opens_at_once(batch):
            try:
                load = [load()].pop  # which keeps no reference to the batch once it is taken
            except (OSError, EOFError, RuntimeError):
                if not batch.needs_sender:
                    raise
                slot.link.abandon()  # its worker has died, and the replacement makes it again
                return
        item = slot.journal.record(reply)
        self._deliver(slot, item, reply, load)
        slot.retry_cost = 0
        if slot.must_repeat_first_batch and item.kind == ItemKind.BATCH:
            slot.must_repeat_first_batch = False
            if not reply.is_repeatable:
                slot.link.abandon()
                slot.link.planned_exit = PlannedExit("")
        if not slot.journal.unanswered:
            slot.link.note_idle()

    # The check of a replay

    def _reject(self, slot: WorkerSlot, result: ReplayResult) -> None:
        slot.mismatch = result
        slot.link.abandon()

    def _judge_replay(self, slot: WorkerSlot, result: ReplayResult) -> None:
        is_unsound = result in (ReplayResult.OTHER_STREAM, ReplayResult.UNCHECKED)
        if slot.standing_by and result != ReplayResult.SAME:
            self._reject(slot, result)
            return
        if result == ReplayResult.OTHER_STREAM and self._has_shared_values and slot.journal.is_between_epochs:
            # Past epochs were read under the present epoch's number. So the present one is checked instead.
            slot.must_repeat_first_batch = slot.died_reading = True
            slot.recoveries = []
            return
        if is_unsound and (len(slot.recoveries) > 1 or not self._goes_on_after_mismatch):
            self._reject(slot, result)
            return
        slot.recoveries = []
        slot.needs_other_seeds |= result == ReplayResult.OTHER_BATCH
        if is_unsound or result == ReplayResult.OTHER_BATCH:
            self._reports.going_on_despite(result)
        if predecessor := slot.standing_by:
            slot.standing_by = None
            self._group.remove(predecessor)
            assert predecessor.planned_exit
            self._reports.recycling(predecessor.planned_exit.reason)

    def _after_mismatch(self, slot: WorkerSlot, result: ReplayResult) -> None:
        if predecessor := slot.standing_by:
            assert predecessor.planned_exit
            self._reports.not_recycled(predecessor.planned_exit.reason)
            self._group.remove(slot.link)
            slot.link, slot.standing_by, slot.recoveries, slot.mismatch = predecessor, None, [], None
            predecessor.planned_exit = None
            predecessor.note_progress()
            predecessor.post(GoOn(), *slot.journal.unanswered)
        elif len(slot.recoveries) > 1:
            slot.mismatch = None
            self._restart(slot, slot.recoveries[1:])
        else:
            self._give_up(slot, replay_error(slot.worker_id, result))

    # Deaths and stalls

    def _is_awaited(self, slot: WorkerSlot) -> bool:
        return bool(slot.journal.unanswered) and not slot.is_stopping and not slot.is_lost

    def _needs_replacing(self, slot: WorkerSlot) -> bool:
        link = slot.link
        stands_by = link.planned_exit is not None and link.planned_exit.stands_by
        return (link.exit_code is not None or stands_by) and self._is_awaited(slot)

    def _item_in_work(self, slot: WorkerSlot) -> QueueItem | None:
        """Returns the request whose batch the worker is making, or was making when it died."""
        cells = slot.link.status.cells
        if cells[PHASE] not in (Phase.LOADING, Phase.PROBING):
            return None
        items = (item for item in slot.journal.unanswered if item.number == cells[REQUEST])
        return next((item for item in items if item.kind == ItemKind.BATCH), None)

    def _work(self, slot: WorkerSlot) -> str:
        """Completes "the worker was ..."."""
        if item := self._item_in_work(slot):
            return (
                "reading its stream" if self._is_stream else f"loading {self._describe_samples(slot, item)}"
            )
        is_starting = slot.recoveries or slot.link.status.cells[PHASE] < Phase.PROBING
        return "starting" if is_starting else "idle"

    def _describe(self, slot: WorkerSlot) -> str:
        return f"Worker {slot.worker_id} (pid {slot.link.pid}) was {self._work(slot)}.\n"

    def _look_for_stalls(self) -> None:
        for slot in filter(self._is_awaited, self.slots.values()):
            self._stalls.check(slot.link, functools.partial(self._describe, slot))

    def _replace_dead_worker(self) -> bool:
        """Takes one step with a worker that is awaited and has ended. Returns False if there is none."""
        for slot in self.slots.values():
            if self._needs_replacing(slot):
                if not self._read(slot):  # what it sent whole still counts
                    self._replace(slot)
                return True
        return False

    def _give_up(self, slot: WorkerSlot, error: LoaderError) -> NoReturn:
        slot.is_lost = True
        raise error

    def _charge_retry(self, slot: WorkerSlot, cause: ExitCause, work: str) -> None:
        try:
            slot.retry_cost = charge_retry(slot.retry_cost, cause, f"worker {slot.worker_id}", work)
        except LoaderError as error:
            self._give_up(slot, error)

    def _restart(self, slot: WorkerSlot, recoveries: list[Recovery] | None = None) -> None:
        if slot.link is not slot.standing_by:
            self._group.remove(slot.link)
        rewind_files(self._positions)
        slot.restarts += 1
        slot.link = self._group.start(slot.identity)
        self._send_setup(slot, recoveries or self._recoveries_of(slot))

    def _after_death(self, slot: WorkerSlot, cause: ExitCause, work: str) -> str:
        """Restarts the worker or raises. Returns a sentence on what was done."""
        self._charge_retry(slot, cause, work)
        return self._redo(slot)

    def _redo(self, slot: WorkerSlot) -> str:
        self._restart(slot)
        return "It was replaced, and its batches are redone"

    def _plan_check_of_first_batch(self, slot: WorkerSlot) -> None:
        """Two new workers that give the same first batch show that the dead one had that batch too."""
        has_opened_stream = self._is_stream and slot.link.status.cells[PHASE] != Phase.LAUNCHING
        if not has_opened_stream or slot.journal.recovery().has_batches:
            return
        if self._goes_on_after_mismatch:
            self._reports.nothing_to_compare()
        else:
            slot.must_repeat_first_batch = True
            slot.died_reading |= self._item_in_work(slot) is not None

    def _replace_after_fork_server(self, slot: WorkerSlot, exit_code: int) -> None:
        cause = self._exits.classify(exit_code)
        is_news = self._group.take_news_of_fork_server()
        if is_news:
            self._reports.count_death()
        self._charge_retry(slot, cause, "starting")
        self._restart(slot)
        if is_news:
            what = f"the fork server, which starts the workers, {cause.description}"
            self._reports.death(what, cause, "All were replaced")

    def _replace(self, slot: WorkerSlot) -> None:
        link = slot.link
        if slot.mismatch:
            self._after_mismatch(slot, slot.mismatch)
        elif link.planned_exit and link.planned_exit.stands_by:
            slot.standing_by = link
            self._restart(slot)
        elif link.planned_exit:
            self._restart(slot)
            if link.planned_exit.reason:
                self._reports.recycling(link.planned_exit.reason)
        else:
            self._plan_check_of_first_batch(slot)
            if link.fork_server_exit_code is None:
                self._replace_after_death(slot)
            else:
                self._replace_after_fork_server(slot, link.fork_server_exit_code)

    def _replace_after_death(self, slot: WorkerSlot) -> None:
        link, work = slot.link, self._work(slot)
        assert link.exit_code is not None
        status = link.status
        cause = link.stall or self._exits.classify(link.exit_code, status.cells[MEMORY], status.read_stack())
        outcome = self._after_death(slot, cause, work)
        self._reports.count_death()
        seconds = sum(segment.seconds for way in slot.recoveries[:1] for segment in way.segments)
        what = f"worker {slot.worker_id} (pid {link.pid}) {cause.description} while {work}"
        self._reports.death(what, cause, outcome, seconds)
