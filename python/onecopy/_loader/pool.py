"""The supervisor behind onecopy.DataLoader: hands out tasks, and replaces workers that die."""

import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from onecopy._errors import LoaderError, warn
from onecopy._loader import casualties, memory_guard, open_files, shipping
from onecopy._loader.generators import States
from onecopy._loader.group import POLL_SECONDS, WorkerGroup, identity_of
from onecopy._loader.link import WorkerLink
from onecopy._loader.main_module import refuse_while_importing_main
from onecopy._loader.messages import (
    Began,
    Begin,
    Epoch,
    Job,
    Kind,
    Notice,
    Order,
    Outcome,
    Point,
    Reply,
    Task,
)
from onecopy._loader.parcels import Delivery
from onecopy._loader.pinning import Pinner
from onecopy._loader.stalls import EXIT_SECONDS, StallWatch
from onecopy._loader.stats import Stats
from onecopy._loader.status import MEMORY, PHASE, PLACE, TICKET, Phase
from onecopy._loader.worker import run_worker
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
class _Lane:
    """One worker id, through all the processes that serve it."""

    worker_id: int
    identity: Any
    link: WorkerLink
    owed: dict[int, Task] = field(default_factory=dict)  # by ticket, in order
    point: Point = field(default_factory=Point)
    strikes: int = 0  # since it last made progress
    states: States = field(default_factory=dict)  # after its last batch
    states_at_snapshot: States | None = None  # where a stream's replay begins
    unanswered_begins: int = 0


def _outcome_of(reply: Reply, load: Callable[[], Any]) -> Outcome:
    return Outcome(reply.kind, load(), reply.skipped, reply.point)


class WorkerPool:
    def __init__(self, job: Job, options: PoolOptions, stats: Stats, pinner: Pinner | None) -> None:
        refuse_while_importing_main()
        self._job, self._options, self._stats, self._pinner = job, options, stats, pinner
        self._tickets = itertools.count(1)
        self._coroner = casualties.Coroner()
        self._pressure = casualties.MemoryPressure(job)
        start_method = options.context.get_start_method()
        forks = start_method == "fork"
        self._stalls = StallWatch(options.stall_timeout, forks=forks)
        self._memory = memory_guard.policy_for(options.max_worker_memory, job.num_workers)
        self._positions = open_files.positions(job.parts()) if forks and job.is_sole_stream else []
        self._lanes: dict[int, _Lane] = {}
        cargo = job if forks else shipping.ship(job)
        self._group = WorkerGroup(run_worker, cargo, start_method)
        # An exception, as from a signal handler, does no harm while this is true.
        self.is_only_waiting = False

    @property
    def worker_ids(self) -> list[int]:
        return list(self._lanes)

    def backlog(self, worker_id: int) -> int:
        return len(self._lanes[worker_id].owed)

    def begin(self, epoch: Epoch, points: list[Point]) -> None:
        """Start the workers, or a new epoch in those that are running. What they still owe is dropped."""
        self._epoch = epoch
        if not self._lanes:
            for number in range(self._job.num_workers):
                identity = identity_of(self._options.context.Process(daemon=True))
                self._lanes[number] = _Lane(number, identity, self._group.start(identity))
        for lane in self._lanes.values():
            lane.owed.clear()
            lane.point, lane.states_at_snapshot = points[lane.worker_id], None
            self._brief(lane)

    def submit(self, task: Task) -> None:
        lane, ticket = self._lanes[task.worker_id], next(self._tickets)
        if lane.point.is_finished:
            return
        if not lane.owed:
            lane.link.note_progress()
        lane.owed[ticket] = task
        self._order(lane, ticket, task)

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
        if self._lanes:
            self._stats.workers = len(self._lanes)
            self._stats.worker_memory = [lane.link.status.cells[MEMORY] for lane in self._lanes.values()]

    def close(self) -> None:
        if not self._group.is_usable:
            return
        self.record_workers()
        is_abandoned = any(lane.owed for lane in self._lanes.values())
        self._lanes = {}
        if self._pinner:
            self._pinner.close()
        self._group.close(_ABANDONED_SECONDS if is_abandoned else EXIT_SECONDS)

    def _order(self, lane: _Lane, ticket: int, task: Task) -> None:
        lane.link.post(Order(ticket, task.position, task.indices, task.probe, task.banned))

    def _brief(self, lane: _Lane) -> None:
        if not lane.point.is_finished:
            states = (
                lane.states_at_snapshot if self._job.is_stream and lane.states_at_snapshot else lane.states
            )
            lane.link.post(Begin(lane.worker_id, self._epoch, lane.point, self._memory, states))
            lane.unanswered_begins += 1
        for ticket, task in lane.owed.items():
            self._order(lane, ticket, task)

    def _poll(self, seconds: float) -> bool:
        """True if a batch came."""
        poller = self._group.poller()
        self.is_only_waiting = True
        ready = dict(poller.poll(1000 * seconds))
        self.is_only_waiting = False
        lanes = list(self._lanes.values())
        came = [self._read(lane) for lane in lanes if ready.pop(lane.link.channel.descriptor, None)]
        if ready:
            self._group.read_events()
            if self._group.template_exit_code is not None:
                self._replace_template(self._group.template_exit_code)
            for lane in lanes:
                if lane.link.exit_code is not None:
                    self._replace(lane, lane.link.exit_code)
        return any(came)

    def _read(self, lane: _Lane) -> bool:
        came = False
        while message := lane.link.receive():
            if isinstance(message, Notice):
                self._stats.warn_once(message.text)
            elif isinstance(message, Began):
                lane.states = {**lane.states, **message.states}
                lane.unanswered_begins -= 1
                if not lane.unanswered_begins and lane.states_at_snapshot is None:
                    lane.states_at_snapshot = lane.states
            elif self._accept(lane, message):
                came = True
            else:
                # What follows would leave a gap. The replacement redoes it all.
                lane.link.abandon()
                break
        if came and not lane.owed:
            lane.link.note_idle()
        return came

    def _accept(self, lane: _Lane, delivery: Delivery) -> bool:
        """False if it cannot be opened, because its worker has died."""
        reply: Reply = delivery.note
        load = delivery.load
        if delivery.needs_sender:
            try:
                load = [load()].pop
            except (OSError, EOFError, RuntimeError):
                return False
        lane.strikes, lane.states = 0, {**lane.states, **reply.states}
        if task := lane.owed.pop(reply.ticket, None):
            lane.point = reply.point or lane.point
            if lane.point.steps and lane.point.snapshot_steps == lane.point.steps:
                lane.states_at_snapshot = lane.states
            result = functools.partial(_outcome_of, reply, load)
            task.result = self._pinner.start(result) if self._pinner else result
            if reply.kind == Kind.END:
                lane.owed.clear()
        return True

    def _describe(self, lane: _Lane) -> str:
        cells = lane.link.status.cells
        work = casualties.describe_work(self._job, lane.owed.get(cells[TICKET]), cells[PHASE], cells[PLACE])
        return f"Worker {lane.worker_id} (pid {lane.link.pid}) was {work}.\n"

    def _look_for_stalls(self, waited: float) -> None:
        busy = [lane for lane in self._lanes.values() if lane.owed]
        for lane in busy:
            self._stalls.check(lane.link, functools.partial(self._describe, lane))
        if self._options.timeout and waited > self._options.timeout:
            report = "\n".join(self._describe(lane) + lane.link.stack() for lane in busy)
            raise TimedOut(f"DataLoader timed out after {self._options.timeout} seconds.\n{report}")

    def _restart(self, lane: _Lane) -> None:
        self._group.dismiss(lane.link)
        open_files.rewind(self._positions)
        lane.link, lane.unanswered_begins = self._group.start(lane.identity), 0
        self._brief(lane)

    def _count_restart(self) -> None:
        self._stats.restarts += 1
        notices.restarted()

    def _count_strikes(self, lane: _Lane, death: casualties.Death, work: str) -> None:
        work = f"{work}, at its batch {lane.point.steps}"
        lane.strikes = casualties.count_strikes(lane.strikes, death, f"worker {lane.worker_id}", work)

    def _replace_template(self, exit_code: int) -> None:
        self._group.template_exit_code = None
        death = self._coroner.examine(exit_code)
        self._count_restart()
        for lane in self._lanes.values():
            self._read(lane)
            self._count_strikes(lane, death, "starting")
            self._restart(lane)
        warn(
            f"the process that starts the workers {death.cause}. All were replaced (restart "
            f"{self._stats.restarts})."
        )

    def _replace(self, lane: _Lane, exit_code: int) -> None:
        self._read(lane)  # what it sent whole still counts
        link = lane.link
        if link.leaving:
            self._stats.recycles += 1
            notices.restarted(to_free_memory=True)
            self._stats.warn_once(casualties.recycling_notice(link.leaving.reason))
            return self._restart(lane)
        ticket, phase, place, memory = link.status.cells[: MEMORY + 1]
        death = link.stall or self._coroner.examine(exit_code, memory, link.status.read_stack())
        task = lane.owed.get(ticket) if phase in (Phase.LOADING, Phase.PROBING) else None
        work = casualties.describe_work(self._job, task, phase, place)
        self._count_restart()
        # A batch that runs out of memory twice may be the fault of one sample, which is tried alone next.
        is_suspect = (
            task is not None and not self._job.is_stream and (task.deaths == 1 or phase == Phase.PROBING)
        )
        if task is None or self._job.is_stream:
            if lane.owed and not death.is_out_of_memory:
                self._count_strikes(lane, death, work)
        elif verdict := casualties.judge(self._job, task, death, phase, place):
            error = LoaderError(f"{verdict}\n{death.stack}".strip())
            lane.owed.pop(ticket).result = lambda: Outcome(Kind.ERROR, error)
        if (
            death.is_out_of_memory
            and not is_suspect
            and self._pressure.should_shrink(death, len(self._lanes), self._stats.batches)
        ):
            outcome = f"Memory keeps running out, so {self._retire(lane)} workers go on"
        else:
            outcome = "It was replaced, and its batches are redone"
            self._restart(lane)
        warn(
            f"worker {lane.worker_id} (pid {link.pid}) {death.cause} while {work}. {outcome} "
            f"(restart {self._stats.restarts}).\n{death.stack}".strip()
        )

    def _retire(self, lane: _Lane) -> int:
        del self._lanes[lane.worker_id]
        self._group.dismiss(lane.link)
        for task, worker_id in zip(lane.owed.values(), itertools.cycle(self._lanes), strict=False):
            task.worker_id = worker_id
            self.submit(task)
        return len(self._lanes)
