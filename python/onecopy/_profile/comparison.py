"""`onecopy profile --compare`: one command plain, under `onecopy run`, and under `onecopy run --fast`."""

import functools
import math
import os
import statistics
import sys
from dataclasses import dataclass, replace

from onecopy._diagnose.findings import wrapped
from onecopy._errors import InputError
from onecopy._profile import advice, ceiling, job
from onecopy._profile.failures import Failure, failure_of
from onecopy._profile.records import COMPARED_BATCHES, COMPARING_VARIABLE, Batch
from onecopy._profile.screen import caveats, failure_lines, milliseconds
from onecopy._profile.summary import Summary, main_loaders, summarise
from onecopy._profile.trace import Trainer
from onecopy._run.waits import NOTABLE_WAIT
from onecopy._sizes import format_size
from onecopy._terminal import printable

PLAIN, RUN, FAST = "plain", "onecopy run", "onecopy run --fast"
EQUAL, ALIKE, DIFFERENT, UNKNOWN = "equal", "alike", "differ", "not compared"
CEILING = "ceiling"
_WARM_STEPS = 10  # fewer after the first epoch say nothing of a warm cache
# A batch has hundreds of places, so chance must be rare in each. Pixels may differ by a value or so.
_STANDARD_ERRORS, _TOLERANCE = 5, 0.01


@dataclass(frozen=True)
class Row:
    way: str
    run: Summary | None  # None if it failed before it could be measured
    batches: str = ""  # beside the plain run's, or else how it failed
    detail: str = ""
    failure: Failure | None = None


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    ceiling: ceiling.Ceiling | None

    @property
    def failure(self) -> Failure | None:
        """Returns the first run's that has one, with the name of the run."""
        runs = [
            ("In the plain run" if row.way == PLAIN else f"Under `{row.way}`", row.failure)
            for row in self.rows
        ]
        for where, failure in [
            *runs,
            ("In the ceiling's run", self.ceiling.failure if self.ceiling else None),
        ]:
            if failure:
                return replace(failure, message=f"{where}: {failure.message}")
        return None

    def share_of_ceiling(self, row: Row) -> float | None:
        top = self.ceiling and self.ceiling.samples_per_second
        return row.run.samples_per_second / top if top and row.run and not row.failure else None


def _first_batches(trace: job.Trace) -> list[Batch]:
    """Of the training loader, rank by rank."""
    return [
        batch
        for pid, loader in main_loaders(trace).items()
        for batch in trace.records[pid]
        if isinstance(batch, Batch) and batch.loader == loader.number and batch.digest
    ]


def _form_difference(plain: list[Batch], ours: list[Batch]) -> str | None:
    expected, found = (
        {place: form for batch in run for place, form in batch.forms.items()} for run in (plain, ours)
    )
    for place in sorted(expected.keys() | found.keys()):
        # What only some batches have may be missing by chance.
        is_always_there = any(all(place in batch.forms for batch in run) for run in (plain, ours))
        if found.get(place) != expected.get(place) and (
            is_always_there or (place in found and place in expected)
        ):
            return f"{place} is {found.get(place, 'missing')}, and not {expected.get(place, 'missing')}"
    return None


def _statistical_difference(plain: list[Batch], ours: list[Batch]) -> str | None:
    for place in sorted({place for batch in plain for place in batch.means}):
        moments = [[batch.means[place] for batch in run if place in batch.means] for run in (plain, ours)]
        if min(map(len, moments)) < 4 or not all(math.isfinite(each[1]) for run in moments for each in run):
            continue
        size = math.sqrt(statistics.mean(square for _, square in moments[0]))
        measures = {
            "mean": [[mean for mean, _ in run] for run in moments],
            "magnitude": [[math.sqrt(square) for _, square in run] for run in moments],
        }
        for name, (theirs, own) in measures.items():
            error = math.sqrt(sum(statistics.variance(run) / len(run) for run in (theirs, own)))
            expected, found = statistics.mean(theirs), statistics.mean(own)
            if abs(found - expected) > _STANDARD_ERRORS * error + _TOLERANCE * size:
                return f"the {name} of {place} is {found:.4g}, and not {expected:.4g}"
    return None


def judge(plain: list[Batch], ours: list[Batch], *, draws_anew: bool) -> tuple[str, str]:
    """A verdict, and a sentence that explains it."""
    if not (count := min(len(plain), len(ours))):
        return UNKNOWN, "The batches hold objects that could not be read."
    odd = next((at for at in range(count) if plain[at].digest != ours[at].digest), None)
    if odd is None:
        return EQUAL, f"The first {count} batches are the same bytes as in the plain run."
    if problem := _form_difference(plain, ours) or _statistical_difference(plain, ours):
        return DIFFERENT, f"The batches differ from the plain run's: {problem}."
    if draws_anew:
        return ALIKE, (
            f"The first {count} batches have the plain run's keys, types and dimensions, and their means "
            "differ no more than by chance."
        )
    return DIFFERENT, f"Batch {odd + 1} differs from the plain run's, though form and statistics agree."


class _Runs:
    def __init__(self, command: list[str], limits: job.Limits) -> None:
        self._command, self._limits = command, limits
        self.plain_trace = self._start(PLAIN, [], limits)
        self.plain = _row(PLAIN, self.plain_trace)
        self._batches = _first_batches(self.plain_trace)

    def _start(self, name: str, words: list[str], limits: job.Limits) -> job.Trace:
        print(f"onecopy: the next run: {name}", file=sys.stderr, flush=True)
        prefix = [sys.executable, "-m", *words, "--"] if words else []
        settings = {COMPARING_VARIABLE: "1", "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")}
        trace = job.run([*prefix, *self._command], limits, settings)
        if trace.was_interrupted:
            raise KeyboardInterrupt
        return trace

    @functools.cached_property
    def _verdict_on_itself(self) -> str:
        limits = replace(self._limits, steps=COMPARED_BATCHES + 1)
        again = self._start("plain again, to see whether the job differs from itself", [], limits)
        return judge(self._batches, _first_batches(again), draws_anew=True)[0]

    def _judge(self, ours: list[Batch], why_unequal: str) -> tuple[str, str]:
        verdict, detail = judge(self._batches, ours, draws_anew=bool(why_unequal))
        if verdict == DIFFERENT and self._verdict_on_itself == DIFFERENT:
            return UNKNOWN, "Two plain runs differ in their batches' forms or statistics. Seed the job."
        if verdict == DIFFERENT and self._verdict_on_itself == ALIKE:
            verdict, detail = judge(self._batches, ours, draws_anew=True)
            why_unequal = "two plain runs are not either. Give every generator of the job a seed"
        return verdict, f"{detail} They cannot be equal: {why_unequal}." if verdict == ALIKE else detail

    def row(self, way: str) -> Row:
        words, limits = way.split(), self._limits
        is_cached = any(word.startswith("--cache-pixels") for word in words)
        cold = (ceiling.epoch_length(self.plain_trace) or 0) if is_cached else 0
        if cold and limits.steps:
            limits = replace(limits, steps=limits.steps + cold)
        trace = self._start(way, words, limits)
        is_warm = cold and all(each.progress >= cold + _WARM_STEPS for each in _trainers(trace))
        row = _row(way, trace, cold if is_warm else 0)
        if row.failure or row.run is None:
            return row
        why_unequal = "--reduced-decoding changes pixels" if "--reduced-decoding" in words else ""
        if row.run.is_native and self.plain.run and not self.plain.run.is_native:
            why_unequal = "--fast uses other random numbers"
        verdict, detail = self._judge(_first_batches(trace), why_unequal)
        if "--fast" in words and "--exact" not in words and not row.run.is_native:
            detail = f"No table took this loader over: see the message above. {detail}"
        if is_warm:
            detail += " It was timed after the first epoch, which fills the cache."
        elif is_cached:
            detail += (
                " It was timed in the first epoch, while the cache fills, so later epochs may be faster. "
                "Raise --seconds, or use a part of the data."
            )
        return replace(row, batches=verdict, detail=detail)


def _trainers(trace: job.Trace) -> list[Trainer]:
    return [trace.trainers[pid] for pid in main_loaders(trace)]


def _row(way: str, trace: job.Trace, cold: int = 0) -> Row:
    failure = failure_of(trace)
    try:
        # Taking a batch's digest is slow, so those batches are not timed.
        run = summarise(trace, skipped=COMPARED_BATCHES + 1, cold=cold)
    except InputError as error:
        if not failure:
            raise InputError(f"{way}: {error}") from None
        run = None
    return Row(way, run, failure.kind, failure.message, failure) if failure else Row(way, run)


def compare(command: list[str], limits: job.Limits, flags: list[str], *, with_ceiling: bool) -> Comparison:
    """`flags` go with --fast. If the plain run fails there is nothing to compare with, and none follows."""
    runs = _Runs(command, limits)
    if runs.plain.failure or runs.plain.run is None:
        return Comparison([runs.plain], None)
    rows = [runs.plain, runs.row(RUN), runs.row(" ".join([FAST, *flags]))]
    if not with_ceiling:
        return Comparison(rows, None)
    print("onecopy: the next run: the ceiling, on repeated batches", file=sys.stderr, flush=True)
    return Comparison(rows, ceiling.measure(runs.plain_trace, runs.plain.run, limits))


def _table(found: Comparison) -> list[str]:
    plain, top = found.rows[0].run, found.ceiling and found.ceiling.samples_per_second
    table = [["", "Samples/s", "Speed", "Of ceiling", "Waits", "CPU/sample", "Memory", "Batches"]]
    for row in found.rows:
        if row.failure or not (run := row.run) or not plain:
            table.append([row.way, *"------", row.batches])
            continue
        speeds = f"{run.samples_per_second:,.1f}", f"{run.samples_per_second / plain.samples_per_second:.1f}x"
        shares = f"{found.share_of_ceiling(row) or 0:.0%}", f"{run.waiting:.0%}"
        costs = milliseconds(run.cpu_per_sample), format_size(run.peak_memory)
        table.append([row.way, *speeds, *shares, *costs, row.batches])
    if top and plain:
        table.append([CEILING, f"{top:,.1f}", f"{top / plain.samples_per_second:.1f}x", "100%", *[""] * 4])
    form = "{0:<{width}} {1:>9} {2:>6}" + (" {3:>11}" if top else "") + " {4:>6} {5:>12} {6:>9}   {7}"
    width = max(len(row.way) for row in found.rows) + 1
    return [form.format(*cells, width=width).rstrip() for cells in table]


def ceiling_text(top: ceiling.Ceiling, speeds: list[float]) -> str:
    """`speeds` are those of the runs, the plain one first."""
    if top.samples_per_second is None:
        return top.detail
    if max(speeds) > advice.WORTHWHILE * top.samples_per_second:
        return f"It is no bound, since a run was faster: its steps were too few or too early. {top.detail}"
    gain = max(1.0, top.samples_per_second / speeds[0])
    return f"No loader could make the plain run more than about {gain:.1f}x as fast. {top.detail}"


def lines_of(found: Comparison) -> list[str]:
    lines = [*failure_lines(found.failure), *_table(found)]
    plain = found.rows[0]
    if plain.failure or plain.run is None:
        return lines
    lines += caveats(min(row.run.steps for row in found.rows if row.run and not row.failure))
    if (waiting := plain.run.waiting) < NOTABLE_WAIT:
        note = (
            f"The plain run waits for data only {waiting:.0%} of its time, so the model is the bottleneck. A "
            "difference in speed comes from noise, or from cores that the loader leaves to the model."
        )
        lines.append(wrapped(note, hanging=""))
    details = [f"{row.way}: {row.detail}" for row in found.rows[1:]]
    if found.ceiling:
        speeds = [row.run.samples_per_second for row in found.rows if row.run and not row.failure]
        details.append(f"{CEILING}: {ceiling_text(found.ceiling, speeds)}")
    return [*lines, "", *(wrapped(printable(detail)) for detail in details)]
