"""The wrappers around iter(loader), next(iterator) and the fetching of a batch."""

import contextlib
import functools
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from onecopy._distributed import group_rank_and_size
from onecopy._os.launchers import number_in_environment
from onecopy._profile.probe import batches, lifetime, rehearsing, trace
from onecopy._profile.probe.work import WorkMeter
from onecopy._profile.records import (
    CEILING_VARIABLE,
    COLLATING,
    COMPARED_BATCHES,
    COMPARING_VARIABLE,
    NATIVE_STAGES,
    NEW_ITERATOR,
    Asked,
    Loader,
    Wait,
)
from onecopy._run.notices import dataset_name, is_worker

if TYPE_CHECKING:
    from onecopy._profile.probe.repeating import Repeater

_Method = Callable[..., Any]
_WATCH = "_onecopy_profile"  # an attribute of iterators
_MEASURED_EVERY = 50  # batches, for their size
_is_comparing = bool(os.environ.get(COMPARING_VARIABLE))


class _Calls(threading.local):
    """Only the outermost counts: one loader may wrap another."""

    is_waiting = is_fetching = False


@dataclass
class _Watch:
    loader: Loader
    source: "weakref.ref[Any]"  # the loader itself
    batches: int = 0
    begins_epoch: bool = True
    native_seconds: dict[str, float] = field(default_factory=dict)  # as last seen
    load: rehearsing.LoadMeter = field(default_factory=rehearsing.LoadMeter)


_calls = _Calls()
_numbers = itertools.count()
_watches: dict[tuple[object, ...], _Watch] = {}  # a program may make the same loader anew for each epoch
_meters: dict[bool, WorkMeter] = {}
_group_sizes: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()  # by loader


@functools.cache
def _repeater() -> "Repeater | None":
    if not os.environ.get(CEILING_VARIABLE):
        return None
    from onecopy._profile.probe.repeating import Repeater

    return Repeater()


def _meter(root: Any = None) -> WorkMeter:
    meter = _meters.get(root is None)
    if meter is None or meter.pid != os.getpid():
        meter = _meters[root is None] = WorkMeter(root)
    return meter


def _mean_batch_size(loader: Any) -> float | None:
    # A Pipeline keeps its size among its options.
    holders = loader, getattr(loader, "batch_sampler", None), getattr(loader, "_options", None)
    size = next(filter(None, (getattr(holder, "batch_size", None) for holder in holders)), None)
    with contextlib.suppress(Exception):  # a stream has no length
        if size and not loader.drop_last and 0 < (mean := len(loader.sampler) / len(loader)) <= size:
            return float(mean)
    return float(size) if isinstance(size, int) else None


def _length(loader: Any) -> int | None:
    with contextlib.suppress(Exception):  # a stream has none
        return len(loader)
    return None


def _watch_of(loader: Any, iterator: Any) -> _Watch:
    has_threads = hasattr(iterator, "_stage_seconds")
    dataset = getattr(loader, "dataset", None)
    group = group_rank_and_size()
    described = Loader(
        number=-1,
        dataset=dataset_name(dataset),
        batch_size=_mean_batch_size(loader),
        workers=0 if has_threads else int(getattr(loader, "num_workers", 0)),
        is_native=has_threads or hasattr(iterator, "_has_native_workers"),
        is_persistent=bool(getattr(loader, "persistent_workers", False)),
        rank=group[0] if group else number_in_environment("RANK"),
        length=_length(loader),
        batches_a_step=next((size for each, size in _group_sizes.items() if each is loader), 1),
    )
    key = (os.getpid(), id(dataset), *described._replace(length=None))
    if key not in _watches:
        _watches[key] = _Watch(described._replace(number=next(_numbers)), weakref.ref(loader))
        trace.write(_watches[key].loader)
    watch = _watches[key]
    watch.source, watch.begins_epoch = weakref.ref(loader), True
    setattr(iterator, _WATCH, watch)
    return watch


def _is_nested() -> bool:
    """A loader within another, or within a worker's dataset, is no trainer's."""
    return _calls.is_waiting or _calls.is_fetching or is_worker()


def _before_new_iterator() -> None:
    lifetime.tell_of_exit()
    if repeater := _repeater():
        repeater.note_new_iterator()


def _note_wait(watch: _Watch, start: float, receiving: float, *, gave_batch: bool) -> None:
    is_main = threading.current_thread() is threading.main_thread()
    number, now = watch.loader.number, time.perf_counter()
    trace.write(
        Wait(number, start, now, gave_batch, watch.begins_epoch, receiving, time.process_time(), is_main)
    )


def _note_batch(watch: _Watch, iterator: Any, batch: object) -> None:
    in_full = _is_comparing and watch.batches < COMPARED_BATCHES
    if in_full or watch.batches % _MEASURED_EVERY < 3:
        with contextlib.suppress(Exception):  # it may hold anything
            trace.write(batches.describe(batch, watch.loader.number, in_full=in_full))
    watch.batches, watch.begins_epoch = watch.batches + 1, False
    watch.load.note_batch(is_warm_up=watch.batches <= max(1, watch.loader.workers))
    if watch.loader.is_native and not watch.loader.workers:
        earlier, watch.native_seconds = watch.native_seconds, dict(iterator._stage_seconds())
        _count_native_batch(earlier, watch.native_seconds)


def _count_native_batch(before: dict[str, float], after: dict[str, float]) -> None:
    meter, total = _meter(), 0.0
    for name, stage in NATIVE_STAGES.items():
        meter.stages[stage] += (seconds := after[name] - before.get(name, 0.0))
        total += seconds
    meter.count_batch(0, total, total)


def _rehearse_if_asked() -> None:
    if (request := rehearsing.take_request()) is None:
        return
    watch = next(each for each in reversed(_watches.values()) if each.loader.number == request.loader)
    _calls.is_waiting = _calls.is_fetching = True  # so the forks pass through our wrappers
    try:
        rehearsing.answer(request, watch.source(), watch.load)
    finally:
        _calls.is_waiting = _calls.is_fetching = False


def starting(stock: _Method) -> _Method:
    @functools.wraps(stock)
    def timed(loader: Any) -> Any:
        if _is_nested():
            return stock(loader)
        _before_new_iterator()
        lifetime.park_if_told(_rehearse_if_asked)
        start, _calls.is_waiting = time.perf_counter(), True
        trace.write(Asked(NEW_ITERATOR, start, True))
        try:
            iterator = stock(loader)
        except BaseException:
            trace.write(
                Wait(NEW_ITERATOR, start, time.perf_counter(), False, True, 0, time.process_time(), True)
            )
            raise
        finally:
            _calls.is_waiting = False
        watch = _watch_of(loader, iterator)
        if type(loader).__iter__ is timed and not watch.loader.is_persistent:
            iterator._onecopy_loader = loader  # `for batch in DataLoader(...)` keeps no other reference
        if watch.loader.is_native and not watch.loader.workers:
            watch.native_seconds = dict(iterator._stage_seconds())
        _note_wait(watch, start, 0.0, gave_batch=False)
        return iterator

    return timed


def constructing(stock: _Method) -> _Method:
    """Wraps the constructor that all of torch's iterators pass, for a loader that makes its own."""

    @functools.wraps(stock)
    def watched(iterator: Any, loader: Any, *more: Any, **named: Any) -> None:
        stock(iterator, loader, *more, **named)
        if not _is_nested():
            _before_new_iterator()
            _watch_of(loader, iterator)

    return watched


def grouping(stock: _Method) -> _Method:
    """Wraps __iter__ of the class with which detectron2 makes batches of a loader's single samples."""

    @functools.wraps(stock)
    def noted(groups: Any) -> Any:
        with contextlib.suppress(TypeError, AttributeError):
            _group_sizes[groups.dataset] = int(groups.batch_size)
        return stock(groups)

    return noted


def _repeat(watch: _Watch, repeater: "Repeater") -> object:
    start, batch = time.perf_counter(), repeater.batch(watch.batches)
    watch.batches += 1
    _note_wait(watch, start, 0.0, gave_batch=True)
    return batch


def waiting(stock: _Method) -> _Method:
    @functools.wraps(stock)
    def timed(iterator: Any) -> Any:
        if _calls.is_waiting or _calls.is_fetching or (watch := vars(iterator).get(_WATCH)) is None:
            return stock(iterator)
        lifetime.park_if_told(_rehearse_if_asked)
        if (repeater := _repeater()) and repeater.is_due(watch.loader, watch.batches):
            return _repeat(watch, repeater)
        watch.load.note_asking()
        start, _calls.is_waiting = time.perf_counter(), True
        trace.write(Asked(watch.loader.number, start, watch.begins_epoch))
        used = time.thread_time()
        try:
            batch = stock(iterator)
        except BaseException as error:
            # Ending the workers is part of the pause between epochs.
            watch.begins_epoch |= isinstance(error, StopIteration)
            _note_wait(watch, start, 0.0, gave_batch=False)
            raise
        finally:
            _calls.is_waiting = False
        is_received = watch.loader.workers or watch.loader.is_native
        _note_wait(watch, start, time.thread_time() - used if is_received else 0.0, gave_batch=True)
        _note_batch(watch, iterator, batch)
        if repeater:
            repeater.keep(watch.loader, batch)
        return batch

    return timed


def _fetch(stock: _Method, fetcher: Any, *request: Any) -> Any:
    if _calls.is_fetching:
        return stock(fetcher, *request)
    meter, _calls.is_fetching = _meter(_fetch.__code__), True
    start, used = time.perf_counter(), time.process_time()
    try:
        return stock(fetcher, *request)
    finally:
        _calls.is_fetching = False
        # onecopy's own requests hold their indices as a pickle, and their loader tells its batch size.
        indices = request[0] if getattr(fetcher, "auto_collation", False) else None
        samples = len(indices) if isinstance(indices, list | tuple) else 1
        meter.count_batch(samples, time.perf_counter() - start, time.process_time() - used)


def fetching(stock: _Method) -> _Method:
    @functools.wraps(stock)
    def timed(fetcher: Any, *request: Any) -> Any:
        return _fetch(stock, fetcher, *request)

    return timed


def fetching_natively(stock: _Method) -> _Method:
    """Wraps the fetcher of a worker whose native threads tell their own stages."""

    @functools.wraps(stock)
    def timed(fetcher: Any, indices: object) -> Any:
        before, used = dict(fetcher.stage_seconds()), time.thread_time()
        batch = stock(fetcher, indices)
        _meter().stages[COLLATING, "collate_fn"] += time.thread_time() - used
        _count_native_batch(before, fetcher.stage_seconds())
        return batch

    return timed
