"""Turns requests into batches, in a worker or, with no workers, in the trainer itself."""

import collections
import contextlib
import functools
import inspect
import pickle
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data._utils.fetch import _MapDatasetFetcher

from onecopy._errors import LoaderError
from onecopy._loader import rng
from onecopy._loader.protocol import (
    CHECKED_BATCHES,
    BatchRequest,
    Epoch,
    LoaderJob,
    Outcome,
    OutcomeKind,
    ResumePoint,
    chain_checksum,
)
from onecopy._loader.transport import OFFSET, PHASE, WHOLE_BATCH, Phase, StatusCells, dumps
from onecopy._loader.worker.dataloader.fingerprints import fingerprint_of

_MAX_FAILURES_IN_A_ROW = 100
# Older releases ignore __getitems__.
_TORCH_GETS_MANY = "__getitems__" in _MapDatasetFetcher.fetch.__code__.co_names


@functools.lru_cache(maxsize=256)
def _needs_arguments(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return True
    except ValueError:  # it has no signature to read
        pass
    return False


def is_stateful(value: object) -> bool:
    """Tells whether it can save its state. It cannot if its state_dict needs arguments, as those of litdata's
    and MosaicML's datasets do."""
    save = getattr(value, "state_dict", None)
    if not callable(save) or not callable(getattr(value, "load_state_dict", None)):
        return False
    return not (inspect.ismethod(save) and _needs_arguments(save.__func__))


def state_of(value: Any) -> Any:
    return value.state_dict() if is_stateful(value) else None


def restore_state(value: Any, state: object) -> None:
    if state is not None:
        value.load_state_dict(state)


def describe_samples(indices: Any, is_batched: bool, offset: int) -> str:
    if not is_batched:
        return f"the sample at index {indices!r:.200}"
    if offset == WHOLE_BATCH:
        return f"the batch of indices {indices!r:.500}"
    return f"the sample at index {list(indices)[offset]!r:.200}"


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class MapFetcher:
    def __init__(self, job: LoaderJob, epoch: Epoch, point: ResumePoint, cells: StatusCells) -> None:
        self._job, self._epoch, self._cells = job, epoch, cells
        self._dataset = job.dataset
        self._get_many = job.is_batched and _TORCH_GETS_MANY and getattr(job.dataset, "__getitems__", None)
        self.seeds_batches = job.seeds_batches
        self.is_stateful = is_stateful(job.dataset)
        self.restore(point.snapshot)

    def restore(self, snapshot: bytes | None) -> None:
        self.snapshot = snapshot  # of the dataset's state_dict, after the last batch
        if snapshot:
            restore_state(self._dataset, pickle.loads(snapshot)["dataset"])

    def _load_one(self, index: Any) -> Any:
        return self._get_many([index]) if self._get_many else self._dataset[index]

    def _load(self, indices: Any) -> Any:
        if self._get_many:
            return self._get_many(indices)
        samples, cells, dataset = [], self._cells, self._dataset
        for offset, index in enumerate(indices):
            cells[OFFSET] = offset
            samples.append(dataset[index])
        return samples

    def _substitutes(self, indices: list[Any], offset: int, request: BatchRequest) -> Iterator[Any]:
        """Yields only indices that the sampler gave: any other might belong to the validation split."""
        following = (other % len(indices) for other in range(offset + 1, offset + len(indices)))
        yield from (indices[other] for other in following if other not in request.excluded)
        substitutes = self._epoch.substitutes
        excluded = [repr(indices[other]) for other in request.excluded]
        rotated = (
            substitutes[(request.position + offset + step) % len(substitutes)]
            for step in range(len(substitutes))
        )
        yield from (index for index in rotated if repr(index) not in excluded)

    def _load_or_replace(
        self, indices: list[Any], offset: int, request: BatchRequest, skipped: list[str]
    ) -> tuple[Any, Any]:
        try:
            if offset in request.excluded:
                raise LoaderError(request.excluded[offset])
            self._cells[OFFSET] = offset
            return indices[offset], self._load_one(indices[offset])
        except Exception as error:
            self._cells[OFFSET] = WHOLE_BATCH
            for index in self._substitutes(indices, offset, request):
                with contextlib.suppress(Exception):
                    sample = self._load_one(index)
                    skipped.append(f"{describe_samples(indices, True, offset)}: {_summary(error)}")
                    return index, sample
            self._cells[OFFSET] = offset
            raise

    def _load_skipping(self, indices: Any, request: BatchRequest, skipped: list[str]) -> Any:
        if self._get_many and not request.excluded:
            with contextlib.suppress(Exception):
                return self._get_many(indices)
        indices = list(indices)
        loaded = [self._load_or_replace(indices, offset, request, skipped) for offset in range(len(indices))]
        self._cells[OFFSET] = WHOLE_BATCH
        # __getitems__ may return anything, so only it can put the batch together.
        if self._get_many:
            return self._get_many([index for index, _ in loaded])
        return [sample for _, sample in loaded]

    def fetch(self, request: BatchRequest) -> Outcome:
        job, epoch, cells = self._job, self._epoch, self._cells
        indices = pickle.loads(request.indices)
        listed = indices if job.is_batched else [indices]
        for offset in request.probe:
            cells[OFFSET], cells[PHASE] = offset, Phase.PROBING
            with contextlib.suppress(Exception):
                self._load_one(list(listed)[offset])
        cells[OFFSET], cells[PHASE] = WHOLE_BATCH, Phase.LOADING
        if self.seeds_batches:
            rng.seed_all(rng.derive_seed(epoch.base_seed, epoch.rank, epoch.age, request.position))
        outcome = Outcome(OutcomeKind.BATCH)
        try:
            if job.skips_errors:
                samples = self._load_skipping(listed, request, outcome.skipped)
            else:
                samples = self._load(listed)
            cells[OFFSET] = WHOLE_BATCH
            outcome.value = job.collate_fn(samples if job.is_batched else samples[0])
            if self.is_stateful:
                self.snapshot = dumps({"dataset": self._dataset.state_dict()})
                outcome.point = ResumePoint(snapshot=self.snapshot)
        except Exception as error:
            return Outcome(
                OutcomeKind.ERROR, error, origin=describe_samples(indices, job.is_batched, cells[OFFSET])
            )
        return outcome


class StreamFetcher:
    """Reads an iterable dataset, which is never reseeded part of the way through.

    Its workers may rely on drawing alike, to shuffle alike before each takes its share. So its random
    state runs on as in torch, and is saved with each snapshot.
    """

    def __init__(
        self,
        job: LoaderJob,
        point: ResumePoint,
        cells: StatusCells,
        generators: rng.GeneratorTracker | None = None,
    ) -> None:
        """Opens the stream at the point's snapshot, or without one at its start."""
        self._job, self._cells, self._generators = job, cells, generators
        saved = pickle.loads(point.snapshot) if point.snapshot else {}
        self._is_ended: bool = saved.get("ended", False)
        if not saved:
            point = ResumePoint(start=dumps({"random": rng.to_plain(rng.capture())})).at_start()
        elif not point.snapshot_steps:
            point = point._replace(start=point.snapshot)
        self.point = point.at_snapshot()
        self._newer_snapshots: collections.deque[ResumePoint] = collections.deque()
        self._restore_generators(saved)
        restore_state(job.dataset, saved.get("dataset"))
        self._samples = iter(job.dataset)
        restore_state(self._samples, saved.get("iterator"))
        if point.snapshot_steps:
            self._restore_generators(saved)
        self._is_stateful = is_stateful(job.dataset) or is_stateful(self._samples)

    def _restore_generators(self, saved: dict[str, Any]) -> None:
        if saved:
            rng.restore(rng.from_plain(saved["random"]))
        if self._generators and self.point.snapshot_states:
            self._generators.restore(self.point.snapshot_states)

    def _next_sample(self, skipped: list[str]) -> Any:
        failures = 0
        while True:
            self._cells[OFFSET] += 1
            try:
                return next(self._samples)
            except StopIteration:
                raise
            except Exception as error:
                failures += 1
                # A generator that has raised is over: going on would drop the rest in silence.
                if (
                    not self._job.skips_errors
                    or inspect.isgenerator(self._samples)
                    or failures > _MAX_FAILURES_IN_A_ROW
                ):
                    raise
                skipped.append(f"a sample of batch {self.point.steps}: {_summary(error)}")

    def _next_batch(self, skipped: list[str]) -> Any:
        job = self._job
        if self._is_ended:
            raise StopIteration
        if job.batch_size is None:
            return job.collate_fn(self._next_sample(skipped))
        samples: list[Any] = []
        try:
            while len(samples) < job.batch_size:
                samples.append(self._next_sample(skipped))
        except StopIteration:
            self._is_ended = True
            if not samples or job.drop_last:
                raise
        return job.collate_fn(samples)

    def _take_snapshot(self, steps: int, checksum: int) -> None:
        latest = self._newer_snapshots[-1] if self._newer_snapshots else self.point
        if not self._is_stateful or steps - latest.snapshot_steps < self._job.snapshot_every:
            return
        state = {"dataset": state_of(self._job.dataset), "iterator": state_of(self._samples)}
        snapshot = ResumePoint(
            snapshot=dumps({**state, "ended": self._is_ended, "random": rng.to_plain(rng.capture())}),
            snapshot_steps=steps,
            snapshot_checksum=checksum,
            start=self.point.start,
            snapshot_states=self._generators.own_states() if self._generators else None,
        )
        self._newer_snapshots.append(snapshot)

    def _snapshot_to_resume_from(self, steps: int) -> ResumePoint:
        """Returns the latest that is old enough to be checked. Until there is one, it returns the first."""
        chosen, newer = self.point, self._newer_snapshots
        while newer and steps - newer[0].snapshot_steps >= (CHECKED_BATCHES if chosen.snapshot_steps else 1):
            chosen = newer.popleft()
        return chosen

    def fetch(self, request: BatchRequest) -> Outcome:
        steps, before = self.point.steps + 1, self.point.checksum or 0
        outcome = Outcome(OutcomeKind.BATCH)
        try:
            outcome.value = self._next_batch(outcome.skipped)
            outcome.fingerprint = fingerprint_of(outcome.value)
            self._take_snapshot(steps, chain_checksum(before, outcome.fingerprint))
        except StopIteration:
            outcome.kind, self._is_ended = OutcomeKind.END, True
        except Exception as error:
            outcome = Outcome(OutcomeKind.ERROR, error, origin=f"batch {steps - 1} of this worker's stream")
        if outcome.fingerprint is None:
            outcome.fingerprint = int(outcome.kind)
        outcome.point = self.point = self._snapshot_to_resume_from(steps)._replace(
            steps=steps,
            checksum=chain_checksum(before, outcome.fingerprint),
            is_finished=outcome.kind == OutcomeKind.END,
        )
        return outcome
