"""Takes the place of the worker pool when num_workers is 0."""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import TypeVar

from onecopy._loader import rng
from onecopy._loader.protocol import BatchRequest, Epoch, LoaderJob, Outcome, ResumePoint
from onecopy._loader.trainer.dataloader.pinning import Pinner
from onecopy._loader.trainer.dataloader.stats import Stats
from onecopy._loader.trainer.dataloader.task import Task
from onecopy._loader.transport import StatusCells
from onecopy._loader.worker.dataloader import MapFetcher, StreamFetcher, datapipes

_Result = TypeVar("_Result")


_THREADS_WARNING = (
    'batches are loaded off the main thread, with num_workers=0 and seeding="batch", which reseeds the '
    "process's random generators during each. If another thread draws from them meanwhile, as dropout "
    'does, its draws are changed: pass seeding="worker".'
)


class InProcess:
    is_only_waiting = False

    def __init__(self, job: LoaderJob, stats: Stats, pinner: Pinner | None) -> None:
        self._job, self._stats, self._pinner = job, stats, pinner
        self._streams_states: rng.GlobalStates | None = None
        self._has_warned = False
        self.worker_ids = [0]

    def _with_own_randomness(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """Keeps the dataset's draws and the trainer's apart, as a worker would."""
        if not self._job.seeds_batches:
            return work(*arguments)
        if not self._has_warned and threading.current_thread() is not threading.main_thread():
            self._has_warned = True
            self._stats.warn_once(_THREADS_WARNING)
        trainers = rng.GlobalStates()
        try:
            if self._streams_states:
                self._streams_states.restore()
            result = work(*arguments)
            if self._job.is_stream:
                self._streams_states = rng.GlobalStates()
            return result
        finally:
            trainers.restore()

    def _open_stream(self, epoch: Epoch, point: ResumePoint, cells: StatusCells) -> StreamFetcher:
        if self._job.seeds_batches:
            rng.seed_like_torch(epoch.base_seed, 0)
        fetcher = StreamFetcher(self._job, epoch, point, cells)
        fetcher.replay(point.steps)
        return fetcher

    def begin(self, epoch: Epoch, points: list[ResumePoint]) -> None:
        job, [point] = self._job, points
        cells = [0] * 4  # a status page that nobody reads
        datapipes.apply_seed(job.dataset, epoch)
        datapipes.apply_sharding(job.dataset, epoch, 0, 1)
        self._fetcher: MapFetcher | StreamFetcher
        if not job.is_stream:
            self._fetcher = MapFetcher(job, epoch, point, cells)
            return
        # Resuming restores a random state, which must not become the trainer's.
        with rng.preserved() if point.steps else contextlib.nullcontext():
            self._fetcher = self._with_own_randomness(self._open_stream, epoch, point, cells)

    def _fetch(self, request: BatchRequest) -> Outcome:
        outcome = self._with_own_randomness(self._fetcher.fetch, request)
        return self._pinner.pinned(outcome) if self._pinner else outcome

    def submit(self, task: Task) -> None:
        request = BatchRequest(
            request_id=0, position=task.position, indices=task.indices, probe=(), excluded={}
        )
        task.result = functools.partial(self._fetch, request)

    def backlog(self, worker_id: int) -> int:
        return 0

    def wait(self, is_done: Callable[[], object]) -> None:
        """The work is done when the result is asked for."""

    def record_workers(self) -> None:
        pass

    def close(self) -> None:
        pass
