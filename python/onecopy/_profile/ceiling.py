"""Plans and measures the ceiling: the trainer's speed on batches that are ready."""

import itertools
import json
import statistics
import sys
from dataclasses import dataclass, replace

from onecopy._profile import job
from onecopy._profile.failures import Failure, error_of, failure_of
from onecopy._profile.records import CEILING_VARIABLE, CeilingPlan, Loader, Repeating
from onecopy._profile.summary import Summary, main_loaders
from onecopy._profile.trace import Trace

_REAL_STEPS = 8
_MIN_STEPS, _ENOUGH_STEPS = 3, 16
_WARM_UP_STEPS = 2  # after the pause, a GPU's queue fills again
# Lightning and Accelerate read one batch ahead, and a loop may act on an epoch's last batch.
_SPARED_BATCHES = 2


@dataclass(frozen=True)
class Ceiling:
    samples_per_second: float | None  # of all ranks. None if it could not be measured
    steps: int
    detail: str
    failure: Failure | None = None


def epoch_length(trace: Trace) -> int | None:
    """Returns the batches of the shortest epoch of any rank. None if no loader says, and none ended."""
    lengths = []
    for pid, loader in main_loaders(trace).items():
        waits = [each for each in trace.waits_of(pid) if each.loader == loader.number]
        runs = [(gave, len(list(run))) for gave, run in itertools.groupby(each.gave_batch for each in waits)]
        lengths += [count for gave, count in runs[:-1] if gave] + [loader.length or 0]
    return min(filter(None, lengths), default=None)


def _step_seconds(trace: Trace, pid: int, began: Repeating, loader: Loader) -> list[float]:
    """The time that the trainer took between two calls, which leaves out the copying of batches."""
    waits = [
        each for each in trace.waits_of(pid) if each.loader == began.loader and each.start >= began.start
    ]
    gaps = [later.start - wait.end for wait, later in itertools.pairwise(waits)]
    return gaps[min(_WARM_UP_STEPS * loader.batches_a_step, len(gaps) // 4) :]


def _ending(trace: Trace) -> str:
    """Says what cut the repeats short. It is empty if nothing did."""
    causes = "Repeated batches may cause that, and so may files that cannot be written."
    if error := error_of(trace):
        return f" The job then ended with {error.rstrip('.')}. {causes}"
    if trace.halt_reason:
        return f" The job was stopped there, because {trace.halt_reason}."
    return f" {failure.message} {causes}" if (failure := failure_of(trace)) else ""


def _measured(trace: Trace, plain: Summary, loader: Loader) -> Ceiling:
    # Once it is sealed, a healthy job may fail too: SQLite does, at its next commit.
    if not (trace.of_kind(Repeating) or trace.halt_reason) and (failure := failure_of(trace)):
        return Ceiling(None, 0, "It was not measured, since the job failed.", failure)
    ending = _ending(trace)
    ranks = [_step_seconds(trace, pid, began, loader) for pid, began in trace.of_kind(Repeating)]
    steps = min(map(len, ranks), default=0) // loader.batches_a_step
    if steps < _MIN_STEPS:
        return Ceiling(None, steps, f"It was not measured: only {steps} steps could be timed.{ending}")
    speed = len(plain.ranks) * plain.batch_size / max(map(statistics.mean, ranks))
    return Ceiling(speed, steps, f"{steps} steps were timed on ready batches.{ending}")


def _run(command: list[str], limits: job.Limits, plan: CeilingPlan, batches_a_step: int) -> Trace:
    if limits.steps:
        limits = replace(limits, steps=limits.steps + plan.real_batches // batches_a_step)
    trace = job.run(command, limits, {CEILING_VARIABLE: json.dumps(plan)})
    if trace.was_interrupted:
        raise KeyboardInterrupt
    return trace


def measure(plain_trace: Trace, plain: Summary, limits: job.Limits) -> Ceiling:
    loaders = list(main_loaders(plain_trace).values())
    length, per_step = epoch_length(plain_trace), loaders[0].batches_a_step
    real = _REAL_STEPS * per_step if length is None else max(1, min(_REAL_STEPS * per_step, length // 4))
    last = None if length is None else length - _SPARED_BATCHES
    if last is not None and last - real <= _MIN_STEPS * per_step:
        return Ceiling(None, 0, f"It was not measured: an epoch of {length} batches is too short.")
    plan = CeilingPlan([[loader.rank, loader.number] for loader in loaders], real, last)
    trace = _run(plain.command, limits, plan, per_step)
    first = _measured(trace, plain, loaders[0])
    reached = max((each.progress for each in trace.trainers.values()), default=0)
    has_more_room = last is None or last - reached > reached - real
    was_cut_short = trace.of_kind(Repeating) and _ending(trace) and first.steps < _ENOUGH_STEPS
    if not (was_cut_short and has_more_room):
        return first
    # A logger opens its file once, or every so many steps. The longest quiet stretch comes right after.
    print("onecopy: the next run: the ceiling again, with more real batches", file=sys.stderr, flush=True)
    trace = _run(plain.command, limits, plan._replace(real_batches=reached), per_step)
    second = _measured(trace, plain, loaders[0])
    return second if second.failure or second.steps > first.steps else first
