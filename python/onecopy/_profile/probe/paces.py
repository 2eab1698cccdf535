"""Times a job's loader as it is, under `--fast`, and with the pixel cache. Each try has a fork of its own."""

import contextlib
import itertools
import mmap
import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch

from onecopy import _fast
from onecopy._cache import CacheFolder, cache_folder, default_limit, entry_sets
from onecopy._environment import is_fast
from onecopy._integrations import install, table_registry
from onecopy._profile.probe import trace
from onecopy._profile.probe.batches import leaves_of
from onecopy._profile.records import FOLDER_VARIABLE
from onecopy._profile.rehearsal import MOST_SECONDS, RECORDING, TABLE, Pace, Rehearsal, Request, TrainerLoad
from onecopy._run import event_log, settings

_WARM_UP_ROUNDS, _LEAST_ROUNDS = 1, 3  # in a round each worker makes one batch
_LEAST_READ_BYTES = 64 << 10
_MOST_SAMPLES = 1024  # which bounds what a try writes to its pixel cache


class _Timing(NamedTuple):
    pace: list[float]
    rounds: int
    samples_made: float  # with those of the warm-up, and those that were made ahead


def _clocks() -> "np.ndarray[Any, Any]":
    """Returns the fields of a Pace. Workers count whether they are still there or not."""
    living = psutil.Process().children(recursive=True)
    workers = sum(sum(each.cpu_times()[:4]) for each in living) + sum(os.times()[2:4])
    own = time.process_time()
    return np.array([time.perf_counter(), own + workers, own, time.thread_time()])


def _read_pages(batch: object) -> None:
    """A trainer pays a fault for each page that a worker has sent. That is a cost of the loader's."""
    for _, value in leaves_of(batch):
        if isinstance(value, torch.Tensor) and value.numel() * value.element_size() >= _LEAST_READ_BYTES:
            step = mmap.PAGESIZE // value.element_size()
            with contextlib.suppress(RuntimeError):  # it is sparse, or repeats its values
                value.as_strided((value.numel() // step,), (step,)).clone()


def _time(loader: Any, request: Request, rounds: int | None, fills_cache: bool) -> _Timing:
    """Without `rounds` it takes as many as fit in the time. Each call takes the same samples."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    # A subclass's __iter__ may go on with the job's own workers, or move batches to a GPU.
    is_torchs = hasattr(loader, "_get_iterator") and not type(loader).__module__.startswith("onecopy.")
    batches = loader._get_iterator() if is_torchs else iter(loader)
    at_once, size = max(1, loader.num_workers), request.batch_size

    def take(count: int) -> int:
        return len(list(map(_read_pages, itertools.islice(batches, count))))

    # The first batches wait for the workers, the threads or the recorder to start.
    made, timed, done = take(_WARM_UP_ROUNDS * at_once), 0, 0
    start, seconds = _clocks(), 0.0
    while done != rounds and (count := take(at_once)):
        timed, done, seconds = timed + count, done + 1, time.perf_counter() - start[0]
        is_enough = seconds >= request.seconds or (fills_cache and timed * size >= _MOST_SAMPLES)
        if rounds is None and done >= _LEAST_ROUNDS and is_enough:
            break
    used = [seconds, *(_clocks() - start)[1:]]
    if fills_cache:  # the next try will make these ahead, and must find them cached
        made += take(at_once * (loader.prefetch_factor or 1))
    return _Timing([each / (timed * size) for each in used] if timed else [], done, (made + timed) * size)


def _length_of(loader: Any) -> int | None:
    with contextlib.suppress(TypeError, NotImplementedError):
        return len(_fast.indexed_dataset(loader, table_registry()))
    return None


class _Stage:
    """It runs the tries, which share one time limit."""

    def __init__(self, loader: Any, request: Request) -> None:
        self._loader, self._request = loader, request
        self._deadline = time.monotonic() + MOST_SECONDS

    def run(self, work: Callable[[Any], Any], cache: str | None = None, **flags: Any) -> Any:
        """Returns what `work` makes of the loader under those flags, or None if that fails."""

        def tried(folder: str) -> Any:
            trace.mute()
            os.environ.pop(FOLDER_VARIABLE, None)
            tempfile.tempdir = folder  # for what the workers leave behind
            if cache:
                os.environ["ONECOPY_CACHE"] = cache
            if flags:
                install(quiet=True, **flags)
            vars(self._loader)["pin_memory"] = False  # a fork cannot use CUDA
            try:
                return work(self._loader)
            finally:
                for worker in psutil.Process().children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        worker.kill()
                if settings.is_first_process():
                    event_log.remove_run_markers()

        with contextlib.suppress(_fast.Unsupported):
            if (left := self._deadline - time.monotonic()) > 0:
                return _fast.in_child(tried, left)
        return None

    def time(self, rounds: int | None = None, cache: str | None = None, **flags: Any) -> _Timing | None:
        fills_cache = bool(cache) and not rounds
        found = self.run(lambda loader: _time(loader, self._request, rounds, fills_cache), cache, **flags)
        return _Timing(*found) if found and found[0] else None


def _pace(timing: _Timing | None) -> Pace | None:
    return Pace(*timing.pace) if timing else None


def _copy_verdicts(source: CacheFolder) -> None:
    """Saves a try with a cache of its own from trying the table again."""
    if own := cache_folder():
        for verdict in source.root.glob(source.verdicts("*").name):
            with contextlib.suppress(OSError):
                shutil.copy(verdict, own.root)


def _cached_bytes() -> int:
    folder = cache_folder()
    return sum(each.size for each in entry_sets.sets_in(folder, "pixels")) if folder else 0


def _try_cache(stage: _Stage, folder: CacheFolder) -> tuple[Pace | None, Pace | None, float]:
    """Returns the paces of the first epoch and of later ones, and the bytes that a sample adds."""
    # In the machine's own cache these pixels could evict others, and some might be there already.
    own = trace.path_of("cache")
    stage.run(lambda _: _copy_verdicts(folder), own)
    filling = stage.time(None, own, fast=True, cache_pixels=True)
    if not filling or not (size := stage.run(lambda _: _cached_bytes(), own)):
        return None, None, 0
    cached = stage.time(filling.rounds, own, fast=True, cache_pixels=True)
    return _pace(filling), _pace(cached), size / filling.samples_made


def rehearse(loader: Any, request: Request, trainer: TrainerLoad) -> Rehearsal:
    """Raises if not even `--fast`'s decision can be had."""
    stage, folder = _Stage(loader, request), cache_folder()
    has = {"--fast": is_fast(), "--cache-pixels": settings.pixel_cache(), "--gpu": settings.renders_on_gpu()}
    uses_gpu = torch.cuda.is_initialized()
    may_use_gpu = uses_gpu and not settings.is_exact()
    found, length = stage.run(
        lambda own: (_fast.outlook_for(own, table_registry()), _length_of(own)), fast=True, gpu=may_use_gpu
    )
    outlook = _fast.Outlook(*found)
    gear = TABLE if outlook.no_table is None else RECORDING if outlook.is_recorded else None
    now = _pace(stage.time())
    fast = _pace(stage.time(fast=True)) if now and gear and not has["--fast"] else None
    tries_cache = now and not has["--cache-pixels"]
    filling, cached, per_sample = _try_cache(stage, folder) if folder and tries_cache else (None, None, 0)
    return Rehearsal(
        trainer=trainer,
        flags=[flag for flag, is_on in has.items() if is_on],
        gear=gear,
        no_table=outlook.no_table,
        uses_gpu=uses_gpu,
        renders_on_gpu=outlook.renders_on_gpu,
        now=now,
        fast=fast,
        filling=filling,
        cached=cached,
        cache_needs=length and round(per_sample * length),
        cache_limit=default_limit(folder, "pixels") if folder else 0,
    )
