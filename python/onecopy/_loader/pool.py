"""The supervisor: hands out tasks, knows what each worker owes, and replaces those that die."""

import functools
import itertools
import os
import pickle
import select
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from onecopy._errors import LoaderError, warn
from onecopy._loader import casualties, shipping
from onecopy._loader.launcher import Launcher
from onecopy._loader.link import WorkerLink
from onecopy._loader.main_module import refuse_while_importing_main
from onecopy._loader.memory_guard import default_limit
from onecopy._loader.messages import Begin, Epoch, Job, Kind, Outcome, Point, Task
from onecopy._loader.pinning import Pinner
from onecopy._loader.slabs import Parcel
from onecopy._loader.stalls import StallWatch
from onecopy._loader.stats import Stats
from onecopy._loader.status import MEMORY, PHASE, PLACE, TICKET, Phase

_POLL_SECONDS = 0.1


class TimedOut(LoaderError):
    """Unlike the pool's other errors, this leaves it running."""


@dataclass(frozen=True)
class PoolOptions:
    forks: bool
    share_records: bool
    timeout: float
    stall_timeout: float | None
    max_worker_memory: int | None


@dataclass
class _Lane:
    """One worker id, through all the processes that serve it."""

    worker_id: int
    link: WorkerLink
    owed: dict[int, Task] = field(default_factory=dict)  # by ticket, in order
    point: Point = field(default_factory=Point)
    restarts: int = 0
    strikes: int = 0  # since it last made progress
    random_state: Any = None


def _load_outcome(
    kind: int, body: Any, buffers: list[Any], skipped: list[str], point: Point | None
) -> Outcome:
    return Outcome(Kind(kind), pickle.loads(body, buffers=buffers), skipped, point)


class WorkerPool:
    def __init__(self, job: Job, options: PoolOptions, stats: Stats, pinner: Pinner | None) -> None:
        refuse_while_importing_main()
        self._job, self._options, self._stats, self._pinner = job, options, stats, pinner
        self._home = os.getpid()
        self._numbers = itertools.count(1)
        self._coroner = casualties.Coroner()
        self._pressure = casualties.MemoryPressure(job)
        self._stalls = StallWatch(options.stall_timeout, forks=options.forks)
        self._lanes: dict[int, _Lane] = {}
        self._launcher: Launcher | None = None
        self._is_closed = False
        self._cargo = job if options.forks else shipping.ship(job, share_records=options.share_records)
        self._memory_limit = options.max_worker_memory or default_limit(job.num_workers)

    @property
    def worker_ids(self) -> list[int]:
        return list(self._lanes)

    def backlog(self, worker_id: int) -> int:
        return len(self._lanes[worker_id].owed)

    def begin(self, epoch: Epoch, points: list[Point]) -> None:
        """Start the workers, or a new epoch in those that are running. What they still owe is dropped."""
        self._epoch = epoch
        if not self._lanes:
            self._lanes = {number: _Lane(number, self._new_link()) for number in range(self._job.num_workers)}
        for lane in self._lanes.values():
            lane.owed.clear()
            lane.point = points[lane.worker_id]
            self._brief(lane)

    def submit(self, task: Task) -> None:
        lane, ticket = self._lanes[task.worker_id], next(self._numbers)
        if lane.point.is_finished:
            return
        if not lane.owed:
            lane.link.note_progress()
        lane.owed[ticket] = task
        lane.link.order(ticket, task)

    def wait(self, is_done: Callable[[], object]) -> None:
        if self._is_closed or self._home != os.getpid():
            raise LoaderError("this iterator's workers are gone. Call iter() on the loader again.")
        if self._pinner:
            self._poll(0)  # so that batches which are ready are pinned while the model runs
        started = checked = time.monotonic()
        while not is_done():
            if self._poll(_POLL_SECONDS):
                started = time.monotonic()
            if time.monotonic() - checked >= _POLL_SECONDS and not is_done():
                checked = time.monotonic()
                self._look_for_stalls(checked - started)

    def record_workers(self) -> None:
        if self._lanes:
            self._stats.workers = len(self._lanes)
            self._stats.worker_memory = [lane.link.status.cells[MEMORY] for lane in self._lanes.values()]

    def close(self) -> None:
        if self._is_closed or self._home != os.getpid():
            return
        self._is_closed = True
        self.record_workers()
        lanes, self._lanes = self._lanes.values(), {}
        for lane in lanes:
            lane.link.close()
        if isinstance(self._cargo, shipping.Shipment):
            self._cargo.close()
        if self._pinner:
            self._pinner.close()
        if self._launcher:
            self._launcher.stop(patient=any(lane.link.pid for lane in lanes) or self._options.forks)

    def _new_link(self) -> WorkerLink:
        self._launcher = self._launcher or Launcher(self._cargo)
        return WorkerLink(self._launcher, next(self._numbers))

    def _brief(self, lane: _Lane) -> None:
        begin = Begin(
            lane.worker_id, self._epoch, lane.point, self._memory_limit, lane.restarts, lane.random_state
        )
        if not lane.point.is_finished:
            lane.link.channel.post(begin)
        lane.random_state = None
        for ticket, task in lane.owed.items():
            lane.link.order(ticket, task)

    def _poll(self, seconds: float) -> bool:
        """True if a batch came."""
        assert self._launcher
        control, poller = self._launcher.control, select.poll()
        poller.register(control.descriptor, select.POLLIN)
        lanes = {
            lane.link.channel.descriptor: lane
            for lane in self._lanes.values()
            if not lane.link.channel.is_at_end
        }
        for descriptor, lane in lanes.items():
            poller.register(descriptor, select.POLLIN | select.POLLOUT * lane.link.channel.has_backlog)
        ready = dict(poller.poll(1000 * seconds))
        came = [self._read(lane) for descriptor, lane in lanes.items() if descriptor in ready]
        if control.descriptor in ready:
            self._read_control(self._launcher)
        return any(came)

    def _read(self, lane: _Lane) -> bool:
        link, came = lane.link, False
        if link.channel.has_backlog:
            link.channel.flush()
        while received := link.channel.receive(wait=False):
            match received:
                case ("batch", ticket, kind, parcel, skipped, point), descriptors:
                    body, buffers = link.slabs.unpack(Parcel(*parcel), descriptors)
                    link.note_progress()
                    came, lane.strikes = True, 0
                    if task := lane.owed.pop(ticket, None):
                        lane.point = point or lane.point
                        load = functools.partial(_load_outcome, kind, body, buffers, skipped, point)
                        task.result = self._pinner.start(load) if self._pinner else load
                        if kind == Kind.END:
                            lane.owed.clear()
                case ("warning", message), _:
                    self._stats.warn_once(message)
                case ("recycle", random_state), _:
                    link.is_leaving, lane.random_state = True, random_state
        return came

    def _read_control(self, launcher: Launcher) -> None:
        while received := launcher.control.receive(wait=False):
            event, token, detail = received[0]
            for lane in [lane for lane in self._lanes.values() if lane.link.token == token]:
                if event == "started":
                    lane.link.pid = detail
                elif event == "ended":
                    self._replace(lane, detail)
                else:
                    raise LoaderError(f"cannot start a worker: {detail}. Lower num_workers.")
        if launcher.control.is_at_end:
            self._replace_template(launcher)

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
        old, lane.link = lane.link, self._new_link()
        old.close()
        lane.restarts += 1
        self._brief(lane)

    def _replace_template(self, launcher: Launcher) -> None:
        self._launcher = None
        death = self._coroner.examine(launcher.stop(patient=False))
        self._stats.restarts += 1
        for lane in self._lanes.values():
            self._read(lane)
            self._count_strikes(lane, death, "starting")
            self._restart(lane)
        warn(
            f"the process that starts the workers {death.cause}. All were replaced (restart "
            f"{self._stats.restarts})."
        )

    def _count_strikes(self, lane: _Lane, death: casualties.Death, work: str) -> None:
        lane.strikes += death.strikes
        if lane.strikes >= casualties.STRIKES_WITHOUT_PROGRESS:
            raise LoaderError(
                f"worker {lane.worker_id} keeps dying while {work}, at its batch {lane.point.steps}. The "
                f"last one {death.cause}. Try num_workers=0 to see the fault in this process.\n{death.stack}"
            )

    def _replace(self, lane: _Lane, exit_code: int) -> None:
        self._read(lane)  # what it sent whole still counts
        link = lane.link
        if link.is_leaving:
            self._stats.recycles += 1
            self._stats.warn_once(casualties.recycling_notice(link.status.cells[MEMORY], self._memory_limit))
            return self._restart(lane)
        ticket, phase, place, memory = link.status.cells[: MEMORY + 1]
        death = link.stall or self._coroner.examine(exit_code, memory, link.status.read_stack())
        task = lane.owed.get(ticket) if phase in (Phase.LOADING, Phase.PROBING) else None
        work = casualties.describe_work(self._job, task, phase, place)
        self._stats.restarts += 1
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
        lane.link.close()
        for task, worker_id in zip(lane.owed.values(), itertools.cycle(self._lanes), strict=False):
            task.worker_id = worker_id
            self.submit(task)
        return len(self._lanes)
