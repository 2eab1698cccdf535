"""The `onecopy` command. It imports only what the chosen command needs, for the sake of `onecopy run`."""

from __future__ import annotations

import io
import os
import sys
import warnings

import onecopy

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from collections.abc import Sequence

_MODULES = {
    "run": "run",
    "doctor": "doctor",
    "profile": "profile",
    "top": "top",
    "check": "check",
    "show": "show",
    "import": "importing",
    "feed": "feed",
    "cache": "cache",
}


def _print_to_stderr(message: Warning | str, *_: object, **__: object) -> None:
    from onecopy._terminal import printable

    print(printable(str(message)), file=sys.stderr)


def make_parser(command: str = "") -> argparse.ArgumentParser:
    """For every command, unless one is named."""
    import argparse
    import importlib

    parser = argparse.ArgumentParser(prog="onecopy", description=onecopy.__doc__)
    parser.add_argument("--version", action="version", version=f"onecopy {onecopy.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    modules = [_MODULES[command]] if command in _MODULES else list(_MODULES.values())
    for module in modules:
        importlib.import_module(f"{__package__}.{module}").add_parser(commands)
    for each in commands.choices.values():
        each.set_defaults(usage_error=each.error)
    return parser


def _dispatch(arguments: list[str]) -> int:
    if len(arguments) > 1 and arguments[0] == "run":
        from onecopy._cli import run

        if not arguments[1].startswith("-"):
            run.exec_command(arguments[1:], [])  # there is nothing to parse
        arguments = ["run", *run.with_cache_size(arguments[1:])]
    options, unknown = make_parser(*arguments[:1]).parse_known_args(arguments)
    if unknown:  # parse_args would show the usage of `onecopy`, which has none of this command's flags
        options.usage_error(f"unrecognized arguments: {' '.join(unknown)}")
    return options.run(options) or 0


def main(arguments: Sequence[str] | None = None) -> int:
    warnings.showwarning = _print_to_stderr
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    try:
        status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except onecopy.Error as error:
        message = str(error).replace("on_error='skip'", "--on-error skip")
        for choice in ("apply", "ignore"):
            message = message.replace(f'exif="{choice}" to the dataset', f"--exif {choice}")
        _print_to_stderr(f"onecopy: {message}")
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
