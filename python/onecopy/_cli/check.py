"""`onecopy check ANNOTATIONS [IMAGES]`."""

import argparse
from typing import Any

from onecopy._cli.dataset_options import add_dataset_arguments, request_of
from onecopy._diagnose.check import Tally, check_dataset
from onecopy._diagnose.findings import conclude, wrapped
from onecopy._formats import detect_all


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("check", help="find what is wrong in a dataset's annotations and files")
    add_dataset_arguments(parser)
    parser.add_argument("--json", action="store_true", help="list up to 1,000 places of each kind")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    tally, checked = Tally(), {}
    for found in detect_all(request_of(options, needs_images=False)):
        checked.update(check_dataset(found, tally))
    lines = [
        wrapped(f"{title}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}")
        for title, counts in checked.items()
    ]
    otherwise = "Nothing is wrong."
    if not tally.has_seen_images:
        otherwise = "Nothing is wrong here. To check the images too, give their folder."
    return conclude({"checked": checked}, lines, tally.findings(), otherwise, options.json)
