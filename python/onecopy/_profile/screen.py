"""The answer of `onecopy profile`, in one screen."""

import statistics

from onecopy._diagnose.findings import wrapped
from onecopy._profile.advice import Cause
from onecopy._profile.failures import Failure
from onecopy._profile.records import READING
from onecopy._profile.remedy import Remedy
from onecopy._profile.summary import Rank, Stage, Summary
from onecopy._sizes import format_size
from onecopy._terminal import printable

_SCREEN_LINES = 24
_MAX_STAGES, _MAX_CAUSES, _MAX_RANKS = 5, 3, 4
_FEW_STEPS = 30
_LABEL, _BAR = 42, 16


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def failure_texts(failure: Failure) -> tuple[str, str]:
    return printable(failure.message), failure.fix


def failure_lines(failure: Failure | None) -> list[str]:
    return [*(wrapped(text, hanging="") for text in failure_texts(failure)), ""] if failure else []


def headline(run: Summary) -> str:
    who = "A thread that reads ahead for the trainer" if run.is_read_ahead else "The trainer"
    return f"{who} waits for data {run.waiting:.0%} of its time."


def setting(run: Summary) -> str:
    made_by = "native threads" if run.is_native else f"{run.workers} worker{'s' * (run.workers != 1)}"
    return (
        f"{run.samples_per_second:,.1f} samples/s over {run.steps:,} steps of {run.dataset}, with "
        f"{made_by} and {run.cores} cores. A batch is {format_size(run.batch_bytes)}. The first came after "
        f"{run.seconds_to_first_batch:.1f} s."
    )


def label_of(stage: Stage) -> str:
    if not stage.name:  # a stack does not tell the two apart, and decoding is usually the larger
        return "reading and decoding" if stage.stage == READING else stage.stage
    return printable(f"{stage.stage}: {stage.name}")


def shown_stages(run: Summary, most: int = _MAX_STAGES) -> list[Stage]:
    shown = [stage for stage in run.stages[:most] if stage.share >= 0.005]
    rest = run.stages[len(shown) :]
    others = Stage("all the rest", "", sum(each.seconds for each in rest), sum(each.share for each in rest))
    return [*shown, others] if others.share >= 0.005 else shown


def memory_cells(rank: Rank) -> list[str]:
    workers = "-"
    if found := rank.worker_memory:
        workers = f"{len(found)} x {format_size(statistics.mean(found))}"
    return [str(rank.rank), f"{rank.waiting:.0%}", format_size(rank.memory), workers]


MEMORY_HEADINGS = ["Rank", "Waits", "Trainer", "Workers"]


def advice_text(cause: Cause) -> str:
    gain = f" That would give about {cause.gain:.1f}x." if cause.gain else ""
    return f"{cause.message}. {cause.fix}{gain}"


def caveats(steps: int) -> list[str]:
    rough = f"These figures are rough, since only {steps} steps were timed. Raise --steps."
    return [rough] if steps < _FEW_STEPS else []


def _lines(run: Summary, stages: list[Stage], causes: list[Cause], remedy: Remedy | None) -> list[str]:
    lines = [headline(run), wrapped(setting(run), hanging=""), ""]
    lines.append(f"A sample takes {milliseconds(run.loading_per_sample)} to load:")
    for stage in stages:
        bar = "#" * round(_BAR * stage.share)
        label = label_of(stage)
        label = label if len(label) <= _LABEL else f"{label[: _LABEL - 3]}..."
        lines.append(f"  {label:<{_LABEL}} {milliseconds(stage.seconds):>9} {stage.share:>4.0%} {bar}")
    lines += ["", f"Memory peaked at {format_size(run.peak_memory)} in all. Each process's own peak:"]
    slowest = sorted(run.ranks, key=lambda rank: -rank.waiting)[:_MAX_RANKS]
    rows = [MEMORY_HEADINGS, *(memory_cells(rank) for rank in run.ranks if rank in slowest)]
    lines += ["  {:>4} {:>6} {:>9}   {}".format(*row) for row in rows]
    if hidden := len(run.ranks) - len(slowest):
        lines.append(f"  and {hidden} ranks that wait less: see --json")
    lines += caveats(run.steps)
    if causes:
        lines += ["", "What to do:", *(wrapped(f"- {advice_text(cause)}", "  ") for cause in causes)]
    if remedy:
        lines.append(wrapped(f"- {printable(remedy.message)}", "  "))
        if remedy.command:  # it is there to be copied, so it gets no line break but its own
            lines.append("    " + "\n".join(map(printable, remedy.command.split("\n"))))
    return [line.rstrip() for line in "\n".join(lines).split("\n")]


def lines_of(run: Summary, causes: list[Cause], remedy: Remedy | None) -> list[str]:
    """What would not fit a screen is left to --json: first the lesser causes, and then the lesser stages."""
    stages, causes = _MAX_STAGES, causes[: 1 if remedy and remedy.gain else _MAX_CAUSES]
    while len(lines := _lines(run, shown_stages(run, stages), causes, remedy)) > _SCREEN_LINES:
        if len(causes) > 1:
            causes = causes[:-1]
        elif stages > 2:
            stages -= 1
        else:
            break
    return lines
