"""The `onecopy` command."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

import onecopy
from onecopy._cli import cache, check, doctor, feed, importing, run, show, top
from onecopy._progress import printable


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(printable(str(message)), file=sys.stderr)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="onecopy", description=onecopy.__doc__)
    parser.add_argument("--version", action="version", version=f"onecopy {onecopy.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, doctor, top, check, show, importing, feed, cache):
        command.add_parser(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    try:
        status: int = options.run(options) or 0
        sys.stdout.flush()
    except onecopy.Error as error:
        message = str(error).replace("on_error='skip'", "--on-error skip")
        for choice in ("apply", "ignore"):
            message = message.replace(f'exif="{choice}" to the dataset', f"--exif {choice}")
        print(f"onecopy: {printable(message)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
