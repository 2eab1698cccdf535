"""Runs a command with the probes in it, reads what they write, and stops it when there is enough."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from onecopy._diagnose.processes import Tree
from onecopy._errors import file_error
from onecopy._os import commands
from onecopy._profile import rehearsal
from onecopy._profile.failures import hung_call
from onecopy._profile.members import Members
from onecopy._profile.records import (
    COMMAND_PID_VARIABLE,
    FOLDER_VARIABLE,
    GO_SUFFIX,
    STOP_FILE,
    Repeating,
    Wait,
)
from onecopy._profile.trace import Reader, Trainer
from onecopy._profile.trace import Trace as Trace

_POLL_SECONDS = 0.1
_MEMORY_SHARE_OF_A_CORE = 0.003
# A trainer has this long to ask for a batch. While files are being written it has longer.
_PARKING_SECONDS, _SAVING_SECONDS = 30.0, 300.0
_UNCHANGED_SECONDS = 2.0  # after which an open file is not being written


@dataclass(frozen=True)
class Limits:
    steps: int | None
    seconds: float | None  # from the first batch
    patience: float  # seconds without a batch


def _pass_on(output: IO[bytes], is_stopping: threading.Event) -> None:
    """What a job says when it is stopped is only noise."""
    while piece := os.read(output.fileno(), 1 << 16):
        if not is_stopping.is_set():
            with contextlib.suppress(OSError):
                sys.stderr.buffer.write(piece)
                sys.stderr.buffer.flush()


class _Job:
    def __init__(self, command: list[str], child: "subprocess.Popen[bytes]", folder: str, started: float):
        self._child, self._folder = child, Path(folder)
        self.trace = Trace(command, Tree(child.pid), started)
        self.reader = Reader(self._folder, self.trace)
        self.members = Members(child.pid, folder)

    def _look(self) -> None:
        """Notes who has ended before it reads, so that their last records are there."""
        trace = self.trace
        gone = [trainer for pid, trainer in trace.trainers.items() if not self.members.has(pid)]
        trace.ended = time.perf_counter()
        self.reader.read()
        for trainer in gone:
            trainer.is_gone = True
        for pid in trace.trainers:
            self.members.adopt(pid)

    def _living(self) -> dict[int, Trainer]:
        return {pid: trainer for pid, trainer in self.trace.trainers.items() if not trainer.is_gone}

    def _is_over(self) -> bool:
        """A launcher that ends well may have left its trainer in the background."""
        if (code := self._child.poll()) is None:
            return False
        self._look()
        if code == 0 and self.trace.trainers:
            if any(map(self.members.has, self.trace.trainers)):
                return False
        elif code == 0 and self.members.find_but_cleaners():
            return False
        self._look()
        self.trace.exit_code = code
        return True

    def _has_enough(self, limits: Limits) -> bool:
        trace, now = self.trace, time.perf_counter()
        if trace.halt_reason or now - (trace.last_batch or trace.started) >= limits.patience:
            return True
        if trace.first_batch is None:
            return False
        has_steps = limits.steps and any(each.steps >= limits.steps for each in trace.trainers.values())
        return bool(has_steps or (limits.seconds and now - trace.first_batch >= limits.seconds))

    def watch(self, limits: Limits) -> None:
        memory_due, has_seen_batch = 0.0, False
        while not self._is_over():
            self._look()
            is_enough, has_batch = self._has_enough(limits), bool(self.trace.first_batch)
            if is_enough or time.monotonic() >= memory_due or has_batch != has_seen_batch:
                used, has_seen_batch = time.thread_time(), has_batch
                self.trace.tree.sample(self.members.find())
                pause = (time.thread_time() - used) / _MEMORY_SHARE_OF_A_CORE
                memory_due = time.monotonic() + max(1.0, pause)
            if is_enough:
                return
            time.sleep(_POLL_SECONDS)

    def _is_at_rest(self) -> bool:
        """Says whether every trainer is asking for a batch. It lets go those that a busy one may wait for."""
        living = self._living()
        if self.trace.of_kind(Repeating):
            return True  # sealed trainers write nothing
        if any(hung_call(self.trace, pid, self.trace.ended) for pid in living):
            return True  # the other ranks wait for that one
        # One that still waits gets its batch and trains on it, or else turns out to hang.
        busy = [each for each in living.values() if not each.parked]
        ahead = max((each.progress for each in busy), default=0)
        for pid, trainer in living.items():
            if trainer.parked and trainer.progress < ahead:
                trainer.parked = None
                (self._folder / f"{pid}{GO_SUFFIX}").touch()
        return not busy or self.trace.first_batch is None

    def bring_to_rest(self) -> None:
        """Returns when the job may be killed: where it asks for a batch, with no file half written."""
        self.reader.is_measuring = False
        (self._folder / STOP_FILE).touch()
        began = changed = time.monotonic()
        files: dict[str, tuple[int, int]] = {}
        while not (self.trace.halt_reason or self._is_over() or time.monotonic() > began + _SAVING_SECONDS):
            self._look()
            now, is_at_rest = time.monotonic(), self._is_at_rest()
            files, earlier = self.members.written_files(), files
            changed = now if files != earlier else changed
            if is_at_rest and (not files or now - changed > _UNCHANGED_SECONDS):
                return
            if now - changed > _PARKING_SECONDS:
                return
            time.sleep(_POLL_SECONDS)

    def count_hangs_as_waits(self) -> None:
        trace = self.trace
        for pid in trace.trainers:
            if asked := hung_call(trace, pid, trace.ended):
                waits = trace.waits_of(pid)
                used = waits[-1].process_cpu if waits else 0.0
                trace.records[pid].append(
                    Wait(asked.loader, asked.start, trace.ended, False, False, 0, used, True)
                )


def run(
    command: list[str],
    limits: Limits,
    settings: Mapping[str, str] | None = None,
    request_for: Callable[[Trace], rehearsal.Request | None] | None = None,
) -> Trace:
    """The command's output goes to standard error. Ctrl-C ends the run early, and the trace says so.

    `request_for` says which loader to rehearse, if any, once the job is at rest.
    """
    with tempfile.TemporaryDirectory(prefix="onecopy-profile-", ignore_cleanup_errors=True) as folder:
        ours = {FOLDER_VARIABLE: folder, COMMAND_PID_VARIABLE: str(os.getpid()), "PYTHONUNBUFFERED": "1"}
        environment, started = {**os.environ, **ours, **(settings or {})}, time.perf_counter()
        try:
            child = commands.start(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        except OSError as error:
            raise file_error(command[0], "run it", error, commands.advice_for(command[0])) from None
        is_stopping = threading.Event()
        copier = threading.Thread(target=_pass_on, args=(child.stdout, is_stopping), daemon=True)
        copier.start()
        job = _Job(command, child, folder, started)
        try:
            job.watch(limits)
            if job.trace.exit_code is None:
                job.bring_to_rest()
                if request_for and (request := request_for(job.trace)):
                    job.trace.rehearsal = rehearsal.ask(Path(folder), request, job.members.has)
        except KeyboardInterrupt:  # which asks for the answer now
            job.trace.was_interrupted, job.trace.ended = True, time.perf_counter()
            job.reader.read()
        finally:
            if job.trace.exit_code is None:
                is_stopping.set()
            job.members.end(job.trace.trainers)
            child.poll()
        copier.join(1)
        job.count_hangs_as_waits()
    return job.trace
