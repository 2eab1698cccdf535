"""Decides whether a loader is taken over and in which way, and says so."""

import inspect
import types
from collections.abc import Callable, Iterator, Sized
from typing import Any

from torch.utils.data import DataLoader, get_worker_info

from onecopy._core import ExitGuard
from onecopy._fast.declarations import Declaration, collecting, require_defaults
from onecopy._fast.drivers import idle_driver_of
from onecopy._fast.fetchers import NativeFetcher, WorkerStart
from onecopy._fast.functions import module_of, without_arguments
from onecopy._fast.gpu_rendering import GpuRendering, is_possible, rendering_for
from onecopy._fast.iterator import NativeIterator, index_batches
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.registry import Registry
from onecopy._fast.reporting import name_of
from onecopy._fast.second_gear import record_or_leave
from onecopy._fast.self_check import checked_loader
from onecopy._fast.unsupported import Unsupported, full_name
from onecopy._reachable_code import package_of
from onecopy._run import notices, settings
from onecopy.vision._engine import default_threads

StartIterator = Callable[[DataLoader[Any]], Iterator[Any]]

_MOST_UNMIXED = 0.01  # of an epoch's samples
# NativeIterator follows these arguments of a loader, or its batches do not depend on them.
_ARGUMENTS = frozenset(
    {
        *(
            "dataset",
            "batch_size",
            "shuffle",
            "sampler",
            "batch_sampler",
            "drop_last",
            "generator",
            "collate_fn",
        ),
        *("num_workers", "worker_init_fn", "prefetch_factor", "persistent_workers", "timeout", "in_order"),
        *("pin_memory", "pin_memory_device", "multiprocessing_context"),
    }
)


def _only_seeds(init: object, registry: Registry) -> bool:
    """Tells whether worker_init_fn may be left out. One of the program's own may do anything."""
    function = without_arguments(init)
    if type(function) is not types.FunctionType:
        return init is None
    return f"{package_of(module_of(function))}.{function.__qualname__}" in registry.seeding_functions


def _require_short_warm_up(loader: DataLoader[Any], native: NativeLoader) -> None:
    """Workers that last warm up once in a run, and others in every epoch."""
    unmixed = loader.num_workers * max(part.translation.warm_up for part in native.parts)
    if not unmixed or loader.persistent_workers or not isinstance(loader.sampler, Sized):
        return
    if unmixed > _MOST_UNMIXED * len(loader.sampler):
        raise Unsupported(
            f"its cached steps leave {unmixed} of each epoch's {len(loader.sampler):,} samples unmixed, "
            "where the native threads would mix all. Set persistent_workers=True"
        )


def indexed_dataset(loader: DataLoader[Any], registry: Registry) -> Any:
    """Returns the dataset that takes indices. detectron2 hides it, with its sampler, in a stream."""
    dataset: Any = loader.dataset
    return dataset.dataset if full_name(type(dataset)) in registry.streams else dataset


def native_loader_for(loader: DataLoader[Any], dataset: object, registry: Registry) -> NativeLoader:
    is_stream = dataset is not loader.dataset
    if loader.batch_sampler is None:
        raise Unsupported("it makes no batches (batch_size=None)")
    # A later torch may have more arguments.
    declared = Declaration(thing=loader, reads=_ARGUMENTS, ignores=frozenset())
    require_defaults([declared], inspect.signature(DataLoader.__init__).parameters)
    with collecting() as around:
        if is_stream:
            registry.streams[full_name(type(loader.dataset))](loader.dataset)
    has_workers = loader.num_workers > 0
    # A time-out must cover the framework's own code too, which makes the samples that the threads cannot.
    needs_processes = loader.timeout > 0 or not _only_seeds(loader.worker_init_fn, registry)
    native = checked_loader(
        dataset,
        loader.collate_fn,
        registry,
        replaces_workers=has_workers and not needs_processes,
        for_gpu=is_possible(),
        around=around,
        timeout=loader.timeout or None,
    )
    if is_stream and has_workers and not native.has_snapshot:
        raise Unsupported(
            "it is a stream, and its collate_fn, worker_init_fn, timeout or files need Python workers"
        )
    _require_short_warm_up(loader, native)
    return native


def _start_without_workers(
    loader: DataLoader[Any], native: NativeLoader, stock: StartIterator, rendering: GpuRendering | None
) -> Iterator[Any]:
    iterator = stock(loader)
    stream = None if native.dataset is loader.dataset else index_batches(loader)
    if pins := bool(rendering and vars(iterator)["_pin_memory"]):
        vars(iterator)["_pin_memory"] = False
    fetcher = NativeFetcher(native, idle_driver_of(loader), stream, rendering, pins)
    vars(iterator).update(_dataset_fetcher=fetcher, _stage_seconds=fetcher.stage_seconds)
    return iterator


def _start_workers(loader: DataLoader[Any], native: NativeLoader, stock: StartIterator) -> Iterator[Any]:
    init = loader.worker_init_fn
    loader.worker_init_fn = WorkerStart(init, native)
    try:
        iterator = stock(loader)
    finally:
        loader.worker_init_fn = init
    vars(iterator)["_has_native_workers"] = True  # for `onecopy profile`
    return iterator


def iterator_for(loader: DataLoader[Any], registry: Registry, stock: StartIterator) -> Iterator[Any] | None:
    """Returns None to leave the loader to torch. `stock` starts torch's own iterator."""
    if get_worker_info() is not None:
        return None
    dataset = indexed_dataset(loader, registry)
    name, subject = known_as = name_of(dataset)
    if settings.is_exact():
        record_or_leave(loader, known_as, None)
        return None
    try:
        with ExitGuard():
            native = native_loader_for(loader, dataset, registry)
    except Unsupported as reason:
        record_or_leave(loader, known_as, str(reason))
        return None
    is_in_workers = loader.num_workers > 0 and not native.has_snapshot
    rendering = rendering_for(loader, native, known_as) if settings.renders_on_gpu() else None
    place = ", in its workers" if is_in_workers else ""
    cache = ", with the machine's pixel cache" if any(part.caches for part in native.parts) else ""
    gpu = f", and {rendering.outlook()}" if rendering else ""
    threads = f"native threads ({default_threads()} for each rank)"
    notices.replaced(
        f"the transforms of {name}",
        f"the loader of {name} runs on {threads}{place}{cache}{gpu}.",
        subject=f"fast {subject}{place}",
    )
    notices.used_a_table()
    if native.is_random:
        notices.drew_other_numbers()
    if is_in_workers:
        return _start_workers(loader, native, stock)
    return (
        NativeIterator(loader, native, rendering)
        if loader.num_workers
        else _start_without_workers(loader, native, stock, rendering)
    )


def note_own_iterator(loader: DataLoader[Any]) -> None:
    """Gives its line to a loader whose class makes its own iterator."""
    if get_worker_info() is None:
        reason = f"this {type(loader).__name__} makes its own iterator, which torch's DataLoader does not"
        record_or_leave(loader, name_of(loader.dataset), None if settings.is_exact() else reason)
