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


def _seconds_blocked() -> float:
    """Returns a clock that runs while this thread neither has a core nor waits for one."""
    return time.perf_counter() - time.thread_time() - (seconds_waited_for_a_core() or 0.0)


class LoadMeter:
    """It follows a trainer through the batches of one loader."""

    def __init__(self) -> None:
        self._first = self._last = (0.0, 0.0, 0.0)
        self._blocked = 0.0
        self._blocked_before: float | None = None

    def note_asking(self) -> None:
        if self._blocked_before is not None:
            self._blocked += _seconds_blocked() - self._blocked_before
        self._blocked_before = None

    def note_batch(self, *, is_warm_up: bool) -> None:
        self._last = time.perf_counter(), time.process_time(), time.thread_time()
        self._blocked_before = _seconds_blocked()
        if is_warm_up:
            self._first, self._blocked = self._last, 0.0

    def load(self) -> TrainerLoad:
        wall, process, thread = (last - first for first, last in zip(self._first, self._last, strict=True))
        return TrainerLoad(process / wall, thread / wall, max(0.0, self._blocked) / wall)


def take_request() -> Request | None:
    """Returns the request that has come for this process, once."""
    path = Path(trace.path_of(REQUEST_FILE))
    if not isinstance(fields := read_json(path), list) or (request := Request(*fields)).pid != os.getpid():
        return None
    path.unlink(missing_ok=True)
    return request


def answer(request: Request, loader: Any, meter: LoadMeter) -> None:
    found = None
    if hasattr(loader, "batch_sampler") and processes.FORKS_AFTER_IMPORTS:
        with contextlib.suppress(Exception):  # the program's loader may do anything
            from onecopy._profile.probe import paces

            found = paces.rehearse(loader, request, meter.load())._asdict()
    write_json(Path(trace.path_of(ANSWER_FILE)), found)
