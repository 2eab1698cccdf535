"""`onecopy profile -- COMMAND...`."""

import argparse
import dataclasses
import json
import os
import shlex
import signal
import sys
from typing import Any

from onecopy._cli.reports import check_report_path, write_report
from onecopy._diagnose.findings import FOUND_ERRORS, finite
from onecopy._environment import run_name
from onecopy._errors import InputError, checked_integer
from onecopy._os import IS_LINUX
from onecopy._profile import advice, comparison, failures, job, page, remedy, screen, summary
from onecopy._run import settings
from onecopy._terminal import printable

_STEPS, _SECONDS = 100, 60.0
_LEAST_PATIENCE, _PATIENCE_FACTOR = 60.0, 5
_FAST_SWITCHES = "exact", "reduced_decoding", "gpu", "gpu_decoding"


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "profile", usage="%(prog)s [options] -- COMMAND...", help="say why a training command waits for data"
    )
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    parser.add_argument(
        "--steps",
        type=int,
        help=f"stop soon after so many batches (default: {_STEPS}, or {_SECONDS:.0f} seconds)",
    )
    parser.add_argument("--seconds", type=float, help="stop that long after the first batch")
    parser.add_argument(
        "--patience",
        type=float,
        metavar="SECONDS",
        help=f"stop if no batch comes for so long (default: {_PATIENCE_FACTOR} times --seconds, "
        f"and at least {_LEAST_PATIENCE:.0f})",
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--report", metavar="FILE", help="write a page with a timeline")
    choice.add_argument(
        "--compare", action="store_true", help="run it plain, under `onecopy run` and with --fast"
    )
    parser.add_argument(
        "--ceiling",
        action="store_true",
        help="with --compare: also train on repeated batches, to see how much any loader could gain",
    )
    passed_on = "with --compare: add this to the run with --fast"
    parser.add_argument("--cache-pixels", nargs="?", const="auto", metavar="SIZE", help=passed_on)
    for name in _FAST_SWITCHES:
        parser.add_argument(_flag(name), action="store_true", default=None, help=passed_on)
    parser.add_argument("--no-rehearsal", action="store_true", help="do not time the loader under --fast")
    parser.add_argument("--yes", action="store_true", help="with --compare: do not ask first")
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def _facts_of(failure: failures.Failure | None, run: summary.Summary | None = None) -> dict[str, Any]:
    figures = dataclasses.asdict(run) if run else {}
    figures.pop("window", None)
    return {"failure": failure and dataclasses.asdict(failure), **figures}


def _show(lines: list[str], facts: dict[str, Any], as_json: bool) -> None:
    print(file=sys.stderr, flush=True)  # the job may have been stopped in the middle of a line
    print(json.dumps(finite(facts), indent=1) if as_json else "\n".join(lines).rstrip())


def _is_allowed(command: list[str], *, with_ceiling: bool) -> bool:
    warning = (
        f"--compare starts `{shlex.join(command)}` {'four' if with_ceiling else 'three'} times, and once "
        "more if its batches differ. It stops it after some steps. Each start may write logs and "
        "checkpoints into its work folder, and replace those that are there."
    )
    if with_ceiling:
        warning += (
            " The last run trains on repeated batches, and from then on is kept from writing files. It is "
            "made twice if that cuts it short."
        )
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"{warning} Add --yes to allow that.")
    print(printable(warning), "Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _fast_flags(options: argparse.Namespace) -> list[str]:
    """Returns the flags that go with --fast, and refuses those that `onecopy run` would."""
    switches = {name: getattr(options, name) for name in _FAST_SWITCHES}
    inherited = dict(os.environ)
    try:
        settings.choose_fast(_flag, True, options.cache_pixels, **switches)
    finally:  # the plain run must not inherit them
        os.environ.clear()
        os.environ.update(inherited)
    flags = [_flag(name) for name, is_on in switches.items() if is_on]
    if size := options.cache_pixels:
        flags.append("--cache-pixels" if size == "auto" else f"--cache-pixels={''.join(size.split())}")
    return flags


def _compare(options: argparse.Namespace, limits: job.Limits, flags: list[str]) -> int:
    command = options.command
    if run_name() or remedy.position_of_run(command):
        raise InputError("--compare adds `onecopy run` by itself. Give the command without it.")
    if options.ceiling and not IS_LINUX:
        raise InputError("--ceiling needs Linux, whose kernel keeps the job from saving. Leave it out.")
    if not options.yes and not _is_allowed(command, with_ceiling=options.ceiling):
        return 1
    found = comparison.compare(command, limits, flags, with_ceiling=options.ceiling)
    runs = [
        {
            "way": row.way,
            "batches": row.batches,
            "detail": row.detail,
            "share_of_ceiling": found.share_of_ceiling(row),
            **_facts_of(row.failure, row.run),
        }
        for row in found.rows
    ]
    ceiling = found.ceiling and dataclasses.asdict(found.ceiling)
    _show(
        comparison.lines_of(found),
        {**_facts_of(found.failure), "runs": runs, "ceiling": ceiling},
        options.json,
    )
    if found.failure:
        return found.failure.status
    return FOUND_ERRORS if any(row.batches == comparison.DIFFERENT for row in found.rows) else 0


def _limits(options: argparse.Namespace) -> job.Limits:
    steps, seconds = options.steps, options.seconds
    if steps is not None:
        checked_integer("--steps", steps, 3)
    for name in ("seconds", "patience"):
        if (value := getattr(options, name)) is not None and not value > 0:
            raise InputError(f"--{name} must be more than 0.")
    if steps is None and seconds is None:
        steps, seconds = _STEPS, _SECONDS
    patience = options.patience or max(_LEAST_PATIENCE, _PATIENCE_FACTOR * (seconds or _SECONDS))
    return job.Limits(steps, seconds, patience)


def _profile(options: argparse.Namespace, limits: job.Limits) -> int:
    print(
        "onecopy: this runs your command for real, so it may write its logs and checkpoints as usual.",
        file=sys.stderr,
        flush=True,
    )
    trace = job.run(options.command, limits, request_for=None if options.no_rehearsal else remedy.request_for)
    failure = failures.failure_of(trace)
    try:
        measured = summary.summarise(trace)
    except InputError:
        if not failure:
            raise
        _show(screen.failure_lines(failure), _facts_of(failure), options.json)
        return failure.status
    # A job that fails has a more pressing need than speed, and a hang would mislead the advice.
    causes = [] if failure else advice.causes_of(measured)
    to_run = None if failure else remedy.remedy_for(measured, trace.rehearsal)
    facts = {**_facts_of(failure, measured), "causes": list(map(dataclasses.asdict, causes))}
    facts["remedy"] = to_run and dataclasses.asdict(to_run)
    facts["rehearsal"] = trace.rehearsal and trace.rehearsal.facts()
    _show([*screen.failure_lines(failure), *screen.lines_of(measured, causes, to_run)], facts, options.json)
    if options.report:
        write_report(options.report, page.page(trace, measured, causes, to_run, failure))
    return failure.status if failure else 0


def run(options: argparse.Namespace) -> int:
    limits, flags = _limits(options), _fast_flags(options)
    if not options.compare and (flags or options.ceiling):
        raise InputError(f"{[*flags, '--ceiling'][0]} needs --compare. Give that too.")
    check_report_path(options.report)
    for each in signal.Signals:
        if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, lambda number, _: sys.exit(128 + number))  # which stops the job too
    return _compare(options, limits, flags) if options.compare else _profile(options, limits)
