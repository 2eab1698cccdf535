"""Answers the command's request for a rehearsal, in a trainer that holds still. See ../rehearsal.py."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

from onecopy._cache import read_json, write_json
from onecopy._os import processes
from onecopy._os.resources import seconds_waited_for_a_core
from onecopy._profile.probe import trace
from onecopy._profile.rehearsal import ANSWER_FILE, REQUEST_FILE, Request, TrainerLoad


def trainer_clocks() -> list[float]:
    """Returns the time, and then this thread's count for each field of a TrainerLoad."""
    return [time.perf_counter(), time.process_time(), time.thread_time(), seconds_waited_for_a_core() or 0.0]


def take_request() -> Request | None:
    """Returns the request that has come for this process, once."""
    path = Path(trace.path_of(REQUEST_FILE))
    if not isinstance(fields := read_json(path), list) or (request := Request(*fields)).pid != os.getpid():
        return None
    path.unlink(missing_ok=True)
    return request


def answer(request: Request, loader: Any, began: list[float], ended: list[float]) -> None:
    """`began` and `ended` are the clocks around the batches that the trainer took from `loader`."""
    found = None
    if hasattr(loader, "batch_sampler") and processes.FORKS_AFTER_IMPORTS:
        with contextlib.suppress(Exception):  # the program's loader may do anything
            from onecopy._profile.probe import paces

            wall, *used = (end - start for start, end in zip(began, ended, strict=True))
            found = paces.rehearse(loader, request, TrainerLoad(*(each / wall for each in used)))._asdict()
    write_json(Path(trace.path_of(ANSWER_FILE)), found)
