"""Takes the place of the worker pool when num_workers is 0."""

import contextlib
import functools
import pickle
import threading
from collections.abc import Callable
from typing import TypeVar

from onecopy._loader import rng
from onecopy._loader.protocol import (
    BatchRequest,
    Epoch,
    ItemKind,
    LoaderJob,
    Outcome,
    Recovery,
    ReplayResult,
    ResumePoint,
)
from onecopy._loader.trainer.dataloader.pinning import Pinner
from onecopy._loader.trainer.dataloader.stats import Stats
from onecopy._loader.trainer.dataloader.stream_recovery import (
    resume_mismatch,
    resumed_segment,
    stream_recoveries,
)
from onecopy._loader.trainer.dataloader.task import Task
from onecopy._loader.transport import dumps
from onecopy._loader.worker import Replay
from onecopy._loader.worker.dataloader import MapFetcher, StreamFetcher, datapipes, restore_state, state_of

_Result = TypeVar("_Result")


_THREADS_WARNING = (
    'batches are loaded off the main thread, with num_workers=0 and seeding="batch", which reseeds the '
    "process's random generators during each. If another thread draws from them meanwhile, as dropout "
    'does, its draws are changed: pass seeding="worker".'
)


class InProcess:
    is_only_waiting = False
    _fetcher: MapFetcher | StreamFetcher

    def __init__(
        self, job: LoaderJob, stats: Stats, pinner: Pinner | None, *, goes_on_after_mismatch: bool
    ) -> None:
        self._job, self._stats, self._pinner = job, stats, pinner
        self._goes_on_after_mismatch = goes_on_after_mismatch
        self._streams_states: rng.GlobalStates | None = None
        self._cells = [0] * 4  # a status page that nobody reads
        self._has_warned = False
        self.worker_ids = [0]

    def _can_reseed(self) -> bool:
        """The generators belong to the process, and the trainer may be using them on the main thread."""
        if not self._job.seeds_batches:
            return False
        if threading.current_thread() is threading.main_thread():
            return True
        if self._job.is_seeding_chosen and not self._has_warned:
            self._has_warned = True
            self._stats.warn_once(_THREADS_WARNING)
        return self._job.is_seeding_chosen

    def _with_own_randomness(self, work: Callable[[bool], _Result]) -> _Result:
        """Keeps the dataset's draws and the trainer's apart, as a worker would. `work` is told if it did."""
        if not self._can_reseed():
            return work(False)
        trainers = rng.GlobalStates()
        try:
            if self._streams_states:
                self._streams_states.restore()
            result = work(True)
            if self._job.is_stream:
                self._streams_states = rng.GlobalStates()
            return result
        finally:
            trainers.restore()

    def _replay(self, recovery: Recovery) -> ReplayResult:
        replay = Replay(recovery, rng.GeneratorTracker({}, has_globals=False))
        for item in replay.items():
            if item.kind == ItemKind.EPOCH_START:
                self._fetcher = StreamFetcher(self._job, pickle.loads(item.content).point, self._cells)
            else:
                replay.count(self._fetcher.fetch(BatchRequest.from_bytes(item.content)).fingerprint or 0)
        return replay.result

    def _resume_stream(self, epoch: Epoch, point: ResumePoint) -> None:
        dataset, goes_on = self._job.dataset, self._goes_on_after_mismatch
        from_start = Recovery([resumed_segment(epoch, point)])
        recoveries = stream_recoveries(epoch, point, from_start, goes_on_after_mismatch=goes_on)
        # There is no fresh copy of the dataset for a second try, so a failed one is undone.
        untouched = dumps(state_of(dataset))
        for recovery in recoveries:
            if (result := self._replay(recovery)) == ReplayResult.SAME:
                return
            if goes_on and recovery is recoveries[-1]:
                self._stats.going_on_despite(result)
                return
            restore_state(dataset, pickle.loads(untouched))
        raise resume_mismatch(result)

    def _open_stream(self, epoch: Epoch, point: ResumePoint, reseeds: bool) -> None:
        if reseeds:
            rng.seed_like_torch(epoch.base_seed, 0)
        if not point.steps:
            self._fetcher = StreamFetcher(self._job, point, self._cells)
        elif not point.is_finished:
            self._resume_stream(epoch, point)

    def begin(self, epoch: Epoch, points: list[ResumePoint]) -> None:
        job, [point] = self._job, points
        datapipes.apply_seed(job.dataset, epoch)
        datapipes.apply_sharding(job.dataset, epoch, 0, 1)
        if not job.is_stream:
            self._fetcher = MapFetcher(job, epoch, point, self._cells)
            return
        # Resuming restores a random state, which must not become the trainer's.
        with rng.preserved() if point.steps else contextlib.nullcontext():
            self._with_own_randomness(functools.partial(self._open_stream, epoch, point))

    def _load(self, request: BatchRequest, reseeds: bool) -> Outcome:
        if isinstance(self._fetcher, MapFetcher):
            self._fetcher.seeds_batches = reseeds
        return self._fetcher.fetch(request)

    def _fetch(self, request: BatchRequest) -> Outcome:
        outcome = self._with_own_randomness(functools.partial(self._load, request))
        return self._pinner.pinned(outcome) if self._pinner else outcome

    def submit(self, task: Task) -> None:
        request = BatchRequest(position=task.position, indices=task.indices, probe=(), excluded={})
        task.result = functools.partial(self._fetch, request)

    def backlog(self, worker_id: int) -> int:
        return 0

    def wait(self, is_done: Callable[[], object]) -> None:
        """The work is done when the result is asked for."""

    def wait_for_replays(self) -> None:
        """`begin` has done the replay."""

    def record_workers(self) -> None:
        pass

    def close(self) -> None:
        pass
