"""onecopy.DataLoader."""

import copy
import multiprocessing
import weakref
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Any, Literal, TypeVar, cast

import torch
from torch.utils import data

from onecopy._errors import InputError, checked_choice, checked_integer
from onecopy._loader.protocol import LoaderJob
from onecopy._loader.trainer.dataloader.index_stream import IndexStream
from onecopy._loader.trainer.dataloader.iterator import LoaderIterator
from onecopy._loader.trainer.dataloader.pool import PoolOptions
from onecopy._loader.trainer.dataloader.progress import (
    Progress,
    ResumeMismatch,
    layout_of,
    rank_and_world_size,
)
from onecopy._loader.trainer.dataloader.stats import LoaderStats, Stats
from onecopy._resuming import allow_restart_or_raise, checked_on_resume_mismatch, is_restart_allowed
from onecopy._run import settings

_Sample = TypeVar("_Sample", covariant=True)
_prepare_worker: Callable[[], None] | None = None


def prepare_workers_with(prepare: Callable[[], None]) -> None:
    """Has each worker call it first. One that is not forked lacks the hooks of the trainer's process."""
    global _prepare_worker
    _prepare_worker = prepare


class DataLoader(data.DataLoader[_Sample]):
    """This is torch's DataLoader, with workers that need no /dev/shm and are replaced if they die. It can
    resume in mid-epoch.

    It takes every argument of torch.utils.data.DataLoader, and gives the samples in the same order.

        loader = onecopy.DataLoader(dataset, batch_size=16, shuffle=True, num_workers=8)
        for batch in loader:
            checkpoint = loader.state_dict()  # for load_state_dict, in a later run

    A worker's replacement gets its global generators of `random`, NumPy and torch's CPU. It also gets any
    `random.Random`, NumPy `Generator` or `RandomState`, or CPU `torch.Generator` among the first 2,000
    objects of the dataset, `collate_fn` and `worker_init_fn`, their classes, and their modules' globals.
    Generators inside compiled code cannot be restored. The check of a replacement compares a batch's
    structure, its small values, and eight spots in each large tensor. If it fails, `worker_init_fn` runs with
    a new seed, so that a generator which onecopy cannot reach does not repeat itself. A stream's `state_dict`
    may be on the dataset or its iterator, and must need no arguments.

    Tensors in a batch keep their strides, and two that share memory in the worker share it in the trainer. Of
    a view, only the part that it covers is sent. A tensor that you put into shared memory stays there, and
    NumPy arrays are private to the trainer. `default_collate` writes straight into a shared buffer, which is
    reused when its last tensor is freed. If the system refuses a buffer, as under `ulimit -f`, the batch is
    copied.

    Each forked worker of a map-style dataset gets its own position in files that are open for reading, such
    as a `ZipFile`. Workers get 5 s to exit, or 2 s if you drop the iterator in mid-epoch.

    Args:
        seeding: "batch" seeds random, NumPy and torch for each batch from its position in the epoch, so a
            batch that is redone or resumed is the same batch. "worker" gives torch's own random streams,
            and keeps what worker_init_fn seeds. None is "worker" where a worker_init_fn runs, and else
            "batch".
        on_error: "skip" loads a substitute for a sample that raises or kills its worker.
        stall_timeout: Seconds on one sample, or in collate_fn, after which a worker is replaced.
        max_worker_memory: Bytes of private memory past which a worker is replaced by a fresh one. With None,
            a worker that has grown is replaced when the machine or container is about to run out.
            A worker that needed this much for its first batch gets a warning instead.
        share_records: Whether workers read the dataset's large lists without each making a copy.
        snapshot_every_n_steps: How often a worker saves the state_dict of an iterable dataset that has one.
        on_replay_mismatch: "continue" lets a stream go on after a death or a resume although its replay
            differs, which may lose or repeat samples. None takes ONECOPY_ON_REPLAY_MISMATCH, or else "raise".
        on_resume_mismatch: "restart" starts an epoch anew that cannot be resumed without missing or repeating
            samples. None takes ONECOPY_ON_RESUME_MISMATCH, or else "raise".

    Raises:
        InputError: For a wrong value of one of these arguments.
        ArgumentTypeError: While iterating, if the dataset or a batch cannot be sent between processes.
        LoaderError: While iterating, if workers keep dying or a stream cannot be replayed, or after
            `timeout`.
    """

    __module__ = "onecopy"
    # Older pickles lack these.
    on_replay_mismatch: str | None = None
    on_resume_mismatch: str | None = None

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
        multiprocessing_context: str | BaseContext | None = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seeding: Literal["batch", "worker"] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        stall_timeout: float | None = None,
        max_worker_memory: int | None = None,
        share_records: bool = True,
        snapshot_every_n_steps: int = 1,
        on_replay_mismatch: Literal["raise", "continue"] | None = None,
        on_resume_mismatch: Literal["raise", "restart"] | None = None,
    ) -> None:
        # Older releases of torch have another default for this, and no in_order.
        prefetch: dict[str, Any] = {} if prefetch_factor is None else {"prefetch_factor": prefetch_factor}
        super().__init__(
            dataset,
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            **prefetch,
        )
        self._take_options(
            in_order=in_order,
            seeding=seeding,
            on_error=on_error,
            stall_timeout=stall_timeout,
            max_worker_memory=max_worker_memory,
            share_records=share_records,
            snapshot_every_n_steps=snapshot_every_n_steps,
            on_replay_mismatch=on_replay_mismatch,
            on_resume_mismatch=on_resume_mismatch,
        )

    def _take_options(
        self,
        *,
        in_order: bool,
        seeding: str | None,
        on_error: str,
        stall_timeout: float | None,
        max_worker_memory: int | None,
        share_records: bool,
        snapshot_every_n_steps: int,
        on_replay_mismatch: str | None,
        on_resume_mismatch: str | None,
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
        self.seeding = None if seeding is None else checked_choice("seeding", seeding, "batch", "worker")
        self.on_error = checked_choice("on_error", on_error, "raise", "skip")
        self.stall_timeout = stall_timeout
        self.max_worker_memory = max_worker_memory
        self.share_records = share_records
        self.snapshot_every_n_steps = checked_integer("snapshot_every_n_steps", snapshot_every_n_steps, 1)
        if on_replay_mismatch is not None:
            checked_choice("on_replay_mismatch", on_replay_mismatch, "raise", "continue")
        self.on_replay_mismatch = on_replay_mismatch
        self.on_resume_mismatch = checked_on_resume_mismatch(on_resume_mismatch)
        self._stats = Stats()
        self._progress: Progress | None = None
        self._saved: Progress | None = None
        self._latest: weakref.ref[LoaderIterator] | None = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        try:
            # A copy, so that a state which is refused stays as it is, and is refused again.
            iterator = self._begin(copy.deepcopy(self._saved))
        except ResumeMismatch as mismatch:
            problem = str(mismatch)
        else:
            self._saved = None
            return iterator
        assert self._saved
        self._start_anew_or_raise(self._saved, problem)
        self._saved = None
        return self._begin(None)

    def _start_anew_or_raise(self, saved: Progress, problem: str) -> None:
        if not saved.is_unstarted:
            allow_restart_or_raise(problem, self.on_resume_mismatch)
        IndexStream(self, saved).set_epoch(saved.sampler_epoch)

    def _check_resumable(self, saved: Progress) -> None:
        saved.check_layout(layout_of(self))
        # A rank cannot know what the others find, and ranks that differ in their steps wait for ever.
        may_part_ways = rank_and_world_size()[1] > 1 and is_restart_allowed(self.on_resume_mismatch)
        if may_part_ways and not IndexStream(self, saved).has_torchs_order:
            raise ResumeMismatch(
                "with a stream, or a sampler that is not torch's, another rank might have to, and the ranks "
                "must keep in step."
            )

    def _begin(self, saved: Progress | None) -> LoaderIterator:
        iterator = cast(LoaderIterator | None, self._iterator)
        if iterator is not None and saved:
            iterator._shutdown_workers()
        if iterator is None or not iterator.has_workers:
            self.check_worker_number_rationality()
            iterator = LoaderIterator(self, _job_of(self), _pool_options_of(self), self._stats)
            self._iterator = iterator if self.persistent_workers else None  # type: ignore[assignment]
        self._progress = iterator.begin(self, saved)
        self._latest = weakref.ref(iterator)
        return iterator

    def state_dict(self) -> dict[str, Any]:
        """Returns how far the latest iterator has come, to be saved with a checkpoint.

        It holds only JSON values, apart from what the state_dict methods of the dataset and the sampler
        return. Every later release of onecopy loads it.
        """
        return self._present_progress().to_state()

    def _present_progress(self) -> Progress:
        return (
            self._saved
            or self._progress
            or Progress(layout_of(self), rank_and_world_size()[0], is_finished=True)
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Makes the next `iter(loader)` go on from a saved state, without loading the samples before it.

        Args:
            state_dict: What `state_dict()` returned, or `{}` to start afresh. A state from after the end of
                an epoch starts the next one.

        Raises:
            InputError: If it is no such state, or was saved in mid-epoch with another batch size or length
                of dataset (for an iterable dataset, another num_workers). `iter(loader)` raises it for the
                mismatches that show only then, such as another order.
        """
        afresh = Progress(layout_of(self), 0, is_finished=True)
        is_empty = isinstance(state_dict, dict) and not state_dict
        saved = afresh if is_empty else Progress.from_state(state_dict)
        if not saved.is_finished:
            try:
                self._check_resumable(saved)
            except ResumeMismatch as mismatch:
                self._start_anew_or_raise(saved, str(mismatch))
                saved = afresh
        self._saved = saved

    def stats(self) -> LoaderStats:
        """Returns totals since this loader was made, as a dict.

        Returns:
            batches: How many it has given.
            wait_seconds: The time that the caller spent waiting for them.
            restarts: Workers replaced after they died.
            recycles: Workers replaced to free memory.
            skipped: Samples that had a substitute, under on_error="skip".
            workers: How many were running, as last seen.
            worker_memory: The private bytes of each, as last measured.
        """
        if self._latest and (iterator := self._latest()) is not None:
            iterator.workers.record_workers()
        return self._stats.report()

    def __getstate__(self) -> dict[str, Any]:
        left_out = dict.fromkeys(("_iterator", "_latest", "_progress", "_stats"))
        return {**vars(self), **left_out, "_saved": self._saved and self._saved.to_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _stats=Stats())
        if isinstance(saved := state["_saved"], dict):  # onecopy 0.1 pickled the Progress itself
            self._saved = Progress.from_state(saved)


def _job_of(loader: "DataLoader[Any]") -> LoaderJob:
    runs_init = loader.worker_init_fn is not None and loader.num_workers > 0
    seeding = loader.seeding or ("worker" if runs_init else "batch")
    return LoaderJob(
        dataset=loader.dataset,
        collate_fn=loader.collate_fn,
        worker_init_fn=loader.worker_init_fn,
        is_stream=isinstance(loader.dataset, data.IterableDataset),
        is_batched=loader._auto_collation,
        batch_size=loader.batch_size,
        drop_last=loader.drop_last,
        num_workers=loader.num_workers,
        seeds_batches=seeding == "batch",
        is_seeding_chosen=loader.seeding is not None,
        skips_errors=loader.on_error == "skip",
        snapshot_every=loader.snapshot_every_n_steps,
        shares_records=loader.share_records,
        prepare=_prepare_worker,
    )


def _pool_options_of(loader: "DataLoader[Any]") -> PoolOptions:
    return PoolOptions(
        context=loader.multiprocessing_context or multiprocessing,
        timeout=loader.timeout,
        stall_timeout=loader.stall_timeout,
        max_worker_memory=loader.max_worker_memory,
        goes_on_after_mismatch=settings.goes_on_after_replay_mismatch(loader.on_replay_mismatch),
    )
