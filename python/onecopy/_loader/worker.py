"""A worker of onecopy.DataLoader: takes orders, and sends batches."""

import pickle
import signal
from collections.abc import Callable

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import worker as torch_worker

from onecopy._loader import datapipes, generators, pitfalls, randomness
from onecopy._loader.encoding import Encoded
from onecopy._loader.fetching import MapFetcher, StreamFetcher, describe_samples
from onecopy._loader.memory_guard import MemoryGuard
from onecopy._loader.messages import Began, Begin, Job, Kind, Notice, Order, Outcome, Reply
from onecopy._loader.open_files import give_own_positions
from onecopy._loader.status import PHASE, TICKET, WHOLE_BATCH, Phase
from onecopy._loader.trainer_end import TrainerEnd, unsendable
from onecopy._run import notices


class _Worker:
    def __init__(self, trainer: TrainerEnd) -> None:
        self._trainer, self._cells = trainer, trainer.cells
        self._failure: Exception | None = None
        self._job: Job | None = None
        self._unseeded: generators.States = {}

    def _set_up(self, job: Job, begin: Begin) -> None:
        epoch, worker_id = begin.epoch, begin.worker_id
        seed = epoch.base_seed + worker_id
        torch.set_num_threads(1)
        torch.manual_seed(seed)  # accelerators too, for datasets that use one
        randomness.seed_like_torch(epoch.base_seed, worker_id)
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
        self._first_random_state = randomness.capture()
        self._generators = generators.Tracker(job.parts(), has_globals=not job.seeds_batches)
        self._unrestored = {} if self._generators.restore(begin.states) else begin.states

    def _begin(self, load_job: Callable[[], Job], begin: Begin) -> None:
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
        self._trainer.send(Began(self._generators.changes()))
        self._fetcher: MapFetcher | StreamFetcher
        if not job.is_stream:
            self._fetcher = MapFetcher(job, epoch, point, self._cells)
            return
        if job.seeds_batches and epoch.age:
            # From the state that worker_init_fn left, so that workers which it made alike stay alike.
            randomness.seed_all(
                randomness.derive_seed(randomness.to_plain(self._first_random_state), epoch.age)
            )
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

    def _encode(self, outcome: Outcome, order: Order | None = None) -> Encoded:
        if outcome.kind == Kind.ERROR:
            error = outcome.value
            where = f"in DataLoader worker process {self._worker_id}"
            wrapper = ExceptionWrapper((type(error), error, error.__traceback__), where)
            wrapper.exc_msg += f"It came from {outcome.culprit}.\n" if outcome.culprit else ""
            return Encoded(wrapper, is_like_torch=False)
        try:
            return Encoded(outcome.value, is_like_torch=False)
        except Exception as cause:
            outcome.kind, culprit = Kind.ERROR, "this worker's stream"
            if self._job and order and order.indices:
                culprit = describe_samples(pickle.loads(order.indices), self._job.is_batched, WHOLE_BATCH)
            return Encoded(unsendable(cause, culprit, self._worker_id), is_like_torch=False)

    def _fetch(self, order: Order) -> tuple[Outcome, generators.States]:
        if self._failure:
            return Outcome(Kind.ERROR, self._failure), {}
        if self._unrestored and isinstance(self._fetcher, MapFetcher):
            self._fetcher.fetch(order)  # which makes the generators that are made on first use
            self._generators.restore(self._unrestored)
            self._unrestored = {}
        outcome, states = self._fetcher.fetch(order), self._generators.changes()
        if used := [path for path in states if path in self._unseeded]:
            self._trainer.send(Notice(pitfalls.repeated_draws_warning(used)))
            self._unseeded = {}
        return outcome, states

    def _fill(self, order: Order) -> None:
        self._cells[TICKET] = order.ticket
        outcome, states = self._fetch(order)
        encoded, point = self._encode(outcome, order), outcome.point
        if point and outcome.kind == Kind.BATCH and point.steps > point.snapshot_steps:
            point = point._replace(fingerprint=encoded.fingerprint())
        self._trainer.send_batch(encoded, Reply(order.ticket, outcome.kind, outcome.skipped, point, states))

    def _should_leave(self) -> bool:
        if self._failure:
            return False
        guard = self._guard
        if leaving := guard.reason_to_leave(self._fetcher.replay_seconds, is_needed=self._trainer.is_needed):
            self._trainer.send(leaving)
        elif guard.warning:
            self._trainer.send(Notice(guard.warning))
            guard.warning = None
        return leaving is not None

    def serve(self, load_job: Callable[[], Job]) -> None:
        while True:
            message = self._trainer.receive()
            if isinstance(message, Begin):
                try:
                    self._failure = None
                    self._begin(load_job, message)
                except Exception as error:
                    self._failure = error
                self._cells[PHASE] = Phase.IDLE
                continue
            self._fill(message)
            self._trainer.finish_batch()
            self._cells[PHASE] = Phase.IDLE
            if self._should_leave():
                return


def run_worker(load_job: Callable[[], Job], trainer: TrainerEnd) -> None:
    trainer.status.take_crash_dumps()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Ctrl-C is the trainer's to handle. A handler, unlike SIG_IGN, is not passed on to our children.
    signal.signal(signal.SIGINT, lambda *_: None)
    trainer.unblock_signals()
    _Worker(trainer).serve(load_job)
