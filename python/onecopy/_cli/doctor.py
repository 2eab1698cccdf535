"""`onecopy doctor`."""

import argparse
from typing import Any

from onecopy._cli.dataset_options import add_dataset_options, request_of
from onecopy._diagnose import logs, machine, prediction
from onecopy._diagnose.findings import conclude, wrapped
from onecopy._errors import checked_integer


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "doctor", help="say what on this machine will kill a run, or what killed one"
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--annotations", metavar="PATH", help="predict the memory that these will take")
    choice.add_argument(
        "--log", metavar="FILE", help="explain the failure in this log, or in - for standard input"
    )
    parser.add_argument(
        "--ranks", type=int, default=1, help="training processes on this machine (default: 1)"
    )
    parser.add_argument("--workers", type=int, default=0, help="loader workers of each rank (default: 0)")
    add_dataset_options(parser)
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    if options.log is not None:
        otherwise = (
            "This log has none of the lines that onecopy knows, and no traceback through torch's loader. To "
            "watch a run, use `onecopy top -- COMMAND`."
        )
        return conclude({}, [], logs.read_log(options.log), otherwise, options.json)
    ranks = checked_integer("--ranks", options.ranks, 1)
    workers = checked_integer("--workers", options.workers, 0)
    facts = machine.inspect()
    rows, findings = machine.describe(facts), machine.judge(facts, ranks * workers)
    otherwise = "Nothing here. To predict a job's memory, add --annotations FILE --ranks 8 --workers 4."
    if options.annotations is not None:
        facts["prediction"] = prediction.predict(request_of(options, needs_images=False), ranks, workers)
        rows |= prediction.describe(facts["prediction"])
        findings += prediction.judge(facts["prediction"], facts["memory"]["left"])
        otherwise = "Nothing: the annotations fit."
    lines = [wrapped(f"{name:<16}{text}", hanging=" " * 16) for name, text in rows.items()]
    return conclude(facts, lines, findings, otherwise, options.json)
