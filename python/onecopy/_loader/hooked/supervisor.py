"""The trainer's side: carries torch's messages to the workers and back, and replaces those that die.

A worker is replaced only when torch waits for something that it owes. So one that is shut down, or that
dies of the same Ctrl-C as its trainer, stays dead. torch's pinning thread may call `get` while the main
thread calls the rest.
"""

import contextlib
import itertools
import os
import pickle
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from onecopy._errors import LoaderError
from onecopy._loader import casualties, memory_guard, open_files, shipping
from onecopy._loader.group import POLL_SECONDS, WorkerGroup
from onecopy._loader.hooked.job import Job
from onecopy._loader.hooked.journal import Journal, Kind, Message
from onecopy._loader.hooked.replay import Verdict
from onecopy._loader.hooked.reports import Reports
from onecopy._loader.hooked.worker import Briefing, run_worker
from onecopy._loader.link import WorkerLink
from onecopy._loader.messages import Began, Notice
from onecopy._loader.parcels import Delivery
from onecopy._loader.pickling import dumps
from onecopy._loader.stalls import StallWatch
from onecopy._loader.status import DONE, MEMORY, PHASE, TICKET, Phase
from onecopy._os.descriptors import off_standard_streams
from onecopy._run import settings


@dataclass
class Lane:
    """One worker id, through all the processes that serve it."""

    worker_id: int
    identity: Any
    link: WorkerLink
    journal: Journal = field(default_factory=Journal)
    restarts: int = 0
    strikes: int = 0  # since it last made progress
    needs_other_seeds: bool = False
    is_stopping: bool = False  # torch has told it to end
    is_lost: bool = False  # replacing it did not help


class Supervisor:
    def __init__(
        self, job: Job, identities: list[Any], start_method: str, on_restart: Callable[[Lane], None]
    ) -> None:
        forks = start_method == "fork"
        self._is_stream, self._on_restart = job.is_stream, on_restart
        self._memory = memory_guard.policy_for(settings.max_worker_memory(), len(identities))
        self._stalls = StallWatch(settings.stall_timeout(), forks=forks)
        self._coroner, self._reports = casualties.Coroner(), Reports()
        self._numbers = itertools.count(1)
        self._results: deque[Any] = deque()
        self._lock = threading.RLock()
        self._interrupted: Lane | None = None
        self._turn = 0
        # A forked worker moves the trainer's position in a file. Several would disturb each other anyway.
        is_sole_reader = forks and job.is_stream and len(identities) == 1
        self._positions = open_files.positions(job.parts()) if is_sole_reader else []
        # Weakly, because multiprocessing keeps its processes, and through them this object. A dataset or
        # collate_fn may lead back to the iterator, which could then never be collected.
        cargo = weakref.proxy(job) if forks else shipping.ship(job, is_like_torch=True)
        self._group = WorkerGroup(run_worker, cargo, start_method)
        self._wake_up, self._waker = map(off_standard_streams, os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC))
        self.lanes: list[Lane] = []
        try:
            for worker_id, identity in enumerate(identities):
                self.lanes.append(Lane(worker_id, identity, self._group.start(identity)))
                self._brief(self.lanes[-1])
            while any(lane.link.pid is None and lane.link.exit_code is None for lane in self.lanes):
                self._group.wait_for_events(POLL_SECONDS)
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
            return len(self._results if worker_id is None else self.lanes[worker_id].journal.unanswered)

    def close(self) -> None:
        if self._group.is_usable:
            with self._lock:
                self._group.close()
                os.close(self._wake_up)
                os.close(self._waker)

    def _wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._waker, b"\0")

    def put(self, worker_id: int, item: Any) -> None:
        if type(item) is tuple:
            message = Message(next(self._numbers), Kind.ORDER, item[0], dumps(item[1]))
        else:
            message = Message(
                next(self._numbers), Kind.STOP if item is None else Kind.OPENING, 0, dumps(item)
            )
        if not self._group.is_usable:
            return
        with self._lock:
            lane = self.lanes[worker_id]
            if not lane.journal.unanswered:
                lane.link.note_progress()
            lane.is_stopping |= message.kind == Kind.STOP
            if lane.is_stopping or lane.journal.add(message):
                lane.link.post(message)
            if lane.link.channel.has_backlog or lane.link.exit_code is not None:
                self._wake()

    def put_result(self, item: Any) -> None:
        if self._group.is_usable:
            self._results.append(item)
            self._wake()

    def set_done(self) -> None:
        for lane in self.lanes if self._group.is_usable else ():
            lane.is_stopping = True
            lane.link.status.cells[DONE] = 1

    def get(self, timeout: float | None) -> Any:
        """Raises queue.Empty after `timeout`, and LoaderError for a worker that cannot be replaced."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        looked_at = time.monotonic()
        while True:
            if not self._group.is_usable:
                raise LoaderError("this iterator's workers are gone. Call iter() on the loader again.")
            with self._lock:
                if self._results or self._read_one() or self._replace_the_dead():
                    if self._results:
                        return self._results.popleft()
                    continue
                if time.monotonic() - looked_at >= POLL_SECONDS:
                    looked_at = time.monotonic()
                    self._look_for_stalls()
                poller = self._group.poller([self._wake_up])
            if (left := deadline - time.monotonic()) <= 0:
                raise queue.Empty
            if any(ready == self._wake_up for ready, _ in poller.poll(1000 * min(left, POLL_SECONDS))):
                with contextlib.suppress(BlockingIOError):
                    os.read(self._wake_up, 4096)

    def _read_one(self) -> bool:
        """Batches are opened one at a time, as they are asked for."""
        if lane := self._interrupted:  # as by a signal handler that raised, in the middle of a message
            self._interrupted = None
            lane.link.abandon()
        for _ in self.lanes:
            self._turn = (self._turn + 1) % len(self.lanes)
            if self._read(self.lanes[self._turn]):
                return True
        return False

    def _read(self, lane: Lane) -> bool:
        self._interrupted = lane
        message = lane.link.receive()
        if isinstance(message, Delivery):
            self._accept(lane, message)
        elif isinstance(message, Began):
            lane.journal.begin(message.states)
        self._interrupted = None
        if isinstance(message, Notice):
            self._reports.warn_once(message.text)
        elif isinstance(message, Verdict):
            lane.needs_other_seeds |= message == Verdict.OTHER_BATCH
            self._reports.verdict(message)
        return message is not None

    def _accept(self, lane: Lane, delivery: Delivery) -> None:
        try:
            result = delivery.load()
        except (OSError, EOFError, RuntimeError):
            if not delivery.needs_sender:
                raise
            return lane.link.abandon()  # its worker has died, and the replacement makes it again
        message = lane.journal.record(delivery.note)
        self._results.append((message.task, result) if message.kind == Kind.ORDER else result)
        lane.strikes = 0
        if not lane.journal.unanswered:
            lane.link.note_idle()

    def _work(self, lane: Lane) -> str:
        """Completes "the worker was ..."."""
        cells = lane.link.status.cells
        doing = [message for message in lane.journal.unanswered if message.number == cells[TICKET]]
        if cells[PHASE] != Phase.LOADING or not doing or doing[0].kind != Kind.ORDER:
            return "starting" if cells[PHASE] < Phase.LOADING else "idle"
        if self._is_stream:
            return "reading its stream"
        return f"loading the indices {pickle.loads(doing[0].content)!r:.500}"

    def _is_awaited(self, lane: Lane) -> bool:
        return bool(lane.journal.unanswered) and not lane.is_stopping and not lane.is_lost

    def _look_for_stalls(self) -> None:
        for lane in filter(self._is_awaited, self.lanes):
            self._stalls.check(
                lane.link,
                lambda lane=lane: f"Worker {lane.worker_id} (pid {lane.link.pid}) was {self._work(lane)}.\n",  # type: ignore[misc]
            )

    def _replace_the_dead(self) -> bool:
        self._group.read_events()
        for lane in self.lanes:
            if lane.link.exit_code is not None and self._is_awaited(lane):
                if not self._read(lane):  # what it sent whole still counts
                    self._replace(lane, lane.link.exit_code)
                return True
        return False

    def _replace(self, lane: Lane, exit_code: int) -> None:
        link, death, work = lane.link, None, self._work(lane)
        if not link.leaving:
            memory = link.status.cells[MEMORY]
            death = link.stall or self._coroner.examine(exit_code, memory, link.status.read_stack())
            try:
                lane.strikes = casualties.count_strikes(lane.strikes, death, f"worker {lane.worker_id}", work)
            except LoaderError as error:
                lane.is_lost = True
                self._reports.giving_up(error)
                raise
        was_reading = link.status.cells[PHASE] == Phase.LOADING
        if self._is_stream and was_reading and not lane.journal.has_batch_to_compare():
            self._reports.nothing_to_compare()
        self._group.dismiss(link)
        open_files.rewind(self._positions)
        lane.link = self._group.start(lane.identity)
        lane.restarts += 1
        self._brief(lane)
        while lane.link.pid is None and lane.link.exit_code is None:
            self._group.wait_for_events(POLL_SECONDS)
        self._on_restart(lane)
        if death:
            replay_seconds = sum(stretch.seconds for stretch in lane.journal.recovery().stretches)
            self._reports.death(f"worker {lane.worker_id} (pid {link.pid})", death, work, replay_seconds)
        elif link.leaving and link.leaving.reason:
            self._reports.recycling(link.leaving.reason)

    def _brief(self, lane: Lane) -> None:
        salt = lane.restarts if lane.needs_other_seeds else 0
        briefing = Briefing(lane.worker_id, lane.journal.recovery(), self._memory, salt)
        lane.link.post(briefing, *lane.journal.unanswered)

    def exit_code(self, lane: Lane, timeout: float | None) -> int | None:
        """Of the lane's present process. The last one to be seen ending closes all."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self._group.is_usable:
            with self._lock:
                self._group.read_events()
                if all(each.is_stopping and each.link.exit_code is not None for each in self.lanes):
                    self.close()
                if lane.link.exit_code is not None or (left := deadline - time.monotonic()) <= 0:
                    break
                for each in self.lanes:  # or it could block while it sends what nobody wants
                    while each.link.status.cells[DONE] and each.link.receive():
                        pass
                self._group.flush()
                self._group.wait_for_events(min(left, 0.02))
        return lane.link.exit_code

    def signal(self, lane: Lane, number: int) -> None:
        if self._group.is_usable:
            with self._lock:
                lane.link.signal(number)
