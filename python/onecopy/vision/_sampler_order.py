"""An order that a torch sampler or batch sampler gives. Some never end, so it is read as it is needed."""

import bisect
import collections
import contextlib
import itertools
import operator
import random
import sys
import zlib
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._errors import ArgumentTypeError, InputError
from onecopy.vision._datasets import Datasets, checked_indices, is_torchs
from onecopy.vision._engine import Keys, Positions
from onecopy.vision._order import OrderOptions
from onecopy.vision._position import Layout, Position

# Read at once, so that swapping the generators costs little. It is more than a window.
_CHUNK = 1024
_TORCH_SAMPLERS = (
    "DistributedSampler",
    "RandomSampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
)


class _OwnGenerators:
    """Most samplers draw from the global generators, which ties the order to all else that does.

    While a sampler runs, they are swapped for ones that depend on the seed, the epoch and the rank alone.
    """

    def __init__(self, seeds: list[int]) -> None:
        seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
        self._kinds: list[tuple[Any, Any]] = [
            (random.getstate, random.setstate),
            (np.random.get_state, np.random.set_state),
        ]
        self._states = [random.Random(seed).getstate(), np.random.RandomState(seed).get_state()]
        if torch := sys.modules.get("torch"):
            self._kinds.append((torch.get_rng_state, torch.set_rng_state))
            self._states.append(torch.Generator().manual_seed(seed).get_state())

    def _swap(self) -> None:
        current = [get() for get, _ in self._kinds]
        for (_, put), state in zip(self._kinds, self._states, strict=True):
            put(state)
        self._states = current

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()


class SampledEpoch:
    def __init__(self, order: "SamplerOrder", number: int) -> None:
        self.number, self.steps, self.sample_count = number, 0, 0
        # For each chunk, the steps up to its end and a checksum of their batches.
        self._chunk_ends: list[int] = []
        self._checksums: list[int] = []
        self._first_keys_checksum = 0  # what the states of onecopy 0.1 have instead
        self._order = order
        self._generators = _OwnGenerators([order.options.seed, number, order.rank])
        self._batches: Iterator[list[Any]] | None = order.batches()
        self._keys, self._keys_start = np.zeros(0, np.uint64), 0
        self._bounds: collections.deque[tuple[int, int]] = collections.deque()  # of the latest steps

    def _read(self, batches: Iterator[list[Any]]) -> None:
        indices: list[Any] = []
        with self._generators.in_use():
            for batch in batches:
                first = self.sample_count + len(indices)
                indices += batch
                self._bounds.append((first, first + len(batch)))
                self.steps += 1
                if len(indices) >= _CHUNK:
                    break
            else:
                self._batches = None
        keys = self._order.keys_of(indices, self.sample_count)
        self._keys = np.concatenate([self._keys, keys])
        self.sample_count += len(indices)
        if not self._checksums:
            self._first_keys_checksum = zlib.crc32(keys.tobytes())
        batched = keys.tobytes() + np.array(self._bounds, np.int64).tobytes()
        self._checksums.append(zlib.crc32(batched, self._checksums[-1] if self._checksums else 0))
        self._chunk_ends.append(self.steps)

    def fingerprint(self, step: int) -> list[int]:
        return [self._order.rank, self._checksums[bisect.bisect_right(self._chunk_ends, step)]]

    def ends_with(self, step: int) -> bool:
        return self._batches is None and step + 1 == self.steps

    def repeats(self, checksum: int, steps: int) -> bool:
        """Returns whether the checksum was made of that many steps, which must have been asked for."""
        return self.steps >= steps and checksum in (self.fingerprint(steps - 1)[1], self._first_keys_checksum)

    def positions(self, step: int) -> Positions | None:
        while self._batches and step >= self.steps:
            needed = max(self.sample_count - _core.WINDOW_LENGTH, 0)
            self._keys, self._keys_start = self._keys[needed - self._keys_start :], needed
            self._bounds.clear()
            self._read(self._batches)
        if step >= self.steps:
            return None
        return Positions.around(*self._bounds[step - self.steps], self._keys, self._keys_start)

    def substitutes(self, step: int, positions: Positions) -> Keys:
        return np.roll(positions.keys, -positions.batch_start - positions.batch_size)


class SamplerOrder:
    """As in a DataLoader, the sampler gives this rank's samples: nothing is shared out after it."""

    def __init__(
        self,
        sampler: Any,
        is_batched: bool,
        datasets: Datasets,
        options: OrderOptions,
        rank: int,
        world_size: int,
    ) -> None:
        self._name = "batch_sampler" if is_batched else "sampler"
        if not isinstance(sampler, Iterable) or isinstance(sampler, str | bytes):
            raise ArgumentTypeError(f"{self._name} must be iterable, not {type(sampler).__name__}.")
        self._sampler, self._is_batched, self._datasets = sampler, is_batched, datasets
        self.options, self.rank, self._world_size = options, rank, world_size
        inner = getattr(sampler, "sampler", None)
        self._epoch_keeper = next((each for each in (sampler, inner) if hasattr(each, "set_epoch")), None)
        self._epoch_told = 0
        self._is_spent = False
        self._is_torchs_batches = is_batched and is_torchs(sampler, "BatchSampler")
        self._of_indices = inner if self._is_torchs_batches else sampler

    def layout(self) -> Layout:
        batching = self._sampler if self._is_torchs_batches else self.options
        layout: Layout = {"samples": len(self._datasets), "seed": self.options.seed}
        # With a batch sampler the pipeline's own two are always 1 and False.
        prefix = "batch_sampler." if self._is_torchs_batches else ""
        layout |= {prefix + name: getattr(batching, name) for name in ("batch_size", "drop_last")}
        if is_torchs(self._of_indices, "DistributedSampler"):
            names = "num_replicas", "shuffle", "seed", "drop_last"
            layout |= {f"sampler.{name}": getattr(self._of_indices, name) for name in names}
        return layout

    def mismatch_with(self, position: Position, epoch: SampledEpoch, may_restart: bool) -> str | None:
        """Returns why `epoch` cannot go on from `position`, if it cannot. It reads up to there."""
        if not (position.is_in_mid_epoch and position.fingerprint):
            return None
        epoch.positions(position.step)
        if epoch.ends_with(position.step - 1):  # the states of onecopy 0.1 do not say so themselves
            return None
        rank, checksum = position.fingerprint
        if rank != self.rank and not any(is_torchs(self._of_indices, name) for name in _TORCH_SAMPLERS):
            return (
                f"rank {self.rank} loads the state of rank {rank}, which says nothing of the order that its "
                f"own {self._name} gave. Save and load a state on each rank."
            )
        if rank == self.rank and not epoch.repeats(checksum, position.step):
            return (
                f"the {self._name} gives epoch {epoch.number} another order than when the state was saved. "
                "Give it a set_epoch, or no generator of its own."
            )
        # Ranks that decided differently would take different numbers of steps, and hang.
        if may_restart and self._world_size > 1 and not is_torchs(self._of_indices, "DistributedSampler"):
            return (
                f"another rank's {self._name} may give another order than before, and all ranks must restart "
                "together. A DistributedSampler, or none, is known to give the same."
            )
        return None

    def batches(self) -> Iterator[list[Any]]:
        if self._is_batched:
            for batch in self._sampler:
                if not isinstance(batch, Iterable) or not (indices := list(batch)):
                    raise InputError(f"batch_sampler gave {batch!r:.60}, where a list of indices must be.")
                yield indices
            return
        remaining, size = iter(self._sampler), self.options.batch_size
        while (indices := list(itertools.islice(remaining, size))) and (
            len(indices) == size or not self.options.drop_last
        ):
            yield indices

    def keys_of(self, indices: list[Any], first_position: int) -> Keys:
        try:
            numbers = list(map(operator.index, indices))
        except TypeError as error:
            raise ArgumentTypeError(f"{self._name} must give whole numbers, but {error}.") from None
        rows = self._datasets.rows_at(checked_indices(self._name, numbers, len(self._datasets)))
        # A sampler may give an index twice, on one rank or on several, and each is transformed anew.
        places = (first_position + np.arange(len(rows), dtype=np.uint64)) * np.uint64(
            self._world_size
        ) + np.uint64(self.rank)
        keys: Keys = places << np.uint64(32) | rows.astype(np.uint64)
        return keys

    def epoch(self, number: int) -> SampledEpoch:
        if self._is_spent:
            raise InputError(
                f"{self._name} is an iterator, which gives one epoch only. Pass a list or a Sampler."
            )
        self._is_spent = isinstance(self._sampler, Iterator)
        if self._epoch_keeper is not None:
            self._epoch_keeper.set_epoch(number)
            self._epoch_told = getattr(self._epoch_keeper, "epoch", 0)
        return SampledEpoch(self, number)

    def epoch_chosen_elsewhere(self) -> int | None:
        """Returns the epoch that the program gave to the sampler's own `set_epoch`, if it did."""
        epoch = getattr(self._epoch_keeper, "epoch", 0)
        return epoch if type(epoch) is int and epoch != self._epoch_told else None

    def _length(self) -> int:
        if not isinstance(self._sampler, Sized):
            raise ArgumentTypeError(f"the pipeline has no length, since its {self._name} has none.")
        return len(self._sampler)

    def sample_count(self, epoch: int) -> int:
        return len(getattr(self._sampler, "sampler", self._datasets)) if self._is_batched else self._length()

    def steps(self, epoch: int) -> int:
        if self._is_batched:
            return self._length()
        whole, rest = divmod(self._length(), self.options.batch_size)
        return whole if self.options.drop_last or not rest else whole + 1
