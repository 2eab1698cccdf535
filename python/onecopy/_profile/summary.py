"""A run's figures, from its records."""

import collections
import statistics
from dataclasses import dataclass, field

import numpy as np

from onecopy._errors import InputError
from onecopy._os.resources import usable_cores
from onecopy._profile.failures import hung_call
from onecopy._profile.records import COLLATING, MOVING, Batch, Loader, Wait, Work
from onecopy._profile.trace import Trace

_MIN_BATCHES = 3


@dataclass(frozen=True)
class Stage:
    stage: str
    name: str
    seconds: float  # for one sample
    share: float


@dataclass(frozen=True)
class Rank:
    rank: int
    pid: int
    waiting: float  # the share of its time
    memory: int  # bytes of PSS, at its peak. For the workers too
    worker_memory: list[int]


@dataclass(frozen=True)
class Summary:
    """Of the time after the warm-up. What is not said to be of all ranks is one rank's."""

    command: list[str]
    dataset: str
    ranks: list[Rank]
    workers: int
    is_native: bool
    is_persistent: bool
    cores: int  # of all ranks
    steps: int
    seconds: float
    seconds_to_first_batch: float
    batch_size: float
    batch_bytes: int
    samples_per_second: float  # of all ranks
    waiting: float  # the share of the trainers' time
    waiting_between_epochs: float  # a part of that
    is_read_ahead: bool  # the waits were those of another thread than the main one
    cpu_per_sample: float  # of all processes, the model's share included
    loading_per_sample: float  # seconds of a worker's or a native thread's time
    blocked: float | None  # the share of that for which it neither ran nor waited for a core
    stages: list[Stage]
    peak_memory: int  # of all processes
    window: tuple[float, float] = field(repr=False)


def main_loaders(trace: Trace) -> dict[int, Loader]:
    """By pid, the loader that gave that process the most batches. That is the one for training."""
    counts = collections.Counter((pid, wait.loader) for pid, wait in trace.of_kind(Wait) if wait.gave_batch)
    loaders = {(pid, loader.number): loader for pid, loader in trace.of_kind(Loader)}
    found: dict[int, Loader] = {}
    for key, _ in counts.most_common():
        if key in loaders:
            found.setdefault(key[0], loaders[key])
    return dict(sorted(found.items(), key=lambda item: item[1].rank))


def _too_few_batches(trace: Trace, count: int) -> InputError:
    ending = "was stopped" if trace.exit_code is None else "ended with status 0"
    if count:
        return InputError(
            f"the command {ending} after {count} batches, which is too few. Let it run for longer."
        )
    return InputError(
        f"the command {ending}, and took no batch from a loader that can be measured: torch's DataLoader, or "
        "one of onecopy's. Check that it trains, and that its Python has onecopy installed."
    )


def _overlap(wait: Wait, window: tuple[float, float]) -> float:
    return max(0.0, min(wait.end, window[1]) - max(wait.start, window[0]))


def _cpu_seconds(trace: Trace, window: tuple[float, float]) -> float:
    total = 0.0
    for records in trace.records.values():
        points = sorted((each.end, each.process_cpu) for each in records if isinstance(each, Wait | Work))
        if points:
            moments, used = zip(*points, strict=True)
            before, after = np.interp(window, moments, used)
            total += float(after - before)
    return total


def _stages(works: list[Work], samples: float, receiving: float) -> tuple[list[Stage], float | None]:
    """And the share of blocked time. `receiving` is for one sample."""
    wall, cpu = sum(work.wall for work in works), sum(work.cpu for work in works)
    knows_runnable = all(work.runnable is not None for work in works)
    # Waiting for a core says nothing of the code that does.
    busy = max(min(cpu, wall), wall - sum(work.runnable or 0 for work in works))
    seen: dict[tuple[str, str], float] = collections.defaultdict(float)
    for work in works:
        for stage, name, seconds in work.stages:
            seen[stage, name] += seconds
    fetching = sum(seconds for (stage, _), seconds in seen.items() if stage != MOVING)
    each = {
        key: seconds * busy / (wall if key[0] == MOVING else fetching) / samples
        for key, seconds in seen.items()
        if wall and seconds
    }
    each.setdefault((COLLATING, ""), 0.0)
    each[MOVING, "receiving"] = receiving
    total = sum(each.values()) or 1.0
    stages = [Stage(*key, seconds, seconds / total) for key, seconds in each.items()]
    blocked = max(0.0, 1 - cpu / busy) if busy and knows_runnable else None
    return sorted(stages, key=lambda stage: -stage.seconds), blocked


def _memory(trace: Trace, trainer: int) -> tuple[int, list[int]]:
    """Its own, and that of the workers that it had when it had the most."""
    workers = {pid for pid, work in trace.of_kind(Work) if work.is_worker}
    own, by_moment = 0, collections.defaultdict(list)
    for process in trace.tree.processes():
        ancestor = process.parent
        while ancestor and ancestor.pid != trainer:
            ancestor = ancestor.parent
        for sample in process.samples:
            if process.pid == trainer:
                own = max(own, sample.proportional)
            elif ancestor and process.pid in workers:
                by_moment[sample.seconds].append(sample.proportional)
    return own, max(by_moment.values(), key=sum, default=[])


def summarise(trace: Trace, skipped: int = 0, cold: int = 0) -> Summary:
    """The warm-up is at least `skipped` batches, up to half of all, and comes after `cold` batches."""
    loaders, waits = main_loaders(trace), trace.of_kind(Wait)
    given = [
        (pid, wait)
        for pid, wait in waits
        if wait.gave_batch and pid in loaders and wait.loader == loaders[pid].number
    ]
    first = next(iter(loaders), None)
    ends = [wait.end for pid, wait in given if pid == first]
    if first is None or len(ends) < _MIN_BATCHES:
        raise _too_few_batches(trace, len(ends))
    loader = loaders[first]
    # Each worker's first batch is there at about the same time.
    warm_up = cold + max(1, min(max(loader.workers, skipped), (len(ends) - cold) // 2))
    is_hung = any(hung_call(trace, pid, trace.ended) for pid in trace.trainers)
    window = ends[warm_up - 1], trace.ended if is_hung else ends[-1]
    seconds = window[1] - window[0]
    given = [(pid, wait) for pid, wait in given if window[0] < wait.end <= window[1]]

    all_works: list[Work] = [work for _, work in trace.of_kind(Work)]
    # Workers run ahead, so in a short run all their records may come before the window.
    works = [work for work in all_works if window[0] < work.end] or all_works
    fetched = sum(work.batches for work in works) or 1
    batch_size = loader.batch_size or sum(work.samples for work in works) / fetched or 1.0
    samples = len(given) * batch_size
    receiving = sum(wait.receiving for _, wait in given) / samples
    stages, blocked = _stages(works, fetched * batch_size, receiving)

    ranks = []
    for pid, its_loader in loaders.items():
        waited = sum(_overlap(wait, window) for owner, wait in waits if owner == pid)
        ranks.append(Rank(its_loader.rank, pid, min(1.0, waited / seconds), *_memory(trace, pid)))
    pauses = sum(_overlap(wait, window) for _, wait in waits if wait.begins_epoch)
    sizes = [
        batch.size for pid, batch in trace.of_kind(Batch) if (pid, batch.loader) == (first, loader.number)
    ]
    return Summary(
        command=trace.command,
        dataset=loader.dataset,
        ranks=ranks,
        workers=loader.workers,
        is_native=loader.is_native,
        is_persistent=loader.is_persistent,
        cores=usable_cores(),
        steps=(len(ends) - warm_up) // loader.batches_a_step,
        seconds=seconds,
        seconds_to_first_batch=ends[0] - trace.started,
        batch_size=batch_size,
        batch_bytes=round(statistics.median(sizes or [0])),
        samples_per_second=samples / seconds,
        waiting=statistics.mean(rank.waiting for rank in ranks),
        waiting_between_epochs=pauses / seconds / len(ranks),
        is_read_ahead=not all(wait.is_main_thread for _, wait in given),
        cpu_per_sample=_cpu_seconds(trace, window) / samples,
        loading_per_sample=sum(stage.seconds for stage in stages),
        blocked=None if loader.is_native else blocked,
        stages=stages,
        peak_memory=max((sample.proportional for sample in trace.tree.total.samples), default=0),
        window=window,
    )
