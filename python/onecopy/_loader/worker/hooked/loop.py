"""A worker process in which torch's own loop runs, between queues of ours."""

import dataclasses
import functools
import pickle
import queue
import time
from collections.abc import Callable
from typing import Any

from torch.utils.data._utils import worker as torch_worker

from onecopy._loader import rng
from onecopy._loader.protocol import (
    TORCHDATA_LOOP,
    EpochBegan,
    HookedJob,
    HookedRequest,
    ItemKind,
    ItemReply,
    Notice,
    Placeholder,
    PlannedExit,
    QueueItem,
    ReplayResult,
    WorkerSetup,
    qualified_name,
)
from onecopy._loader.rng import GeneratorTracker
from onecopy._loader.transport import DONE, OFFSET, PHASE, REQUEST, EncodedBatch, Phase
from onecopy._loader.worker import MemoryGuard, TrainerLink, unsendable_error
from onecopy._loader.worker.hooked.replay import Replay


def _with_other_seeds(init: Callable[[int], None], salt: int, worker_id: int) -> None:
    """A generator that it seeds, and that we cannot find to restore, must not repeat its first draws."""
    info = torch_worker._worker_info
    assert info is not None
    seed = rng.derive_seed(info.seed, salt) % 2**62
    rng.seed_like_torch(seed, 0)
    if dataclasses.is_dataclass(info):
        torch_worker._worker_info = dataclasses.replace(info, seed=seed)
    else:
        fields = {name: getattr(info, name) for name in ("id", "num_workers", "dataset")}
        torch_worker._worker_info = type(info)(seed=seed, **fields)
    try:
        init(worker_id)
    finally:
        torch_worker._worker_info = info


_Trainer = TrainerLink[HookedRequest, ItemReply]


class _Queues:
    """The index queue, the result queue and the event, as the loop uses them."""

    def __init__(self, job: HookedJob, setup: WorkerSetup, trainer: _Trainer) -> None:
        self._trainer, self._cells, self._setup = trainer, trainer.cells, setup
        self._is_stream, self._has_state = job.is_stream, qualified_name(job.loop) == TORCHDATA_LOOP
        arguments = job.arguments[setup.worker_id]
        self._can_reseed = arguments["init_fn"] is not None and not setup.salt
        self._generators = GeneratorTracker(job.parts(), has_globals=True)
        self._replay = Replay(
            setup.recovery, self._generators, can_register=not arguments["persistent_workers"]
        )
        self._replayed = self._replay.messages()
        self._guard = MemoryGuard(setup.memory, self._cells, measures_at_once=False)
        self._is_ready = self._is_exiting = self._has_sent_batch = False
        self._is_replaying = bool(setup.recovery.segments)
        self._message: QueueItem | None = None
        self._started = self._replay_seconds = 0.0

    def is_set(self) -> bool:
        return self._is_exiting or bool(self._cells[DONE])

    def _plan_exit(self, planned_exit: PlannedExit) -> None:
        self._trainer.send(planned_exit)
        self._is_exiting = True

    def _get_ready(self) -> None:
        """torch has seeded this worker and installed its signal handlers by now."""
        self._is_ready = True
        self._trainer.status.take_crash_dumps()
        if not self._is_replaying:
            self._trainer.send(EpochBegan(self._generators.changes()))

    def _next_replayed(self) -> object:
        self._cells[OFFSET] += 1
        if not self.is_set() and (message := next(self._replayed, None)) is not None:
            return message
        self._is_replaying = False
        if not self.is_set():
            self._trainer.send(self._replay.result)
            if self._replay.result == ReplayResult.OTHER_BATCH and self._can_reseed:
                self._plan_exit(PlannedExit(""))
        return None

    def _after_batch(self) -> None:
        self._has_sent_batch = False
        self._trainer.finish_batch()
        planned_exit = self._guard.reason_to_exit(self._replay_seconds, is_needed=self._trainer.is_needed)
        if planned_exit:
            self._plan_exit(planned_exit)
        elif self._guard.warning:
            self._trainer.send(Notice(self._guard.warning))
            self._guard.warning = None

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        if not self._is_ready:
            self._get_ready()
        if self._is_replaying and (replayed := self._next_replayed()) is not None:
            return replayed
        self._cells[PHASE] = Phase.IDLE
        if self._has_sent_batch:
            self._after_batch()
        if self._is_exiting:
            return None
        if (message := self._trainer.receive(timeout)) is None:
            raise queue.Empty
        assert isinstance(message, QueueItem)
        self._message, self._started = message, time.monotonic()
        self._cells[REQUEST], self._cells[PHASE] = message.number, Phase.LOADING
        content = pickle.loads(message.content)
        if message.kind == ItemKind.EPOCH_START:
            self._generators.look_again()
        elif message.kind == ItemKind.STOP:
            self._is_exiting = True
        return (message.task_index, content) if message.kind == ItemKind.BATCH else content

    def _encode(self, result: Any) -> EncodedBatch:
        try:
            return EncodedBatch(result, is_like_torch=True)
        except Exception as cause:
            origin = "this worker's stream"
            if self._message and not self._is_stream:
                origin = f"the indices {pickle.loads(self._message.content)!r:.500}"
            error = unsendable_error(cause, origin, self._setup.worker_id)
            is_nested = self._has_state and type(result) is tuple
            return EncodedBatch((error, result[1], None) if is_nested else error, is_like_torch=True)

    def put(self, item: tuple[Any, Any]) -> None:
        is_batch = type(item[0]) is int
        if self._is_replaying:
            if is_batch:
                self._replay.count(self._encode(item[1]).fingerprint())
            return
        assert self._message
        encoded = self._encode(item[1] if is_batch else item)
        batch = item[1][0] if is_batch and self._has_state else item[1]
        is_repeatable = not self._is_stream or self._replay.has_position
        seconds = time.monotonic() - self._started
        self._replay_seconds = 0 if is_repeatable else self._replay_seconds + seconds
        reply = ItemReply(
            number=self._message.number,
            fingerprint=encoded.fingerprint(),
            states=self._generators.changes(),
            seeds=self._replay.take_new_seeds(),
            seconds=seconds,
            is_last=type(batch) is torch_worker._IterableDatasetStopIteration,
            is_repeatable=is_repeatable,
        )
        self._trainer.send_batch(encoded, reply)
        self._has_sent_batch = is_batch

    def cancel_join_thread(self) -> None:
        """There is no thread."""

    def close(self) -> None:
        """The link lasts as long as the process."""


def run_hooked_worker(load_job: Callable[[], HookedJob], trainer: _Trainer) -> None:
    trainer.unblock_signals()
    job, setup = load_job(), trainer.receive()
    assert isinstance(setup, WorkerSetup)
    trainer.cells[PHASE] = Phase.PREPARING
    if job.prepare:
        job.prepare()
    queues = _Queues(job, setup, trainer)
    arguments = {
        **job.arguments[setup.worker_id],
        **{placeholder.value: queues for placeholder in Placeholder},
    }
    if setup.salt and arguments["init_fn"] is not None:
        arguments["init_fn"] = functools.partial(_with_other_seeds, arguments["init_fn"], setup.salt)
    job.loop(*arguments.values())
