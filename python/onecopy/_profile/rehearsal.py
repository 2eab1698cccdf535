"""Asks a job that has been measured to time its own loader under each of our flags.

The job's side is probe/rehearsing.py. The two talk through files in the folder of the records.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from onecopy._cache import read_json, write_json

REQUEST_FILE, ANSWER_FILE = "rehearsal-request", "rehearsal-answer"
MOST_SECONDS = 60.0  # of a whole rehearsal
TABLE, RECORDING = "table", "recording"
_POLL_SECONDS, _SPARE_SECONDS = 0.02, 5.0


class Request(NamedTuple):
    pid: int
    loader: int  # its number
    batch_size: float
    seconds: float  # of one timing


class Pace(NamedTuple):
    """Holds the seconds that a sample takes while nothing but the loader runs."""

    wall: float
    cpu: float  # of all its processes
    process_cpu: float  # the part of that in the trainer's process
    thread_cpu: float  # and the part on the trainer's thread


class TrainerLoad(NamedTuple):
    """Holds shares of the time for which the job was measured."""

    process_cpu: float
    thread_cpu: float
    blocked: float  # between two batches its thread slept, as on a GPU or on another rank


class Rehearsal(NamedTuple):
    """Says what `--fast` makes of a job's loader. A pace is None if it does not apply, or was not timed."""

    trainer: TrainerLoad
    flags: list[str]  # those of `onecopy run` that the job has already
    gear: str | None  # TABLE, RECORDING, or None if --fast alone does nothing for it
    no_table: str | None  # why none takes it. It follows "because"
    uses_gpu: bool
    renders_on_gpu: bool  # whether --gpu would take the loader
    now: Pace | None
    fast: Pace | None
    filling: Pace | None  # with --cache-pixels, in the first epoch
    cached: Pace | None  # and in later ones
    cache_needs: int | None  # bytes, for the whole data set. None for a stream
    cache_limit: int

    def facts(self) -> dict[str, Any]:
        """Returns it as JSON should show it, with a name for every figure."""
        return {
            name: value._asdict() if isinstance(value, Pace | TrainerLoad) else value
            for name, value in self._asdict().items()
        }


def _parsed(answer: dict[str, Any]) -> Rehearsal:
    paces = {name: answer[name] and Pace(*answer[name]) for name in ("now", "fast", "filling", "cached")}
    fields: dict[str, Any] = {**answer, **paces, "trainer": TrainerLoad(*answer["trainer"])}
    return Rehearsal(**fields)


def ask(folder: Path, request: Request, is_alive: Callable[[int], bool]) -> Rehearsal | None:
    """Returns None if the loader cannot be tried. Its trainer must be holding still."""
    write_json(folder / REQUEST_FILE, request)
    deadline = time.monotonic() + MOST_SECONDS + _SPARE_SECONDS
    while not (folder / ANSWER_FILE).exists() and time.monotonic() < deadline and is_alive(request.pid):
        time.sleep(_POLL_SECONDS)
    answer = read_json(folder / ANSWER_FILE)
    return _parsed(answer) if isinstance(answer, dict) else None
