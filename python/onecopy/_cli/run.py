"""`onecopy run COMMAND...`.

It should add no time that anyone notices, so the usual way through imports neither argparse nor re.
"""

from __future__ import annotations

import sys

from onecopy._cli import interpreters
from onecopy._integrations import PARTS, checked_parts, prepare_environment
from onecopy._os import commands
from onecopy._run import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from typing import Any

_FLAGS_WITH_VALUES = "--cache-pixels", "--without", "--recycle", "--stall-timeout", "--on-replay-mismatch"


def add_parser(parsers: Any) -> None:
    import argparse

    parser = parsers.add_parser("run", help="run a command, with onecopy in every Python process beneath it")
    parser.add_argument(
        "--fast",
        action="store_true",
        default=None,
        help="do the loaders' work on images natively",
    )
    parser.add_argument(
        "--cache-pixels",
        nargs="?",
        const="auto",
        metavar="SIZE",
        help="with --fast: decode each image once a machine",
    )
    parser.add_argument(
        "--reduced-decoding",
        action="store_true",
        default=None,
        help="with --fast: decode large JPEGs smaller",
    )
    parser.add_argument(
        "--gpu",
        action="store_true",
        default=None,
        help="with --fast: render images on the trainer's GPU, so that they arrive as CUDA tensors",
    )
    parser.add_argument(
        "--gpu-decoding",
        action="store_true",
        default=None,
        help="with --gpu: let the card's JPEG decoder take what the cores cannot",
    )
    parser.add_argument(
        "--exact",
        action="store_true",
        default=None,
        help="with --fast: use no table, so that every batch is that of a plain run",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        default=None,
        help="with --fast: end with an error if a training loader cannot be made faster, or follow --gpu",
    )
    parser.add_argument(
        "--without", action="append", default=[], metavar="PART", help=f"leave out: {', '.join(PARTS)}"
    )
    parser.add_argument(
        "--quiet", action="store_true", default=None, help="print no notices, warnings or summary"
    )
    parser.add_argument(
        "--recycle",
        metavar="auto|never|SIZE",
        help="replace a worker when memory is about to run out (default), never, or once it holds SIZE",
    )
    parser.add_argument(
        "--stall-timeout", metavar="SECONDS", help="replace a worker that makes no progress for that long"
    )
    parser.add_argument(
        "--on-replay-mismatch",
        metavar="raise|continue",
        help="if a dead worker's stream cannot be replayed: raise (default), or go on and risk samples",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...")
    parser.set_defaults(run=run)


def with_cache_size(arguments: list[str]) -> list[str]:
    """argparse would take the command after a bare --cache-pixels for its size."""
    at = 0
    while at < len(arguments) - 1 and arguments[at].startswith("--") and arguments[at] != "--":
        flag, following = arguments[at : at + 2]
        if flag == "--cache-pixels" and following != "auto" and not following[:1].isdigit():
            return [*arguments[:at], "--cache-pixels=auto", *arguments[at + 1 :]]
        at += 2 if flag in _FLAGS_WITH_VALUES else 1
    return arguments


def run(options: argparse.Namespace) -> None:
    settings.choose_fast(
        lambda name: f"--{name.replace('_', '-')}",
        options.fast,
        options.cache_pixels,
        reduced_decoding=options.reduced_decoding,
        exact=options.exact,
        strict=options.strict,
        gpu=options.gpu,
        gpu_decoding=options.gpu_decoding,
    )
    parts = checked_parts(",".join(options.without))
    settings.choose(options.quiet, options.recycle, options.stall_timeout, ("--recycle", "--stall-timeout"))
    settings.choose_on_replay_mismatch(options.on_replay_mismatch, "--on-replay-mismatch")
    command = options.command
    if command[:1] == ["--"]:
        command = command[1:]
    exec_command(command, parts)


def _warn_if_python_lacks_us(name: str) -> None:
    try:
        program = commands.find_program(name)
        if not program or interpreters.has_onecopy(python := interpreters.python_of(program)):
            return
    except OSError:  # running the command says more
        return
    from onecopy._errors import warn

    # A script or a launcher may well activate another environment.
    outcome = "so it will run without" if python == program else f"which matters if {name} trains in it"
    warn(f"{python} does not have onecopy, {outcome}. Install onecopy in the environment that trains.")


def exec_command(command: list[str], without: list[str]) -> None:
    """The command takes the place of this process, so its exit status and its signals are its own."""
    if not command or not command[0]:
        from onecopy._errors import InputError

        raise InputError("give the command to run, as in `onecopy run python train.py`.")
    settings.check_inherited()
    prepare_environment(without)
    _warn_if_python_lacks_us(command[0])
    try:
        status = commands.become(command)
    except OSError as error:
        from onecopy._errors import reason_of
        from onecopy._terminal import printable

        message = f"onecopy: cannot run {command[0]}: {reason_of(error)}. {commands.advice_for(command[0])}"
        print(printable(message), file=sys.stderr)
        raise SystemExit(127 if isinstance(error, FileNotFoundError) else 126) from None
    if settings.is_first_process():
        from onecopy._run import event_log

        event_log.remove_run_markers()
    raise SystemExit(status)
