"""`onecopy run COMMAND...`."""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from typing import Any

from onecopy._errors import InputError, warn
from onecopy._integrations.hooks import prepare_environment
from onecopy._integrations.parts import PARTS
from onecopy._progress import printable

_HAS_HOOKS = "import sys; sys.exit('onecopy._integrations.hooks' not in sys.modules)"


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("run", help="run a command, with onecopy in every Python process beneath it")
    parser.add_argument(
        "--without", action="append", default=[], metavar="PART", help=f"leave out: {', '.join(PARTS)}"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...")
    parser.set_defaults(run=run)


def _python_of(program: str) -> str:
    """The interpreter that the command most likely trains in."""
    if os.path.basename(program).startswith("python"):
        return program
    with contextlib.suppress(OSError), open(program, "rb") as file:
        if named := re.match(rb"#!(/\S*/python[\d.]*)\s", file.read(512)):  # as in torchrun
            return os.fsdecode(named[1])
    return shutil.which("python") or sys.executable


def _warn_if_python_lacks_us(program: str) -> None:
    probe = [program, "-c", _HAS_HOOKS]
    if subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True).returncode:
        warn(f"{program} does not have onecopy, so it will run without. Install onecopy in its environment.")


def run(options: argparse.Namespace) -> None:
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        raise InputError("give the command to run, as in `onecopy run python train.py`.")
    prepare_environment(",".join(options.without))
    if program := shutil.which(command[0]):
        with contextlib.suppress(OSError):  # running the command says more
            _warn_if_python_lacks_us(_python_of(program))
    # Python ignores these, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        # The command becomes this process, so its exit status and its signals are its own.
        os.execvp(command[0], command)
    except OSError as error:
        hint = "Put `python` or `bash` before a script." if os.path.isfile(command[0]) else "Check its name."
        print(f"onecopy: cannot run {printable(command[0])}: {error.strerror}. {hint}", file=sys.stderr)
        raise SystemExit(127 if isinstance(error, FileNotFoundError) else 126) from None
