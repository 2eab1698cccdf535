"""A worker of onecopy.DataLoader: takes requests, and sends batches."""

import pickle
import signal
from collections.abc import Callable

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import worker as torch_worker

from onecopy._loader import rng
from onecopy._loader.protocol import (
    BatchRequest,
    BeginEpoch,
    Epoch,
    ItemKind,
    LoaderJob,
    Notice,
    Outcome,
    OutcomeKind,
    ReplayResult,
    ResumePoint,
    WorkerSetup,
)
from onecopy._loader.transport import PHASE, WHOLE_BATCH, EncodedBatch, Phase
from onecopy._loader.worker import (
    Session,
    TrainerLink,
    give_own_positions,
    init_with_other_seeds,
    serve_stream_hooks,
    unsendable_error,
)
from onecopy._loader.worker.dataloader import datapipes, pitfalls
from onecopy._loader.worker.dataloader.fetching import MapFetcher, StreamFetcher, describe_samples


class _Worker:
    def __init__(self, setup: WorkerSetup, trainer: TrainerLink) -> None:
        self._setup, self._trainer = setup, trainer
        self._job: LoaderJob | None = None
        self._fetcher: MapFetcher | StreamFetcher | None = None
        # Every request is answered with it: for good if the set-up failed, or else for this epoch.
        self._failure: Exception | None = None
        self._unseeded: rng.GeneratorStates = {}
        self._has_begun = self._has_ended = False
        self._sent_point: ResumePoint | None = None

    def _open_session(self, job: LoaderJob | None) -> None:
        generators = rng.GeneratorTracker(
            job.parts() if job else {}, has_globals=job is not None and not job.seeds_batches
        )
        self._session = Session(
            self._setup,
            self._trainer,
            generators,
            is_stream=job is not None and job.is_stream,
            has_init=job is not None and job.worker_init_fn is not None,
            measures_at_once=True,
        )
        serve_stream_hooks(self._session, takes_positions=False)

    def _set_up(self, job: LoaderJob) -> None:
        epoch, worker_id = self._setup.details, self._setup.worker_id
        assert isinstance(epoch, Epoch)
        if job.prepare:
            job.prepare()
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
        is_watched = worker_id == 0 and not job.is_stream and not self._session.is_replaying
        before = pitfalls.own_states(job) if is_watched else {}
        if job.worker_init_fn is not None and self._setup.salt:
            init_with_other_seeds(job.worker_init_fn, self._setup.salt, worker_id)
        elif job.worker_init_fn is not None:
            job.worker_init_fn(worker_id)
        after = pitfalls.own_states(job) if before else {}
        self._unseeded = {path: state for path, state in before.items() if after.get(path) == state}
        self._first_random_state = rng.capture()

    def _start(self, load_job: Callable[[], LoaderJob]) -> None:
        try:
            job = load_job()
        except Exception as error:
            self._open_session(None)
            self._fail(error)
            return
        self._open_session(job)
        self._trainer.cells[PHASE] = Phase.PREPARING
        try:
            self._set_up(job)
            self._job = job
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._failure = error
        if self._session.is_replaying:  # the error says more than the difference would
            self._session.end_replay(ReplayResult.FAILED)

    def _begin_epoch(self, job: LoaderJob, begin: BeginEpoch) -> None:
        epoch, cells = begin.epoch, self._trainer.cells
        if self._has_begun or epoch != self._setup.details:
            datapipes.apply_seed(job.dataset, epoch)
        if self._has_begun:
            self._session.replay.epochs_seeds.clear()
        self._failure, self._has_begun = None, True
        if not job.is_stream:
            self._fetcher = fetcher = MapFetcher(job, epoch, begin.point, cells)
            if fetcher.is_stateful:
                self._session.generators.add("state_dict", lambda: fetcher.snapshot, fetcher.restore)
            return
        if job.seeds_batches and epoch.age:
            # From the state that worker_init_fn left, so that workers which it made alike stay alike.
            rng.seed_all(rng.derive_seed(rng.to_plain(self._first_random_state), epoch.age))
        self._fetcher = StreamFetcher(job, begin.point, cells, self._session.generators)

    def _encode(self, outcome: Outcome, request: BatchRequest) -> EncodedBatch:
        worker_id = self._setup.worker_id
        if outcome.kind == OutcomeKind.ERROR:
            error = outcome.value
            where = f"in DataLoader worker process {worker_id}"
            wrapper = ExceptionWrapper((type(error), error, error.__traceback__), where)
            if outcome.origin:
                wrapper.exc_msg += f"It came from {outcome.origin}.\n"
            return EncodedBatch(wrapper, is_like_torch=False)
        try:
            return EncodedBatch(outcome.value, is_like_torch=False)
        except Exception as cause:
            outcome.kind, origin = OutcomeKind.ERROR, "this worker's stream"
            if self._job and request.indices:
                origin = describe_samples(pickle.loads(request.indices), self._job.is_batched, WHOLE_BATCH)
            return EncodedBatch(unsendable_error(cause, origin, worker_id), is_like_torch=False)

    def _changes_of(self, point: ResumePoint | None) -> dict[str, object] | None:
        """Returns the fields that the trainer lacks. A snapshot has kilobytes, and often stays the same."""
        if point is None or self._session.is_replaying:
            return None
        before, self._sent_point = self._sent_point, point
        if before is None:
            return point._asdict()
        return {
            name: new for name, new, old in zip(point._fields, point, before, strict=True) if new is not old
        }

    def _answer_request(self, request: BatchRequest) -> None:
        if self._failure or not self._fetcher:
            outcome = Outcome(OutcomeKind.ERROR, self._failure)
        else:
            outcome = self._fetcher.fetch(request)
        if outcome.point and isinstance(self._fetcher, StreamFetcher):
            outcome.point = outcome.point._replace(seeds=tuple(self._session.replay.epochs_seeds))
        encoded = self._encode(outcome, request)
        self._has_ended = outcome.kind == OutcomeKind.END
        self._session.has_snapshot = outcome.point is not None and outcome.point.has_proven_snapshot
        changed = self._session.answer(
            encoded,
            encoded.fingerprint() if outcome.fingerprint is None else outcome.fingerprint,
            is_last=self._has_ended,
            details=(int(outcome.kind), outcome.skipped, self._changes_of(outcome.point)),
        )
        if self._unseeded and (used := [path for path in changed if path in self._unseeded]):
            self._trainer.send(Notice(pitfalls.repeated_draws_warning(used)))
            self._unseeded = {}

    def _answer_epoch_start(self, begin: BeginEpoch) -> None:
        self._has_ended = self._session.has_snapshot = False
        self._sent_point = None
        try:
            if self._job:
                self._begin_epoch(self._job, begin)
        except Exception as error:
            self._fail(error)
        self._session.answer(EncodedBatch(None, is_like_torch=False), 0)

    def serve(self, load_job: Callable[[], LoaderJob]) -> None:
        self._start(load_job)
        while item := self._session.next_item():
            if item.kind == ItemKind.EPOCH_START:
                self._answer_epoch_start(pickle.loads(item.content))
            elif not self._has_ended:
                self._answer_request(BatchRequest.from_bytes(item.content))


def run_loader_worker(load_job: Callable[[], LoaderJob], trainer: TrainerLink) -> None:
    trainer.status.take_crash_dumps()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Ctrl-C is the trainer's to handle. A handler, unlike SIG_IGN, is not passed on to our children.
    signal.signal(signal.SIGINT, lambda *_: None)
    trainer.unblock_signals()
    setup = trainer.receive()
    assert isinstance(setup, WorkerSetup)
    _Worker(setup, trainer).serve(load_job)
