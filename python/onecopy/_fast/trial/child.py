"""Runs a trial in a fork, so that it changes no object of the program's and can be given a time limit."""

import contextlib
import gc
import json
import os
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from onecopy._fast.unsupported import Unsupported
from onecopy._loader import rng
from onecopy._os import processes

_POLL_SECONDS = 0.004
_ANSWER = "answer.json"

# It takes an empty folder, and gives what JSON can hold.
Work = Callable[[str], Any]


def _detach() -> None:
    """Keeps the program's handlers, finalizers and output from running or showing a second time."""
    gc.freeze()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork


def _has_ended(child: int) -> bool:
    try:
        return processes.exit_code_if_ended(child) is not None
    except ChildProcessError:  # the program reaps its children
        return True


def _wait(child: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    try:
        while not _has_ended(child):
            if time.monotonic() > deadline:
                raise Unsupported(f"trying its steps took over {seconds:g} s")
            time.sleep(_POLL_SECONDS)
    except BaseException:
        with contextlib.suppress(OSError):
            os.kill(child, processes.KILL)
            processes.wait_for_exit(child)
        raise


def in_child(work: Work, seconds: float) -> Any:
    """Returns what the work gives. Where there is no safe fork it runs here, with no time limit."""
    with tempfile.TemporaryDirectory(prefix="onecopy-trial-") as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not processes.FORKS_AFTER_IMPORTS:
            with rng.preserved():
                return work(folder)
        answer = Path(folder, _ANSWER)
        if not (child := processes.fork()):
            try:
                _detach()
                processes.end_after(seconds + 1)  # in case the parent is killed
                answer.write_text(json.dumps(work(folder)))
            finally:
                os._exit(0)
        _wait(child, seconds)
        try:
            return json.loads(answer.read_text())
        except (OSError, ValueError):
            raise Unsupported("the process that tried its steps died") from None
