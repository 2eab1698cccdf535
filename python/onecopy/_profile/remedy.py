"""Chooses the one command that a job should run next, from what its own loader did in the rehearsal."""

import itertools
import sys
from dataclasses import dataclass

from onecopy._errors import InputError
from onecopy._os import commands
from onecopy._profile.advice import WORTHWHILE, is_held_up_by_loader
from onecopy._profile.failures import failure_of
from onecopy._profile.rehearsal import TABLE, Pace, Rehearsal, Request
from onecopy._profile.summary import Summary, main_loaders, summarise
from onecopy._profile.trace import Trace
from onecopy._run.waits import NOTABLE_WAIT
from onecopy._sizes import format_size

_FAST, _CACHE, _GPU = "--fast", "--cache-pixels", "--gpu"
# One timing takes this share of the time for which the job was measured, within these bounds.
_TIMING_SHARE, _LEAST_TIMING_SECONDS, _MOST_TIMING_SECONDS = 0.2, 0.1, 2.0


@dataclass(frozen=True)
class Remedy:
    message: str
    command: str | None = None  # quoted for a shell. None if nothing of ours would help
    gain: float | None = None  # from the second epoch on
    first_epoch_gain: float | None = None


class _Forecast:
    """It puts a loader's pace beside the trainer's own work. All seconds are for one sample of one rank."""

    def __init__(self, run: Summary, rehearsal: Rehearsal, now: Pace) -> None:
        step, load = len(run.ranks) / run.samples_per_second, rehearsal.trainer
        self._now, self._has_workers = now, bool(run.workers or run.is_native)
        self._cores = max(1.0, run.cores / len(run.ranks))
        self._model_cpu = max(0.0, load.process_cpu * step - now.process_cpu)
        # This leaves out the trainer's waits for a core, which a cheaper loader ends.
        own_cpu = max(0.0, load.thread_cpu * step - now.thread_cpu)
        self._training = min(step * (1 - run.waiting), own_cpu + load.blocked * step)
        self._step, self._ceiling = step, step / max(self._training, 1e-9)

    def _seconds(self, pace: Pace) -> float:
        if not self._has_workers:
            return self._training + pace.wall
        # While the loader has a thread on every core, the trainer gets only a share of one.
        crowding = pace.cpu / self._cores**2 * min(1.0, self._model_cpu / max(self._training, 1e-9))
        trainer = self._training + pace.thread_cpu + crowding
        return max(trainer, pace.wall, (self._model_cpu + pace.cpu) / self._cores)

    def gain(self, pace: Pace) -> float:
        # The real step differs from this model's. That is put down to the loader, and shrinks with its work.
        rest = (self._step - self._seconds(self._now)) * pace.wall / self._now.wall
        return min(self._step / max(self._seconds(pace) + rest, 1e-9), self._ceiling)

    def still_waits(self, gain: float) -> bool:
        return gain < (1 - NOTABLE_WAIT) * self._ceiling


def request_for(trace: Trace) -> Request | None:
    """Returns None unless the loader holds the trainer up, and the trainer now holds still."""
    try:
        run = summarise(trace)
    except InputError:
        return None
    pid, loader = next(iter(main_loaders(trace).items()))
    if not is_held_up_by_loader(run) or failure_of(trace) or not trace.trainers[pid].parked:
        return None
    print("\nonecopy: training has stopped. Timing its loader with our flags.", file=sys.stderr, flush=True)
    seconds = min(max(_TIMING_SHARE * run.seconds, _LEAST_TIMING_SECONDS), _MOST_TIMING_SECONDS)
    return Request(pid, loader.number, loader.batch_size or run.batch_size, seconds)


def position_of_run(command: list[str]) -> int | None:
    """Returns the index of "run", if the command is one of `onecopy run`."""
    pairs = enumerate(itertools.pairwise(command), 1)
    return next((at for at, (first, second) in pairs if "onecopy" in first and second == "run"), None)


def _under(flags: list[str], command: list[str]) -> str:
    if (at := position_of_run(command)) is not None:
        return commands.quoted([*command[: at + 1], *flags, *command[at + 1 :]])
    # A bare --cache-pixels would take such a word for its size.
    is_plain = not command[0].startswith(("-", "auto", *"0123456789"))
    return commands.quoted(["onecopy", "run", *flags, *([] if is_plain else ["--"]), *command])


def _untried(run: Summary) -> Remedy:
    if run.is_native or position_of_run(run.command) is not None:
        return Remedy("The loader was not tried with other flags, so no gain from them is known.")
    return Remedy(
        "The loader was not tried under --fast. This measures what it gains:",
        commands.quoted(["onecopy", "profile", "--compare", "--", *run.command]),
    )


def _gear_text(rehearsal: Rehearsal) -> str:
    if _FAST in rehearsal.flags and (rehearsal.gear or _CACHE in rehearsal.flags):
        return f"The job has {' and '.join(rehearsal.flags)} already."
    if rehearsal.gear == TABLE:
        return "--fast runs this loader on native threads."
    if rehearsal.gear:
        return "--fast records this loader's work with Pillow."
    return (
        "--fast alone does nothing here: it finds no work with Pillow to record, and no table takes the "
        f"loader, because {rehearsal.no_table}."
    )


def _with_cache(rehearsal: Rehearsal, uncached: Pace, cached: Pace) -> tuple[Pace, str]:
    """Returns the pace with as much cached as fits, and a sentence on the room that it needs."""
    needs, limit = rehearsal.cache_needs, rehearsal.cache_limit
    if not needs:
        return cached, f"{_CACHE} pays if the stream's pixels fit in {format_size(limit)}."
    hits = min(1.0, limit / needs)
    pace = Pace(*(hits * hit + (1 - hits) * miss for hit, miss in zip(cached, uncached, strict=True)))
    room = f"{_CACHE} needs {format_size(needs)}, and has room for {format_size(limit)}"
    return pace, room + ("." if hits == 1 else f", so {hits:.0%} would be cached.")


def remedy_for(run: Summary, rehearsal: Rehearsal | None) -> Remedy | None:
    """Returns None if the model is the bottleneck."""
    if not is_held_up_by_loader(run):
        return None
    if rehearsal is None or rehearsal.now is None:
        return _untried(run)
    is_new = _FAST not in rehearsal.flags
    if rehearsal.gear and is_new and rehearsal.fast is None:
        return _untried(run)
    forecast, uncached = _Forecast(run, rehearsal, rehearsal.now), rehearsal.fast or rehearsal.now
    gain = first = forecast.gain(uncached)
    flags, sentences = [_FAST] if is_new else [], [_gear_text(rehearsal)]
    # A GPU may still be busy while the trainer waits, which no clock of ours sees.
    gives = f"Timed on its own batches, this gives {'up to' if rehearsal.uses_gpu else 'about'}"
    promise = f"{gives} {gain:.1f}x:"
    if rehearsal.cached and rehearsal.filling:
        pace, room = _with_cache(rehearsal, uncached, rehearsal.cached)
        if (later := forecast.gain(pace)) >= WORTHWHILE * max(gain, 1):
            without = f", or {gain:.1f}x uncached" if gain >= WORTHWHILE else ""
            flags, gain, first = [*flags, _CACHE], later, forecast.gain(rehearsal.filling)
            sentences.append(room)
            promise = f"{gives} {gain:.1f}x from the second epoch ({first:.1f}x in the first{without}):"
        elif forecast.gain(rehearsal.cached) >= WORTHWHILE * max(gain, 1):
            sentences += [room, "That is too little to pay."]
    if rehearsal.renders_on_gpu and _GPU not in rehearsal.flags and forecast.still_waits(gain):
        sentences.append(f"{_GPU} would take it too, and hand over CUDA tensors. Its gain is not known.")
    if gain < WORTHWHILE:
        sentences.append("No flag that it could add would gain a tenth, so use the fix above.")
        return Remedy(" ".join(sentences))
    return Remedy(" ".join([*sentences, promise]), _under(flags, run.command), gain, first)
