"""onecopy.DataLoader."""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch.utils import data

from onecopy._errors import InputError, checked_choice, checked_integer
from onecopy._loader.iterator import LoaderIterator, rank_and_world_size
from onecopy._loader.progress import WORLD_SIZE, Progress
from onecopy._loader.stats import Stats

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(data.DataLoader[_Sample]):
    """torch's DataLoader, with its arguments and its order of samples, that needs no /dev/shm, replaces
    workers that die, and resumes in mid-epoch.

    Args:
        seeding: "batch" derives each batch's random state from its place in the epoch, so that a redone
            or resumed batch is the same batch. "worker" gives torch's own streams.
        on_error: "skip" puts another sample in the place of one that raises or kills its worker.
        stall_timeout: Seconds on one sample after which a worker is replaced.
        max_worker_memory: Bytes of private memory past which a worker is recycled. By default, one that
            has grown is recycled when the machine or cgroup is about to run out.
        share_records: Whether workers read the dataset's large lists without each making a copy.
        snapshot_every_n_steps: How often a worker saves the state of an iterable dataset that has one.
    """

    __module__ = "onecopy"

    def __init__(
        self,
        dataset: data.Dataset[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seeding: str = "batch",
        on_error: str = "raise",
        stall_timeout: float | None = None,
        max_worker_memory: int | None = None,
        share_records: bool = True,
        snapshot_every_n_steps: int = 1,
    ) -> None:
        # Older releases of torch have another default for this, and no in_order.
        prefetch: dict[str, Any] = {} if prefetch_factor is None else {"prefetch_factor": prefetch_factor}
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            **prefetch,
        )
        self._take_options(
            in_order,
            seeding,
            on_error,
            stall_timeout,
            max_worker_memory,
            share_records,
            snapshot_every_n_steps,
        )

    def _take_options(
        self,
        in_order: bool,
        seeding: str,
        on_error: str = "raise",
        stall_timeout: float | None = None,
        max_worker_memory: int | None = None,
        share_records: bool = True,
        snapshot_every_n_steps: int = 1,
    ) -> None:
        if stall_timeout is not None and not (isinstance(stall_timeout, int | float) and stall_timeout > 0):
            raise InputError(
                f"stall_timeout must be a positive number of seconds or None, not {stall_timeout!r}."
            )
        if isinstance(max_worker_memory, float) and max_worker_memory >= 1:  # such as 2e9
            max_worker_memory = int(min(max_worker_memory, 2**62))
        if max_worker_memory is not None:
            max_worker_memory = checked_integer("max_worker_memory", max_worker_memory, 1, 2**63)
        # Each under its own name: Lightning rebuilds a loader from its attributes.
        self.in_order = in_order
        self.seeding = checked_choice("seeding", seeding, "batch", "worker")
        self.on_error = checked_choice("on_error", on_error, "raise", "skip")
        self.stall_timeout = stall_timeout
        self.max_worker_memory = max_worker_memory
        self.share_records = share_records
        self.snapshot_every_n_steps = checked_integer("snapshot_every_n_steps", snapshot_every_n_steps, 1)
        self._stats = Stats()
        self._progress: Progress | None = None
        self._saved: Progress | None = None
        self._latest: weakref.ref[LoaderIterator] | None = None

    def _layout(self) -> dict[str, Any]:
        layout: dict[str, Any] = {"iterable": isinstance(self.dataset, data.IterableDataset)}
        layout["batch_size"] = getattr(self.batch_sampler, "batch_size", None)
        layout[WORLD_SIZE] = rank_and_world_size()[1]
        if layout["iterable"]:
            layout["num_workers"] = max(1, self.num_workers)
        else:
            with contextlib.suppress(TypeError, NotImplementedError):
                layout["len(dataset)"] = len(self.dataset)  # type: ignore[arg-type]
        return layout

    def __iter__(self) -> Any:
        saved, self._saved = self._saved, None
        iterator: Any = self._iterator
        if iterator is not None and saved:
            iterator._shutdown_workers()
        if iterator is None or not iterator.has_workers:
            self.check_worker_number_rationality()
            iterator = LoaderIterator(self)
            self._iterator = iterator if self.persistent_workers else None
        self._progress = iterator.begin(self, saved)
        self._latest = weakref.ref(iterator)
        return iterator

    def state_dict(self) -> dict[str, Any]:
        """Plain, versioned data that says how far the latest iterator has come."""
        unstarted = Progress(self._layout(), rank_and_world_size()[0], is_finished=True)
        return (self._saved or self._progress or unstarted).to_state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Make the next `iter()` go on from there, without loading what was skipped. `{}` starts afresh."""
        if isinstance(state_dict, dict) and not state_dict:
            self._saved = Progress(self._layout(), 0, is_finished=True)
        else:
            self._saved = Progress.from_state(state_dict, self._layout())

    def stats(self) -> dict[str, Any]:
        """Totals of `batches`, `wait_seconds`, `restarts`, `recycles` and `skipped`; the number of
        `workers`, and the private bytes of each in `worker_memory`."""
        if self._latest and (iterator := self._latest()) is not None:
            iterator.workers.record_workers()
        return {name: value for name, value in dataclasses.asdict(self._stats).items() if name[0] != "_"}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_iterator": None, "_latest": None, "_progress": None, "_stats": Stats()}
