"""`onecopy profile --compare`: one command plain, under `onecopy run`, and under `onecopy run --fast`."""

import math
import statistics
import sys
from dataclasses import dataclass

from onecopy._diagnose.findings import wrapped
from onecopy._profile import job
from onecopy._profile.records import COMPARED_BATCHES, Batch
from onecopy._profile.screen import caveats, milliseconds
from onecopy._profile.summary import Summary, main_loaders, summarise
from onecopy._run.waits import NOTABLE_WAIT
from onecopy._sizes import format_size

PLAIN, RUN, FAST = "plain", "onecopy run", "onecopy run --fast"
EQUAL, ALIKE, DIFFERENT, UNKNOWN = "equal", "alike", "differ", "not compared"
_PREFIXES = {PLAIN: [], RUN: ["run", "--"], FAST: ["run", "--fast", "--"]}
# A batch has hundreds of places, so chance must be rare in each. Pixels may differ by a value or so.
_STANDARD_ERRORS, _TOLERANCE = 5, 0.01


@dataclass(frozen=True)
class Row:
    way: str
    run: Summary
    batches: str  # beside the plain run's
    detail: str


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
            "differ no more than by chance. They cannot be equal: --fast uses other random numbers."
        )
    return DIFFERENT, (
        f"Batch {odd + 1} differs from the plain run's, though form and statistics agree. A job that "
        "takes its seed from the clock differs from itself too: give it a fixed seed, and compare again."
    )


def compare(command: list[str], steps: int | None, seconds: float | None) -> list[Row]:
    rows: list[Row] = []
    plain: list[Batch] = []
    for way, prefix in _PREFIXES.items():
        print(f"onecopy: run {len(rows) + 1} of 3, {way}", file=sys.stderr, flush=True)
        whole = [sys.executable, "-m", "onecopy", *prefix, *command] if prefix else command
        trace = job.run(whole, steps, seconds, is_comparing=True)
        # Taking a batch's digest is slow, so those batches are not timed.
        run = summarise(trace, skipped=COMPARED_BATCHES + 1)
        if way == PLAIN:
            plain = _first_batches(trace)
            rows.append(Row(way, run, "", ""))
            continue
        verdict, detail = judge(plain, _first_batches(trace), draws_anew=way == FAST and run.is_native)
        if way == FAST and not run.is_native:
            detail = f"It did not take this loader over: see its message above. {detail}"
        rows.append(Row(way, run, verdict, detail))
    return rows


def lines_of(rows: list[Row]) -> list[str]:
    form = "{:<19} {:>9} {:>6} {:>6} {:>12} {:>9}   {}"
    lines = [form.format("", "Samples/s", "Speed", "Waits", "CPU/sample", "Memory", "Batches")]
    for row in rows:
        run, speed = row.run, row.run.samples_per_second / rows[0].run.samples_per_second
        figures = f"{run.samples_per_second:,.1f}", f"{speed:.1f}x", f"{run.waiting:.0%}"
        costs = milliseconds(run.cpu_per_sample), format_size(run.peak_memory)
        lines.append(form.format(row.way, *figures, *costs, row.batches).rstrip())
    lines += caveats(min(row.run.steps for row in rows))
    if (waiting := rows[0].run.waiting) < NOTABLE_WAIT:
        note = (
            f"The plain run waits for data only {waiting:.0%} of its time, so the model is the bottleneck. A "
            "difference in speed comes from noise, or from cores that the loader leaves to the model."
        )
        lines.append(wrapped(note, hanging=""))
    return [*lines, "", *(wrapped(f"{row.way}: {row.detail}") for row in rows[1:])]
