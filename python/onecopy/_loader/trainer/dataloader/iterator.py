"""One pass over a loader; with persistent workers, one after another."""

import contextlib
import time
import warnings
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import DataLoader

from onecopy._errors import LoaderError
from onecopy._loader import rng
from onecopy._loader.protocol import Epoch, LoaderJob, Outcome, OutcomeKind, ResumePoint
from onecopy._loader.trainer.dataloader import pinning
from onecopy._loader.trainer.dataloader.in_process import InProcess
from onecopy._loader.trainer.dataloader.index_stream import IndexStream
from onecopy._loader.trainer.dataloader.pool import PoolOptions, WorkerPool
from onecopy._loader.trainer.dataloader.progress import (
    Progress,
    ResumeMismatch,
    layout_of,
    rank_and_world_size,
)
from onecopy._loader.trainer.dataloader.schedules import MapSchedule, StreamSchedule, Workers
from onecopy._loader.trainer.dataloader.stats import Stats
from onecopy._loader.worker.dataloader import pitfalls


def _make_workers(loader: DataLoader[Any], job: LoaderJob, options: PoolOptions, stats: Stats) -> Workers:
    pinner = pinning.pinner_for(loader)
    if not loader.num_workers:
        assert loader.timeout == 0, "a loader with num_workers=0 requires timeout == 0"
        return InProcess(job, stats, pinner, goes_on_after_mismatch=options.goes_on_after_mismatch)
    assert loader.prefetch_factor, "prefetch_factor must be greater than 0 with workers"
    return WorkerPool(job, options, stats, pinner)


def _exception_of(outcome: Outcome) -> BaseException:
    """Takes the exception out. Nothing else may refer to it: a cycle through its traceback would keep the
    workers alive."""
    error: BaseException = outcome.value
    outcome.value = None
    if isinstance(error, ExceptionWrapper):
        try:
            error.reraise()  # type: ignore[no-untyped-call]
        except Exception as rebuilt:
            return rebuilt.with_traceback(None)
    if outcome.origin:
        vars(error).setdefault("__notes__", []).append(f"It came from {outcome.origin}.")
    return error


def _close(workers: "weakref.ref[Workers]") -> None:
    if alive := workers():
        alive.close()


class LoaderIterator(Iterator[Any]):
    has_workers = False

    def __init__(self, loader: DataLoader[Any], job: LoaderJob, options: PoolOptions, stats: Stats) -> None:
        self._job, self._stats = job, stats
        self._goes_on_after_mismatch = options.goes_on_after_mismatch
        self._index_sampler = loader._index_sampler
        self._is_persistent = loader.persistent_workers
        self._settings = pitfalls.settings(self._job) if self._is_persistent else {}
        self._progress: Progress | None = None
        self.workers = _make_workers(loader, job, options, stats)
        self.has_workers = True
        # At exit. It holds them weakly, since the dataset or collate_fn may lead back to this iterator.
        weakref.finalize(self, _close, weakref.ref(self.workers))

    def _shutdown_workers(self) -> None:
        if self.has_workers:
            self.has_workers = False
            self.workers.close()

    __del__ = _shutdown_workers

    @contextlib.contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._shutdown_workers()
            raise

    def begin(self, loader: DataLoader[Any], saved: Progress | None) -> Progress:
        """Starts an epoch, or resumes one. After a ResumeMismatch this iterator has no workers."""
        if self._progress:
            warning = pitfalls.unseen_changes_warning(self._settings, pitfalls.settings(self._job))
            if warning:
                self._stats.warn_once(warning)
        self._delivered, self._reported_length = 0, loader._IterableDataset_len_called
        with self._closing_on_error():
            if saved and not saved.is_finished:
                self._progress = self._resume(loader, saved)
            else:
                self._progress = self._start(loader, saved)
        return self._progress

    def _start(self, loader: DataLoader[Any], saved: Progress | None) -> Progress:
        progress = Progress(
            layout_of(loader), rank_and_world_size()[0], points=[ResumePoint()] * max(1, loader.num_workers)
        )
        indices = IndexStream(loader, progress)
        is_seeded_apart = saved is not None and indices.is_seeded_apart(saved, progress.rank)
        if saved:
            if not is_seeded_apart:
                indices.restore_generators(saved)
            indices.restore_sampler(saved)
        earlier = saved or self._progress
        keeps_seed = bool(self._is_persistent and earlier and earlier.opening)
        if earlier and keeps_seed:
            progress.base_seed, progress.age = earlier.base_seed, earlier.age + 1
            if saved:
                self._move_seed_on(progress, progress.rank if is_seeded_apart else 0)
        indices.start(keeps_seed=keeps_seed)
        if saved and saved.sampler_state and indices.is_empty():  # its state was "at the end of that epoch"
            indices.start(keeps_seed=True)
        self._schedule_epoch(loader, progress, indices)
        return progress

    def _move_seed_on(self, progress: Progress, rank: int) -> None:
        """New workers would repeat the first draws of those that were seeded once, and have drawn since."""
        if not self._job.seeds_batches and self._job.num_workers:
            progress.base_seed = (
                rng.derive_seed(progress.base_seed, progress.age, progress.position, rank) % 2**63
            )

    def _check_workers(self, progress: Progress, rank: int) -> None:
        workers = max(1, self._job.num_workers)
        if self._job.is_stream and progress.rank != rank and not self._goes_on_after_mismatch:
            raise ResumeMismatch(
                f"rank {rank} loads the loader state of rank {progress.rank}, which read another stream. "
                "Save each rank's state."
            )
        if len(progress.points) != workers:
            if any(point.snapshot for point in progress.points):
                raise ResumeMismatch(
                    f"the dataset's own state was saved for each of {len(progress.points)} workers, and this "
                    f"loader has {workers}. Resume with the same."
                )
            progress.points = [ResumePoint()] * workers

    def _resume(self, loader: DataLoader[Any], progress: Progress) -> Progress:
        rank, world_size = rank_and_world_size()
        self._check_workers(progress, rank)
        indices = IndexStream(loader, progress)
        indices.adapt(rank, world_size)
        if not self._job.is_stream and not progress.is_unstarted:
            self._move_seed_on(progress, rank)
        with indices.resuming():
            self._schedule_epoch(loader, progress, indices, is_resumed=True)
        if self._job.is_stream:
            self.workers.wait_for_replays()
        return progress

    def _schedule_epoch(
        self, loader: DataLoader[Any], progress: Progress, indices: IndexStream, *, is_resumed: bool = False
    ) -> None:
        job = self._job
        rank, world_size = rank_and_world_size()
        substitutes = indices.peek_substitutes() if job.skips_errors and not job.is_stream else ()
        if is_resumed and not job.is_stream:
            indices.skip_delivered(rank)
        progress.rank = rank
        epoch = Epoch(progress.base_seed, progress.age, rank, world_size, progress.shared_seed, substitutes)
        self.workers.begin(epoch, progress.points)
        depth = (loader.prefetch_factor or 0) if loader.num_workers else 0
        self._indices = indices
        self._schedule: MapSchedule | StreamSchedule
        if job.is_stream:
            self._schedule = StreamSchedule(self.workers, progress, depth, loader.in_order)
        else:
            self._schedule = MapSchedule(self.workers, indices, progress, depth, loader.in_order)

    def _finish(self, progress: Progress) -> NoReturn:
        if not progress.is_finished:
            self._indices.record_end()
            if not self._is_persistent:
                self._shutdown_workers()
        raise StopIteration

    def _next_outcome(self) -> Outcome | None:
        if not self.has_workers:
            raise LoaderError("this iterator's workers are gone. Call iter() on the loader again.")
        started = time.perf_counter()
        try:
            return self._schedule.next()
        except BaseException:
            # Anything else may have come in the middle of a message.
            if not self.workers.is_only_waiting:
                self._shutdown_workers()
            raise
        finally:
            self._stats.wait_seconds += time.perf_counter() - started

    def __next__(self) -> Any:
        if not torch._C._autograd._profiler_enabled():  # naming the event costs more than a small batch
            return self._next_batch()
        with torch.autograd.profiler.record_function(f"enumerate(DataLoader)#{type(self).__name__}.__next__"):
            return self._next_batch()

    def _next_batch(self) -> Any:
        assert self._progress
        outcome = None
        while outcome is None or outcome.kind == OutcomeKind.END:  # the end of one worker's stream
            if self._progress.is_finished or (outcome := self._next_outcome()) is None:
                self._finish(self._progress)
            for reason in outcome.skipped:
                self._stats.count_skipped(reason)
        if outcome.kind == OutcomeKind.ERROR:
            raise _exception_of(outcome)
        self._stats.batches += 1
        self._delivered += 1
        if self._reported_length is not None and self._delivered > self._reported_length:
            warnings.warn(
                f"Length of IterableDataset {self._job.dataset} was reported to be {self._reported_length}, "
                "but more batches have come. Check that each worker reads only its own share.",
                stacklevel=3,
            )
        return outcome.value

    def __len__(self) -> int:
        return len(self._index_sampler)
