"""A worker of onecopy.DataLoader: takes requests, and sends batches."""

import pickle
import signal
from collections.abc import Callable

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import worker as torch_worker

from onecopy._loader import rng
from onecopy._loader.protocol import (
    BatchReply,
    BatchRequest,
    BeginEpoch,
    EpochBegan,
    LoaderJob,
    LoaderRequest,
    Notice,
    Outcome,
    OutcomeKind,
)
from onecopy._loader.transport import PHASE, REQUEST, WHOLE_BATCH, EncodedBatch, Phase
from onecopy._loader.worker import MemoryGuard, TrainerLink, give_own_positions, unsendable_error
from onecopy._loader.worker.dataloader import datapipes, pitfalls
from onecopy._loader.worker.dataloader.fetching import MapFetcher, StreamFetcher, describe_samples
from onecopy._run import notices

_Trainer = TrainerLink[LoaderRequest, BatchReply]


class _Worker:
    def __init__(self, trainer: _Trainer) -> None:
        self._trainer, self._cells = trainer, trainer.cells
        self._failure: Exception | None = None
        self._job: LoaderJob | None = None
        self._unseeded: rng.GeneratorStates = {}

    def _set_up(self, job: LoaderJob, begin: BeginEpoch) -> None:
        epoch, worker_id = begin.epoch, begin.worker_id
        seed = epoch.base_seed + worker_id
        torch.set_num_threads(1)
        torch.manual_seed(seed)  # accelerators too, for datasets that use one
        rng.seed_like_torch(epoch.base_seed, worker_id)
        datapipes.apply_seed(job.dataset, epoch)
        torch_worker._worker_info = torch_worker.WorkerInfo(
            id=worker_id, num_workers=job.num_workers, seed=seed, dataset=job.dataset
        )
        datapipes.apply_sharding(job.dataset, epoch, worker_id, job.num_workers)
        if not job.is_stream:
            give_own_positions(job.parts())
        # A stream's own generator is often there to shuffle alike in every worker.
        is_watched = worker_id == 0 and not job.is_stream and not begin.states
        before = pitfalls.own_states(job) if is_watched else {}
        if job.worker_init_fn is not None:
            job.worker_init_fn(worker_id)
        after = pitfalls.own_states(job) if before else {}
        self._unseeded = {path: state for path, state in before.items() if after.get(path) == state}
        self._first_random_state = rng.capture()
        self._generators = rng.GeneratorTracker(job.parts(), has_globals=not job.seeds_batches)
        self._unrestored = {} if self._generators.restore(begin.states) else begin.states

    def _begin(self, load_job: Callable[[], LoaderJob], begin: BeginEpoch) -> None:
        epoch, point = begin.epoch, begin.point
        if self._job is None:
            self._worker_id = begin.worker_id
            job = load_job()
            self._guard = MemoryGuard(begin.memory, self._cells, measures_at_once=True)
            self._cells[PHASE] = Phase.PREPARING
            self._set_up(job, begin)
            self._job = job
        else:
            datapipes.apply_seed(self._job.dataset, epoch)
        job = self._job
        self._generators.look_again()
        self._trainer.send(EpochBegan(self._generators.changes()))
        self._fetcher: MapFetcher | StreamFetcher
        if not job.is_stream:
            self._fetcher = MapFetcher(job, epoch, point, self._cells)
            return
        if job.seeds_batches and epoch.age:
            # From the state that worker_init_fn left, so that workers which it made alike stay alike.
            rng.seed_all(rng.derive_seed(rng.to_plain(self._first_random_state), epoch.age))
        self._fetcher = StreamFetcher(job, epoch, point, self._cells)
        last = self._fetcher.replay(point.steps)
        if last and point.fingerprint not in (None, self._encode(last).fingerprint()):
            notices.not_reproducible("a replacement worker's stream gave other data")
            self._trainer.send(
                Notice(
                    "a replacement worker replayed its stream, and got other data than the first time, so "
                    "samples may be lost or repeated. Give the dataset state_dict and load_state_dict."
                )
            )

    def _encode(self, outcome: Outcome, request: BatchRequest | None = None) -> EncodedBatch:
        if outcome.kind == OutcomeKind.ERROR:
            error = outcome.value
            where = f"in DataLoader worker process {self._worker_id}"
            wrapper = ExceptionWrapper((type(error), error, error.__traceback__), where)
            if outcome.origin:
                wrapper.exc_msg += f"It came from {outcome.origin}.\n"
            return EncodedBatch(wrapper, is_like_torch=False)
        try:
            return EncodedBatch(outcome.value, is_like_torch=False)
        except Exception as cause:
            outcome.kind, origin = OutcomeKind.ERROR, "this worker's stream"
            if self._job and request and request.indices:
                origin = describe_samples(pickle.loads(request.indices), self._job.is_batched, WHOLE_BATCH)
            return EncodedBatch(unsendable_error(cause, origin, self._worker_id), is_like_torch=False)

    def _fetch(self, request: BatchRequest) -> tuple[Outcome, rng.GeneratorStates]:
        if self._failure:
            return Outcome(OutcomeKind.ERROR, self._failure), {}
        if self._unrestored and isinstance(self._fetcher, MapFetcher):
            self._fetcher.fetch(request)  # which makes the generators that are made on first use
            self._generators.restore(self._unrestored)
            self._unrestored = {}
        outcome, states = self._fetcher.fetch(request), self._generators.changes()
        if used := [path for path in states if path in self._unseeded]:
            self._trainer.send(Notice(pitfalls.repeated_draws_warning(used)))
            self._unseeded = {}
        return outcome, states

    def _send_batch(self, request: BatchRequest) -> None:
        self._cells[REQUEST] = request.request_id
        outcome, states = self._fetch(request)
        encoded, point = self._encode(outcome, request), outcome.point
        if point and outcome.kind == OutcomeKind.BATCH and point.steps > point.snapshot_steps:
            point = point._replace(fingerprint=encoded.fingerprint())
        self._trainer.send_batch(
            encoded, BatchReply(request.request_id, outcome.kind, outcome.skipped, point, states)
        )

    def _should_exit(self) -> bool:
        if self._failure:
            return False
        guard = self._guard
        planned_exit = guard.reason_to_exit(self._fetcher.replay_seconds, is_needed=self._trainer.is_needed)
        if planned_exit:
            self._trainer.send(planned_exit)
        elif guard.warning:
            self._trainer.send(Notice(guard.warning))
            guard.warning = None
        return planned_exit is not None

    def serve(self, load_job: Callable[[], LoaderJob]) -> None:
        while True:
            message = self._trainer.receive()
            if isinstance(message, BeginEpoch):
                try:
                    self._failure = None
                    self._begin(load_job, message)
                except Exception as error:
                    self._failure = error
                self._cells[PHASE] = Phase.IDLE
                continue
            self._send_batch(message)
            self._trainer.finish_batch()
            self._cells[PHASE] = Phase.IDLE
            if self._should_exit():
                return


def run_loader_worker(load_job: Callable[[], LoaderJob], trainer: _Trainer) -> None:
    trainer.status.take_crash_dumps()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Ctrl-C is the trainer's to handle. A handler, unlike SIG_IGN, is not passed on to our children.
    signal.signal(signal.SIGINT, lambda *_: None)
    trainer.unblock_signals()
    _Worker(trainer).serve(load_job)
