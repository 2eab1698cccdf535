"""A worker process: takes orders, and sends batches."""

import contextlib
import os
import signal
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import worker as torch_worker

from onecopy import _core
from onecopy._errors import ArgumentTypeError
from onecopy._loader import datapipes, pitfalls, randomness, storages
from onecopy._loader.channel import Channel
from onecopy._loader.fetching import MapFetcher, StreamFetcher
from onecopy._loader.memory_guard import MemoryGuard
from onecopy._loader.messages import Begin, Job, Kind, Order, Outcome
from onecopy._loader.pickling import Pickled
from onecopy._loader.slabs import MAX_BUFFERS, SlabWriter
from onecopy._loader.status import PHASE, TICKET, Phase, StatusPage
from onecopy._os.memory import volunteer_for_out_of_memory_killer

_KEPT_FREE_MEMORY = 512 << 20


def _collate_into(slabs: SlabWriter) -> None:
    """default_collate, and the collate functions copied from it, ask torch for shared memory."""
    pid = os.getpid()

    def new_shared(_: object, size: int, *, device: Any = "cpu") -> Any:
        is_ours = torch.device(device).type == "cpu" and os.getpid() == pid
        memory = slabs.allocate(size) if is_ours else None
        if memory is None:
            return storages.Untyped(size, device=device)
        return storages.untyped_storage(torch.from_numpy(memory))

    storages.Untyped._new_shared = classmethod(new_shared)


def _fingerprint(pickled: Pickled) -> int:
    value = zlib.crc32(pickled.body)
    for buffer in pickled.buffers:
        value = zlib.crc32(buffer[len(buffer) // 2 :][:1024], value)
    return value


class _Worker:
    def __init__(self, channel: Channel, cells: Any) -> None:
        self._channel, self._cells = channel, cells
        self._slabs = SlabWriter()
        self._failure: Exception | None = None
        self._job: Job | None = None
        _collate_into(self._slabs)

    def _warn(self, message: str) -> None:
        self._channel.send(("warning", message))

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
        # A stream's own generator is often there to shuffle alike in every worker.
        before = pitfalls.own_generators(job) if worker_id == 0 and not job.is_stream else {}
        if job.worker_init_fn is not None:
            job.worker_init_fn(worker_id)
        after = pitfalls.own_generators(job) if before else {}
        if unseeded := [path for path, state in before.items() if after.get(path) == state]:
            self._warn(pitfalls.repeated_draws_warning(unseeded))
        self._first_random_state = randomness.capture()
        if begin.random_state is not None:
            randomness.restore(randomness.from_plain(begin.random_state))
        elif begin.restarts and not job.is_stream:  # or it would draw again what its predecessor drew
            randomness.seed_all(randomness.derive_seed(seed, begin.restarts))

    def _begin(self, load_job: Callable[[], Job], begin: Begin) -> None:
        epoch, point = begin.epoch, begin.point
        if self._job is None:
            self._worker_id, self._guard = begin.worker_id, MemoryGuard(begin.memory_limit, self._cells)
            job = load_job()
            self._cells[PHASE] = Phase.PREPARING
            self._set_up(job, begin)
            self._job = job
        else:
            datapipes.apply_seed(self._job.dataset, epoch)
        job = self._job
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
        if last and point.fingerprint not in (None, _fingerprint(self._pickle(last))):
            self._warn(
                "a replacement worker replayed its stream, and got other data than the first time, so "
                "samples may be lost or repeated. Give the dataset state_dict and load_state_dict."
            )

    def _pickle(self, outcome: Outcome) -> Pickled:
        if outcome.kind == Kind.ERROR:
            error = outcome.value
            where = f"in DataLoader worker process {self._worker_id}"
            wrapper = ExceptionWrapper((type(error), error, error.__traceback__), where)
            wrapper.exc_msg += f"It came from {outcome.culprit}.\n" if outcome.culprit else ""
            return Pickled(wrapper)
        try:
            return Pickled(outcome.value, MAX_BUFFERS)
        except Exception as cause:
            outcome.kind = Kind.ERROR
            outcome.value = ArgumentTypeError(
                f"a batch cannot be sent to the trainer: {cause}. Leave that object out of the samples."
            )
            return self._pickle(outcome)

    def _fill(self, order: Order) -> None:
        self._cells[TICKET] = order.ticket
        outcome = Outcome(Kind.ERROR, self._failure) if self._failure else self._fetcher.fetch(order)
        pickled, point = self._pickle(outcome), outcome.point
        if point and outcome.kind == Kind.BATCH and point.steps > point.snapshot_steps:
            point = point._replace(fingerprint=_fingerprint(pickled))
        parcel, descriptors = self._slabs.pack(pickled)
        reply = "batch", order.ticket, int(outcome.kind), tuple(parcel), outcome.skipped, point
        self._channel.send(reply, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def _should_leave(self) -> bool:
        if self._failure:
            return False
        if self._guard.should_recycle(self._fetcher.replay_seconds):
            self._channel.send(("recycle", randomness.to_plain(randomness.capture())))
            return True
        if self._guard.warning:
            self._warn(self._guard.warning)
            self._guard.warning = None
        return False

    def serve(self, load_job: Callable[[], Job]) -> None:
        while received := self._channel.receive(wait=True):
            message = received[0]
            if isinstance(message, Begin):
                try:
                    self._failure = None
                    self._begin(load_job, message)
                except Exception as error:
                    self._failure = error
            else:
                self._slabs.take_back(message[1])
                self._fill(Order(*message[0]))
                self._cells[PHASE] = Phase.IDLE
                if self._should_leave():
                    return
            self._cells[PHASE] = Phase.IDLE


def run_worker(load_job: Callable[[], Job], socket: int, status_file: int) -> None:
    status = StatusPage(status_file)
    status.take_stack_dumps()
    volunteer_for_out_of_memory_killer()
    _core.keep_freed_memory(_KEPT_FREE_MEMORY)
    # Ctrl-C is the trainer's to handle. A handler, unlike SIG_IGN, is not passed on to our children.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    with contextlib.suppress(ConnectionError):  # the trainer has hung up
        _Worker(Channel(socket), status.cells).serve(load_job)
