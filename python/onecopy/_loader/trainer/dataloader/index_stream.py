"""Reads the sampler just as torch's loader does, and can take up where an earlier run stopped."""

import collections
import contextlib
import itertools
import operator
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, Sampler

from onecopy._errors import warn
from onecopy._loader import rng
from onecopy._loader.trainer.dataloader import other_ranks
from onecopy._loader.trainer.dataloader.progress import Progress, ResumeMismatch
from onecopy._loader.trainer.dataloader.task import Task
from onecopy._loader.transport import dumps
from onecopy._loader.worker.dataloader import datapipes, fingerprint_of, is_stateful, restore_state, state_of

_MAX_SUBSTITUTES = 64
_MAX_SAMPLERS = 64


def _wrapped_by(sampler: object) -> object:
    inner = getattr(sampler, "sampler", None)
    return getattr(sampler, "batch_sampler", None) if inner is None else inner


def _samplers(loader: DataLoader[Any]) -> list[Any]:
    """Returns the index sampler, and those that it wraps."""
    chain = [loader._index_sampler]
    while len(chain) < _MAX_SAMPLERS and (inner := _wrapped_by(chain[-1])) is not None:
        chain.append(inner)
    return chain


def _with_held_samplers(chain: list[Any]) -> list[Any]:
    """Adds the samplers that these hold under any other name, as one that mixes several does."""
    found = list(chain)
    for sampler in found:
        for value in getattr(sampler, "__dict__", {}).values():
            for held in value[:_MAX_SAMPLERS] if type(value) in (list, tuple) else [value]:
                if issubclass(type(held), Sampler) and not any(held is each for each in found):
                    found.append(held)
    return found


def _generators(loader: DataLoader[Any]) -> dict[str, torch.Generator]:
    samplers = _with_held_samplers(_samplers(loader))
    owners = {"loader": loader, **{f"sampler {place}": sampler for place, sampler in enumerate(samplers)}}
    found = {name: getattr(owner, "generator", None) for name, owner in owners.items()}
    return {name: generator for name, generator in found.items() if isinstance(generator, torch.Generator)}


def leading_indices(task: Task) -> list[int]:
    """Returns a few of the task's indices if they are integers of any library, and else their fingerprint."""
    indices = pickle.loads(task.indices)
    is_many = isinstance(indices, list | tuple) or getattr(indices, "ndim", 0) > 0
    try:
        return list(map(operator.index, indices[:8] if is_many else [indices]))
    except TypeError:
        return [fingerprint_of(indices)]


class IndexStream:
    def __init__(self, loader: DataLoader[Any], progress: Progress) -> None:
        # Not the loader itself, which may hold our iterator: a cycle would keep the workers alive.
        self._dataset, self._generator = loader.dataset, loader.generator
        self._has_workers, self._is_batched = loader.num_workers > 0, loader._auto_collation
        self._samplers, self._generators = _samplers(loader), _generators(loader)
        self._progress = progress
        self._sampler: Any = loader._index_sampler
        # torch's BatchSampler would hide the state of the sampler and iterator inside it.
        self._batcher: BatchSampler | None = None
        if type(self._sampler) is BatchSampler and is_stateful(self._sampler.sampler):
            self._make_batches_here()
        self._peeked: collections.deque[Task] = collections.deque()
        self._iterator: Iterator[Any] = iter(())
        self._position = 0
        self._is_fresh = True
        self._is_seeded_apart = False
        self._has_sampler_drawn = False

    def _make_batches_here(self) -> None:
        if self._batcher is None:
            self._batcher, self._sampler = self._sampler, self._sampler.sampler

    def _generator_states(self) -> object:
        own = [rng.generator_state(each) for name, each in self._generators.items() if name != "loader"]
        return rng.to_plain(rng.capture()), own

    @contextlib.contextmanager
    def _noting_draws(self) -> Iterator[None]:
        """Notes whether the sampler uses random numbers that are another rank's."""
        before = self._generator_states() if self._is_seeded_apart else None
        yield
        if before is not None and before != self._generator_states():
            self._has_sampler_drawn = True

    def record_random_states(self) -> None:
        states: dict[str, Any] = {"global": rng.to_plain(rng.capture())}
        for name, generator in self._generators.items():
            states[name] = rng.array_to_text(generator.get_state().numpy())
        self._progress.random_states = states

    def record_end(self) -> None:
        """Marks the epoch as over, with what the next one starts from."""
        self._progress.is_finished, self._progress.sampler_state = True, self.sampler_state()
        self.record_random_states()

    def restore_generators(self, saved: Progress) -> None:
        for name, generator in self._generators.items():
            if name in saved.random_states:
                generator.set_state(torch.from_numpy(rng.text_to_array(saved.random_states[name], np.uint8)))

    def restore_sampler(self, saved: Progress) -> None:
        if saved.sampler_state:
            restore_state(self._sampler, saved.sampler_state["sampler"])

    def _open(self, *, samples_seeds: bool, iterates: bool = True) -> None:
        progress, generator = self._progress, self._generator
        for step in progress.opening:
            if step == "iterate" and iterates and not self._batcher:
                with self._noting_draws():
                    self._iterator = iter(self._sampler)
            elif step == "base_seed":
                seed = int(torch.empty((), dtype=torch.int64).random_(generator=generator))
                if samples_seeds:
                    progress.base_seed = seed
            elif step != "iterate" and samples_seeds:
                shared_seed = datapipes.sample_shared_seed(self._dataset, generator)
                if step == "shared_seed":
                    progress.shared_seed = shared_seed
        if iterates and self._batcher:  # which is a generator, and so iterates its sampler once, and last
            with self._noting_draws():
                self._iterator = iter(self._sampler)

    @property
    def has_torchs_order(self) -> bool:
        return other_ranks.is_torchs_order(self._samplers)

    def is_seeded_apart(self, saved: Progress, rank: int) -> bool:
        return other_ranks.is_seeded_apart(saved, rank, self._generators)

    def adapt(self, rank: int, world_size: int) -> None:
        """Fits an unfinished epoch to the rank and the job that load it, or raises ResumeMismatch."""
        progress = self._progress
        other_ranks.adapt_to_world_size(progress, world_size, self._samplers)
        if progress.skipped_samples:
            self._make_batches_here()
        if not self.is_seeded_apart(progress, rank):
            return
        if other_ranks.samples_independently(self._samplers):
            warn(
                f"rank {rank} loads the loader state of rank {progress.rank}, which was seeded differently. "
                "It samples the rest of this epoch anew, from its own generator. For the same order as "
                "before, save each rank's state."
            )
            self.record_random_states()
        else:
            self._is_seeded_apart = True

    def set_epoch(self, epoch: int | None) -> None:
        for sampler in self._samplers:
            if epoch is not None and hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)

    def start(self, *, keeps_seed: bool) -> None:
        """Samplers may draw when they are iterated, so the order of these steps is torch's own."""
        progress = self._progress
        if keeps_seed:
            progress.opening = ["iterate", "shared_seed"]
        else:
            progress.opening = ["shared_seed", "iterate", "base_seed"]
            if self._has_workers:
                progress.opening += ["iterate", "unused_seed"]
        epochs = [
            getattr(sampler, "epoch", None) for sampler in self._samplers if hasattr(sampler, "set_epoch")
        ]
        progress.sampler_epoch = next((epoch for epoch in epochs if type(epoch) is int), None)
        self.record_random_states()
        self._open(samples_seeds=True)
        progress.sampler_state = self.sampler_state()

    @contextlib.contextmanager
    def _undone_on_mismatch(self) -> Iterator[None]:
        """An epoch that starts anew must not find the sampler in the middle of the saved one."""
        state = dumps(state_of(self._sampler))
        generators = [(generator, generator.get_state()) for generator in self._generators.values()]
        try:
            yield
        except ResumeMismatch:
            restore_state(self._sampler, pickle.loads(state))
            for generator, generator_state in generators:
                generator.set_state(generator_state)
            raise

    @contextlib.contextmanager
    def resuming(self) -> Iterator[None]:
        """Within the block, draws see the random state that they saw the first time. After it the
        trainer has its own again."""
        progress = self._progress
        with rng.preserved(), self._undone_on_mismatch():
            rng.restore(rng.from_plain(progress.random_states["global"]))
            self.restore_generators(progress)
            self.set_epoch(progress.sampler_epoch)
            if progress.sampler_state:
                self._open(samples_seeds=False, iterates=False)  # iterating twice would use up the state
                self.restore_sampler(progress)
                self._iterator = iter(self._sampler)
                restore_state(self._iterator, progress.sampler_state["iterator"])
                self._position = progress.position
            else:
                self._open(samples_seeds=False)
                self._discard(progress.skipped_samples)
            yield

    def _discard(self, items: int) -> None:
        with self._noting_draws():
            collections.deque(itertools.islice(self._iterator, items), 0)

    def _last_delivered(self) -> Task | None:
        position = self._progress.position - 1
        while self._peeked and self._peeked[0].position < position:
            self._peeked.popleft()
        if not self._peeked:
            batches = max(0, position - self._position)
            self._discard(batches * self._batcher.batch_size if self._batcher else batches)
            self._position = position
        return self.next_task()

    def skip_delivered(self, rank: int) -> None:
        """Moves on to the first batch that was not delivered. Raises ResumeMismatch if the order differs."""
        progress = self._progress
        self.is_empty()  # a sampler may shuffle for its first index, which must come now
        if progress.is_unstarted and progress.rank == rank:
            return
        if progress.sampler_state:
            position, saved, task = progress.position, progress.next_indices, next(iter(self._peeked), None)
        elif progress.position:
            position, saved, task = progress.position - 1, progress.last_indices, self._last_delivered()
        else:
            position, saved, task = 0, None, None
        found = leading_indices(task) if task else None
        self._is_seeded_apart = False  # so that the rest of the epoch is not watched
        if progress.rank == rank and saved not in (None, found):
            raise ResumeMismatch(
                f"the sampler does not repeat its order: batch {position} began with the indices {saved}, "
                f"and now with {found}. Seed it, or give it a state_dict that holds its order."
            )
        # One rank's state is often loaded on all of them, and their indices do differ.
        if progress.rank == rank or self.has_torchs_order:
            return
        has_other_ranks_indices = bool(progress.sampler_state) and saved is not None and saved == found
        if self._has_sampler_drawn or has_other_ranks_indices:
            raise ResumeMismatch(
                f"rank {rank} loads the loader state of rank {progress.rank}, and its sampler would take its "
                "order from that. Save each rank's state."
            )

    def sampler_state(self) -> dict[str, Any] | None:
        if not is_stateful(self._sampler) and not is_stateful(self._iterator):
            return None
        # Copied for every batch, and a state may hold a whole permutation: pickle is quicker than deepcopy.
        state = {"sampler": state_of(self._sampler), "iterator": state_of(self._iterator)}
        copied: dict[str, Any] = pickle.loads(dumps(state))
        return copied

    def _read_task(self) -> Task | None:
        # With no workers the sampler is first read in next(), and the trainer may use random numbers before.
        states = self._progress.random_states
        if self._is_fresh and "first draw" in states:
            rng.restore(rng.from_plain(states["first draw"]))
        elif self._is_fresh and not self._has_workers:
            states["first draw"] = rng.to_plain(rng.capture())
        self._is_fresh = False
        if not self._is_seeded_apart:
            return self._sample_task()
        with self._noting_draws():
            return self._sample_task()

    def _sample_task(self) -> Task | None:
        indices: Any
        if self._batcher:
            indices = list(itertools.islice(self._iterator, self._batcher.batch_size))
            fewest = self._batcher.batch_size if self._batcher.drop_last else 1
            if len(indices) < fewest:
                return None
        elif (indices := next(self._iterator, self)) is self:
            return None
        self._position += 1
        state = self.sampler_state() if self._progress.sampler_state else None
        # Pickled at once, because a sampler may go on to reuse its list.
        return Task(self._position - 1, dumps(indices), state)

    def next_task(self) -> Task | None:
        return self._peeked.popleft() if self._peeked else self._read_task()

    def is_empty(self) -> bool:
        if not self._peeked and (task := self._read_task()):
            self._peeked.append(task)
        return not self._peeked

    def peek_substitutes(self) -> tuple[object, ...]:
        """Returns the first indices to come, as substitutes for samples that fail."""
        substitutes: list[object] = []
        while (
            len(substitutes) < _MAX_SUBSTITUTES
            and len(self._peeked) < _MAX_SUBSTITUTES
            and (task := self._read_task())
        ):
            self._peeked.append(task)
            indices = pickle.loads(task.indices)
            substitutes += list(indices) if self._is_batched else [indices]
        return tuple(substitutes[:_MAX_SUBSTITUTES])
