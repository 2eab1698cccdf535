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
from torch.utils.data import BatchSampler, DataLoader

from onecopy._errors import warn
from onecopy._loader import rng
from onecopy._loader.trainer.dataloader import other_ranks
from onecopy._loader.trainer.dataloader.progress import Progress
from onecopy._loader.trainer.dataloader.task import Task
from onecopy._loader.transport import dumps
from onecopy._loader.worker.dataloader import datapipes, is_stateful, restore_state, state_of

_MAX_SUBSTITUTES = 64


def _samplers(loader: DataLoader[Any]) -> list[Any]:
    """The index sampler, and those that it wraps."""
    chain = [loader._index_sampler]
    while len(chain) < 8 and (inner := getattr(chain[-1], "sampler", None)) is not None:
        chain.append(inner)
    return chain


def _generators(loader: DataLoader[Any]) -> dict[str, torch.Generator]:
    owners = {
        "loader": loader,
        **{f"sampler {depth}": sampler for depth, sampler in enumerate(_samplers(loader))},
    }
    found = {name: getattr(owner, "generator", None) for name, owner in owners.items()}
    return {name: generator for name, generator in found.items() if isinstance(generator, torch.Generator)}


def leading_indices(task: Task) -> list[int] | None:
    """A few of the task's indices, if they are integers: Python's, NumPy's or torch's."""
    indices = pickle.loads(task.indices)
    is_many = isinstance(indices, list | tuple) or getattr(indices, "ndim", 0) > 0
    try:
        return list(map(operator.index, indices[:8] if is_many else [indices]))
    except TypeError:
        return None


class IndexStream:
    def __init__(self, loader: DataLoader[Any], progress: Progress) -> None:
        # Not the loader itself, which may hold our iterator: a cycle would keep the workers alive.
        self._dataset, self._generator = loader.dataset, loader.generator
        self._has_workers, self._is_batched = loader.num_workers > 0, loader._auto_collation
        self._samplers, self._generators = _samplers(loader), _generators(loader)
        self._progress = progress
        self._sampler: Any = loader._index_sampler
        # torch's BatchSampler would hide the state of the sampler and iterator inside it.
        self._batcher = None
        if type(self._sampler) is BatchSampler and is_stateful(self._sampler.sampler):
            self._batcher, self._sampler = self._sampler, self._sampler.sampler
        self._peeked: collections.deque[Task] = collections.deque()
        self._position = 0
        self._is_fresh = True
        self._alike_warning = ""

    def record_random_states(self) -> None:
        states: dict[str, Any] = {"global": rng.to_plain(rng.capture())}
        for name, generator in self._generators.items():
            states[name] = rng.array_to_text(generator.get_state().numpy())
        self._progress.random_states = states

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
                self._iterator: Iterator[Any] = iter(self._sampler)
            elif step == "base_seed":
                seed = int(torch.empty((), dtype=torch.int64).random_(generator=generator))
                if samples_seeds:
                    progress.base_seed = seed
            elif step != "iterate" and samples_seeds:
                shared_seed = datapipes.sample_shared_seed(self._dataset, generator)
                if step == "shared_seed":
                    progress.shared_seed = shared_seed
        if iterates and self._batcher:  # which is a generator, and so iterates its sampler once, and last
            self._iterator = iter(self._sampler)

    def adapt(self, saved: Progress, rank: int, world_size: int) -> bool:
        """To the rank and the job that load it. False if its random states must not become this rank's."""
        if not saved.is_finished:
            other_ranks.adapt_to_world_size(saved, world_size, self._samplers)
        if not other_ranks.is_seeded_apart(saved, rank, self._generators):
            return True
        whose = f"rank {rank} loads the loader state of rank {saved.rank}, which was seeded differently"
        if other_ranks.samples_independently(self._samplers):
            if not saved.is_finished:
                warn(
                    f"{whose}. It samples the rest of this epoch anew, from its own generator. For the same "
                    "order as before, save each rank's state."
                )
            return False
        self._alike_warning = (
            f"{whose}, and now samples the same indices as that rank. If it must not, save each rank's state."
        )
        if saved.is_finished and self._generators.keys() - {"loader"}:
            warn(
                f"{whose}. Its sampler's generator becomes that rank's. If it must not, save each "
                "rank's state."
            )
        return True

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
    def resuming(self) -> Iterator[None]:
        """Within the block, draws see the random state that they saw the first time. After it the
        trainer has its own again."""
        progress = self._progress
        with rng.preserved():
            rng.restore(rng.from_plain(progress.random_states["global"]))
            self.restore_generators(progress)
            for sampler in self._samplers:
                if progress.sampler_epoch is not None and hasattr(sampler, "set_epoch"):
                    sampler.set_epoch(progress.sampler_epoch)
            if progress.sampler_state:
                self._open(samples_seeds=False, iterates=False)  # iterating twice would use up the state
                self.restore_sampler(progress)
                self._iterator = iter(self._sampler)
                restore_state(self._iterator, progress.sampler_state["iterator"])
                self._position = progress.position
            else:
                self._open(samples_seeds=False)
            yield

    def skip_delivered(self, rank: int) -> None:
        progress = self._progress
        self.is_empty()  # a sampler may shuffle for its first index, which must come now
        if progress.sampler_state or not progress.position:
            return
        while self._peeked and self._peeked[0].position < progress.position - 1:
            self._peeked.popleft()
        if not self._peeked:
            batches = max(0, progress.position - 1 - self._position)
            items = batches * self._batcher.batch_size if self._batcher else batches
            collections.deque(itertools.islice(self._iterator, items), 0)
            self._position = progress.position - 1
        last = self.next_task()
        found = last and leading_indices(last)
        if self._alike_warning and found and found == progress.last_indices:
            warn(self._alike_warning)
        # One rank's state is often loaded on all of them, and their indices do differ.
        if progress.rank == rank and progress.last_indices not in (None, found):
            warn(
                f"the sampler does not repeat its order: batch {progress.position - 1} began with the "
                f"indices {progress.last_indices}, and now with {found}. The rest of this epoch may miss or "
                "repeat samples. Give the sampler state_dict and load_state_dict."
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
        """The first indices to come, as substitutes for samples that fail."""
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
