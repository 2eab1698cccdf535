"""A worker's life under the supervisor, whichever loader's loop runs in it: replay, then items, then exit."""

import dataclasses
import queue
import time
from collections.abc import Callable

from torch.utils.data._utils import worker as torch_worker

from onecopy._loader import rng
from onecopy._loader.protocol import (
    GoOn,
    ItemKind,
    ItemReply,
    Notice,
    PlannedExit,
    QueueItem,
    ReplayResult,
    WorkerReady,
    WorkerSetup,
)
from onecopy._loader.transport import DONE, OFFSET, PHASE, REQUEST, EncodedBatch, Phase
from onecopy._loader.worker.memory_guard import MemoryGuard
from onecopy._loader.worker.replay import Replay
from onecopy._loader.worker.trainer_link import TrainerLink


def init_with_other_seeds(init: Callable[[int], None], salt: int, worker_id: int) -> None:
    """Calls `worker_init_fn` so that a generator which we cannot restore does not repeat its first draws."""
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


class Session:
    """The loader's loop calls `next_item` and `answer` in turn. It need not know which items are replayed."""

    def __init__(
        self,
        setup: WorkerSetup,
        trainer: TrainerLink,
        generators: rng.GeneratorTracker,
        *,
        is_stream: bool,
        has_init: bool,
        measures_at_once: bool,
    ) -> None:
        self._trainer, self._cells, self._is_stream = trainer, trainer.cells, is_stream
        self._can_reseed = has_init and not setup.salt
        self._guard = MemoryGuard(setup.memory, self._cells, measures_at_once=measures_at_once)
        self._is_ready = self._is_exiting = self._has_sent_batch = False
        self._started = 0.0
        self.generators = generators
        self.replay = Replay(setup.recovery, generators)
        self._replayed = self.replay.items()
        self.is_replaying = bool(setup.recovery.segments)
        self.item: QueueItem | None = None  # the one that is being worked on
        self.has_snapshot = False  # from which a fresh worker could take over the stream

    @property
    def should_exit(self) -> bool:
        return self._is_exiting or bool(self._cells[DONE])

    @property
    def _is_repeatable(self) -> bool:
        return not self._is_stream or self.replay.has_position

    def _get_ready(self) -> None:
        """The loop has seeded this worker and installed its signal handlers by now."""
        self._is_ready = True
        self._trainer.status.take_crash_dumps()
        if not self.is_replaying:
            self._trainer.send(WorkerReady(self.generators.changes()))

    def end_replay(self, result: ReplayResult) -> None:
        self.is_replaying = False
        self._trainer.send(result)
        if result == ReplayResult.OTHER_BATCH and self._can_reseed:
            self._trainer.send(PlannedExit(""))
            self._is_exiting = True

    def _objection_to_recycling(self) -> str | None:
        if self._trainer.is_needed:
            return "it has sent tensors in CUDA or shared memory, which may still need it"
        if not self._is_repeatable and not self.has_snapshot:
            return "it reads a stream, in which a fresh one might not find its place"
        return None

    def _stand_by(self, reason: str) -> None:
        """Waits while a fresh worker tries to take over. The trainer kills this one if it succeeds."""
        self._trainer.send(PlannedExit(reason, stands_by=True))
        while not isinstance(self._trainer.receive(), GoOn):
            pass
        self._guard.stop_recycling()

    def _after_batch(self) -> None:
        self._has_sent_batch = False
        self._trainer.finish_batch()
        reason = self._guard.reason_to_exit(self._objection_to_recycling())
        if reason and self._is_repeatable:
            self._trainer.send(PlannedExit(reason))
            self._is_exiting = True
        elif reason:
            self._stand_by(reason)
        elif self._guard.warning:
            self._trainer.send(Notice(self._guard.warning))
            self._guard.warning = None

    def next_item(self, timeout: float | None = None) -> QueueItem | None:
        """Returns None if the worker is to exit. Raises queue.Empty if nothing comes within `timeout`."""
        if not self._is_ready:
            self._get_ready()
        if self.is_replaying:
            if self.should_exit:
                return None
            self._cells[OFFSET] += 1  # which shows progress
            self.item = next(self._replayed, None)
            if self.item:
                return self.item
            self.end_replay(self.replay.result)
        self._cells[PHASE] = Phase.IDLE
        if self._has_sent_batch:
            self._after_batch()
        if self._is_exiting:
            return None
        if (item := self._trainer.receive(timeout)) is None:
            raise queue.Empty
        assert isinstance(item, QueueItem)
        self.item, self._started = item, time.monotonic()
        self._cells[REQUEST], self._cells[PHASE] = item.number, Phase.LOADING
        if item.kind == ItemKind.EPOCH_START:
            self.generators.look_again()
        elif item.kind == ItemKind.STOP:
            self._is_exiting = True
        return item

    def answer(
        self,
        encoded: EncodedBatch,
        fingerprint: int,
        *,
        is_last: bool = False,
        details: tuple[object, ...] = (),
    ) -> rng.GeneratorStates:
        """Answers the present item. Returns the states of the generators that it changed."""
        item = self.item
        assert item
        if not item.number:  # it is part of the replay
            if item.kind == ItemKind.BATCH:
                self.replay.count(fingerprint)
            return {}
        reply = ItemReply(
            number=item.number,
            fingerprint=fingerprint,
            states=self.generators.changes(),
            seeds=self.replay.take_new_seeds(),
            seconds=time.monotonic() - self._started,
            is_last=is_last,
            is_repeatable=self._is_repeatable,
            details=details,
        )
        self._has_sent_batch = item.kind == ItemKind.BATCH
        self._trainer.send_batch(encoded, reply, is_batch=self._has_sent_batch)
        return reply.states
