"""A worker process in which torch's own loop runs, between queues of ours."""

import dataclasses
import functools
import pickle
import queue
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from torch.utils.data._utils import worker as torch_worker

from onecopy._loader import randomness
from onecopy._loader.encoding import Encoded
from onecopy._loader.generators import Tracker
from onecopy._loader.hooked.job import TORCHDATA_LOOP, Job, Slot, name_of
from onecopy._loader.hooked.journal import Answer, Kind, Message, Recovery
from onecopy._loader.hooked.replay import Replay, Verdict
from onecopy._loader.memory_guard import MemoryGuard
from onecopy._loader.messages import Began, Leaving, MemoryPolicy, Notice
from onecopy._loader.status import DONE, PHASE, PLACE, TICKET, Phase
from onecopy._loader.trainer_end import TrainerEnd, unsendable


class Briefing(NamedTuple):
    """The first thing that a worker is told."""

    worker_id: int
    recovery: Recovery
    memory: MemoryPolicy
    salt: int  # unless 0, worker_init_fn sees other seeds


def _with_other_seeds(init: Callable[[int], None], salt: int, worker_id: int) -> None:
    """A generator that it seeds, and that we cannot find to restore, must not repeat its first draws."""
    info = torch_worker._worker_info
    assert info is not None
    seed = randomness.derive_seed(info.seed, salt) % 2**62
    randomness.seed_like_torch(seed, 0)
    fields = {name: getattr(info, name) for name in ("id", "num_workers", "dataset")}
    is_dataclass = dataclasses.is_dataclass(info)
    torch_worker._worker_info = (
        dataclasses.replace(info, seed=seed) if is_dataclass else type(info)(seed=seed, **fields)
    )
    try:
        init(worker_id)
    finally:
        torch_worker._worker_info = info


class _Queues:
    """The index queue, the result queue and the event, as the loop uses them."""

    def __init__(self, job: Job, briefing: Briefing, trainer: TrainerEnd) -> None:
        self._trainer, self._cells, self._briefing = trainer, trainer.cells, briefing
        self._is_stream, self._has_state = job.is_stream, name_of(job.loop) == TORCHDATA_LOOP
        arguments = job.arguments[briefing.worker_id]
        self._can_reseed = arguments["init_fn"] is not None and not briefing.salt
        self._generators = Tracker(job.parts(), has_globals=True)
        self._replay = Replay(
            briefing.recovery, self._generators, can_vouch=not arguments["persistent_workers"]
        )
        self._replayed = self._replay.messages()
        self._guard = MemoryGuard(briefing.memory, self._cells, measures_at_once=False)
        self._is_ready = self._is_leaving = self._has_sent_batch = False
        self._is_replaying = bool(briefing.recovery.stretches)
        self._message: Message | None = None
        self._started = self._replay_seconds = 0.0

    def is_set(self) -> bool:
        return self._is_leaving or bool(self._cells[DONE])

    def _leave(self, leaving: Leaving) -> None:
        self._trainer.send(leaving)
        self._is_leaving = True

    def _get_ready(self) -> None:
        """torch has seeded this worker and installed its signal handlers by now."""
        self._is_ready = True
        self._trainer.status.take_crash_dumps()
        if not self._is_replaying:
            self._trainer.send(Began(self._generators.changes()))

    def _next_replayed(self) -> Any:
        self._cells[PLACE] += 1
        if not self.is_set() and (message := next(self._replayed, None)) is not None:
            return message
        self._is_replaying = False
        if not self.is_set():
            self._trainer.send(self._replay.verdict)
            if self._replay.verdict == Verdict.OTHER_BATCH and self._can_reseed:
                self._leave(Leaving(""))
        return None

    def _after_batch(self) -> None:
        self._has_sent_batch = False
        self._trainer.finish_batch()
        if leaving := self._guard.reason_to_leave(self._replay_seconds, is_needed=self._trainer.is_needed):
            self._leave(leaving)
        elif self._guard.warning:
            self._trainer.send(Notice(self._guard.warning))
            self._guard.warning = None

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if not self._is_ready:
            self._get_ready()
        if self._is_replaying and (replayed := self._next_replayed()) is not None:
            return replayed
        self._cells[PHASE] = Phase.IDLE
        if self._has_sent_batch:
            self._after_batch()
        if self._is_leaving:
            return None
        if (message := self._trainer.receive(timeout)) is None:
            raise queue.Empty
        self._message, self._started = message, time.monotonic()
        self._cells[TICKET], self._cells[PHASE] = message.number, Phase.LOADING
        content = pickle.loads(message.content)
        if message.kind == Kind.OPENING:
            self._generators.look_again()
        elif message.kind == Kind.STOP:
            self._is_leaving = True
        return (message.task, content) if message.kind == Kind.ORDER else content

    def _encode(self, result: Any) -> Encoded:
        try:
            return Encoded(result, is_like_torch=True)
        except Exception as cause:
            culprit = "this worker's stream"
            if self._message and not self._is_stream:
                culprit = f"the indices {pickle.loads(self._message.content)!r:.500}"
            error = unsendable(cause, culprit, self._briefing.worker_id)
            is_nested = self._has_state and type(result) is tuple
            return Encoded((error, result[1], None) if is_nested else error, is_like_torch=True)

    def put(self, item: tuple[Any, Any]) -> None:
        is_order = type(item[0]) is int
        if self._is_replaying:
            if is_order:
                self._replay.count(self._encode(item[1]).fingerprint())
            return
        assert self._message
        encoded = self._encode(item[1] if is_order else item)
        batch = item[1][0] if is_order and self._has_state else item[1]
        is_repeatable = not self._is_stream or self._replay.is_vouched_for
        seconds = time.monotonic() - self._started
        self._replay_seconds = 0 if is_repeatable else self._replay_seconds + seconds
        answer = Answer(
            number=self._message.number,
            fingerprint=encoded.fingerprint(),
            states=self._generators.changes(),
            seeds=self._replay.take_new_seeds(),
            seconds=seconds,
            is_last=type(batch) is torch_worker._IterableDatasetStopIteration,
            is_repeatable=is_repeatable,
        )
        self._trainer.send_batch(encoded, answer)
        self._has_sent_batch = is_order

    def cancel_join_thread(self) -> None:
        """There is no thread."""

    def close(self) -> None:
        """The link lasts as long as the process."""


def run_worker(load_job: Callable[[], Job], trainer: TrainerEnd) -> None:
    trainer.unblock_signals()
    job, briefing = load_job(), trainer.receive()
    trainer.cells[PHASE] = Phase.PREPARING
    if job.prepare:
        job.prepare()
    queues = _Queues(job, briefing, trainer)
    arguments = {**job.arguments[briefing.worker_id], **{slot.value: queues for slot in Slot}}
    if briefing.salt and arguments["init_fn"] is not None:
        arguments["init_fn"] = functools.partial(_with_other_seeds, arguments["init_fn"], briefing.salt)
    job.loop(*arguments.values())
