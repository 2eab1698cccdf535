"""`onecopy profile -- COMMAND...`."""

import argparse
import dataclasses
import itertools
import json
import shlex
import signal
import sys
from typing import Any

from onecopy._cli.reports import check_report_path, write_report
from onecopy._diagnose.findings import FOUND_ERRORS, finite
from onecopy._environment import run_name
from onecopy._errors import InputError, checked_integer
from onecopy._os.commands import exit_status
from onecopy._profile import advice, comparison, job, page, screen, summary
from onecopy._terminal import printable

_STEPS, _SECONDS = 100, 60.0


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
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--report", metavar="FILE", help="write a page with a timeline")
    choice.add_argument(
        "--compare", action="store_true", help="run it plain, under `onecopy run` and with --fast"
    )
    parser.add_argument("--yes", action="store_true", help="with --compare: do not ask first")
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def _facts_of(run: summary.Summary) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(run).items() if name != "window"}


def _show(lines: list[str], facts: dict[str, Any], as_json: bool) -> None:
    print(file=sys.stderr, flush=True)  # the job may have been stopped in the middle of a line
    print(json.dumps(finite(facts), indent=1) if as_json else "\n".join(lines))


def _is_allowed(command: list[str]) -> bool:
    warning = (
        f"--compare starts `{shlex.join(command)}` three times, and stops it after some steps. Each start "
        "may write logs and checkpoints into its work folder, and replace those that are there."
    )
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"{warning} Add --yes to allow that.")
    print(printable(warning), "Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _compare(options: argparse.Namespace, steps: int | None, seconds: float | None) -> int:
    command = options.command
    if run_name() or any("onecopy" in a and b == "run" for a, b in itertools.pairwise(command)):
        raise InputError("--compare adds `onecopy run` by itself. Give the command without it.")
    if not options.yes and not _is_allowed(command):
        return 1
    rows = comparison.compare(command, steps, seconds)
    runs = [
        {"way": row.way, "batches": row.batches, "detail": row.detail, **_facts_of(row.run)} for row in rows
    ]
    _show(comparison.lines_of(rows), {"runs": runs}, options.json)
    return FOUND_ERRORS if any(row.batches == comparison.DIFFERENT for row in rows) else 0


def run(options: argparse.Namespace) -> int:
    steps, seconds = options.steps, options.seconds
    if steps is not None:
        checked_integer("--steps", steps, 3)
    if seconds is not None and not seconds > 0:
        raise InputError("--seconds must be more than 0.")
    if steps is None and seconds is None:
        steps, seconds = _STEPS, _SECONDS
    check_report_path(options.report)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # which stops the job too
    if options.compare:
        return _compare(options, steps, seconds)
    print(
        "onecopy: this runs your command for real, so it may write its logs and checkpoints as usual.",
        file=sys.stderr,
        flush=True,
    )
    trace = job.run(options.command, steps, seconds)
    measured = summary.summarise(trace)
    causes = advice.causes_of(measured)
    facts = {**_facts_of(measured), "causes": list(map(dataclasses.asdict, causes))}
    _show(screen.lines_of(measured, causes), facts, options.json)
    if options.report:
        write_report(options.report, page.page(trace, measured, causes))
    return exit_status(trace.exit_code or 0)
