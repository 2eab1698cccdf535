"""The end of a trainer: it holds still when the command wants to stop it, and tells if it ends by itself."""

import atexit
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import NoReturn

import psutil

from onecopy._profile.probe import trace
from onecopy._profile.records import (
    CEILING_VARIABLE,
    COMMAND_PID_VARIABLE,
    GO_SUFFIX,
    STOP_FILE,
    Ended,
    Parked,
)

_POLL_SECONDS = 0.05
_stop_path = trace.path_of(STOP_FILE)
_exit = os._exit


def _is_command_alive() -> bool:
    pid = os.environ.get(COMMAND_PID_VARIABLE, "")
    return pid.isdigit() and bool(psutil.pid_exists(int(pid))) and os.path.isdir(trace.path_of(""))


def park_if_told(meanwhile: Callable[[], None]) -> None:
    """Waits to be killed. A rank that the others wait for is let go, to ask for one more batch."""
    if not os.path.exists(_stop_path):
        return
    if os.environ.get(CEILING_VARIABLE):  # where only the trainer's death is safe
        halt("")
    trace.write(Parked(time.perf_counter(), ""))
    permit = trace.path_of(f"{os.getpid()}{GO_SUFFIX}")
    while not os.path.exists(permit):
        if not _is_command_alive():
            _exit(1)
        meanwhile()
        time.sleep(_POLL_SECONDS)
    os.unlink(permit)


def halt(reason: str) -> NoReturn:
    """Has the command end the job. No exception gets out, since the program might catch it and go on."""
    try:
        if hasattr(sys, "last_value"):  # it has raised, and an exit handler that runs before ours tidies up
            note_exit()
        trace.write(Parked(time.perf_counter(), reason))
        while _is_command_alive():
            time.sleep(_POLL_SECONDS)
    finally:
        _exit(1)


def note_exit() -> None:
    error = getattr(sys, "last_value", None)
    has_raised = isinstance(error, Exception) and not hasattr(sys, "ps1") and "IPython" not in sys.modules
    last_line = str(error).strip().rpartition("\n")[2][:300]
    trace.write(Ended(f"{type(error).__name__}: {last_line}" if has_raised else ""))


@functools.cache
def tell_of_exit() -> None:
    """A launcher may hide a trainer's status. One that leaves no such record was killed, or crashed."""

    def exit_at_once(status: int) -> NoReturn:
        trace.write(Ended(f"status {status}" if status else ""))
        _exit(status)

    atexit.register(note_exit)
    os._exit = exit_at_once  # multiprocessing's forks end this way
