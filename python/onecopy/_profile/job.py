"""Runs a command with the probes in it, reads what they write, and stops it when there is enough."""

import collections
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import psutil

from onecopy._diagnose.processes import Tree
from onecopy._errors import file_error
from onecopy._os import commands
from onecopy._profile.records import COMPARING_VARIABLE, FOLDER_VARIABLE, KINDS, Record, Wait

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 5.0
_MEMORY_SHARE_OF_A_CORE = 0.003
# They end by themselves, once they have removed what the others leave behind.
_CLEANERS = ("resource_tracker", "torch_shm_manager")


@dataclass
class Trace:
    """All that is known of one run."""

    command: list[str]
    tree: Tree
    started: float
    records: dict[int, list[Record]] = field(default_factory=lambda: collections.defaultdict(list))  # by pid
    exit_code: int | None = None  # None if it was stopped

    def of_kind(self, kind: type[Any]) -> list[tuple[int, Any]]:
        return [(pid, each) for pid, found in self.records.items() for each in found if type(each) is kind]


class _Reader:
    def __init__(self, folder: Path, trace: Trace) -> None:
        self._folder, self._trace = folder, trace
        self._read_to: collections.Counter[Path] = collections.Counter()
        self.batches: collections.Counter[tuple[int, int]] = collections.Counter()  # by pid and loader
        self.first_batch: float | None = None

    def read(self) -> None:
        for path in self._folder.iterdir():
            with path.open("rb") as file:
                file.seek(self._read_to[path])
                whole_lines, line_break, _ = file.read().rpartition(b"\n")
            self._read_to[path] += len(whole_lines + line_break)
            for line in whole_lines.splitlines():
                with contextlib.suppress(ValueError):  # a full disk has cut it short
                    self._add(int(path.name), *json.loads(line))

    def _add(self, pid: int, kind: str, *fields: Any) -> None:
        record = KINDS[kind](*fields)
        self._trace.records[pid].append(record)
        if isinstance(record, Wait) and record.gave_batch:
            self.batches[pid, record.loader] += 1
            self.first_batch = self.first_batch or record.end


def _pass_on(output: IO[bytes], is_stopping: threading.Event) -> None:
    """What a job says when it is stopped is only noise."""
    while piece := os.read(output.fileno(), 1 << 16):
        if not is_stopping.is_set():
            with contextlib.suppress(OSError):
                sys.stderr.buffer.write(piece)
                sys.stderr.buffer.flush()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    family = []
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(child.pid)
        family = [root, *root.children(recursive=True)]
    doomed = []
    for process in family:
        with contextlib.suppress(psutil.Error, OSError):
            if not any(name in " ".join(process.cmdline()) for name in _CLEANERS) or process.pid == child.pid:
                doomed.append(process)
                process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in doomed:
        with contextlib.suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
            process.kill()
    child.wait()


def _has_enough(reader: _Reader, steps: int | None, seconds: float | None) -> bool:
    if reader.first_batch is None:
        return False
    has_steps = steps is not None and max(reader.batches.values()) >= steps
    return has_steps or (seconds is not None and time.perf_counter() - reader.first_batch >= seconds)


def _watch(
    child: "subprocess.Popen[bytes]", reader: _Reader, tree: Tree, steps: int | None, seconds: float | None
) -> None:
    memory_due, has_seen_batch = 0.0, False
    while child.poll() is None:
        reader.read()
        is_enough = _has_enough(reader, steps, seconds)
        if is_enough or time.monotonic() >= memory_due or (reader.first_batch and not has_seen_batch):
            used, has_seen_batch = time.thread_time(), bool(reader.first_batch)
            tree.sample()
            memory_due = time.monotonic() + max(1.0, (time.thread_time() - used) / _MEMORY_SHARE_OF_A_CORE)
        if is_enough:
            return
        time.sleep(_POLL_SECONDS)


def run(command: list[str], steps: int | None, seconds: float | None, *, is_comparing: bool = False) -> Trace:
    """`seconds` count from the first batch. The command's output goes to standard error."""
    with tempfile.TemporaryDirectory(prefix="onecopy-profile-", ignore_cleanup_errors=True) as folder:
        settings = {FOLDER_VARIABLE: folder, "PYTHONUNBUFFERED": "1"}
        if is_comparing:
            settings |= {COMPARING_VARIABLE: "1", "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")}
        started = time.perf_counter()
        try:
            child = commands.start(
                command, env=os.environ | settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            raise file_error(command[0], "run it", error, commands.advice_for(command[0])) from None
        is_stopping = threading.Event()
        copier = threading.Thread(target=_pass_on, args=(child.stdout, is_stopping), daemon=True)
        copier.start()
        try:
            trace = Trace(command, Tree(child.pid), started)
            reader = _Reader(Path(folder), trace)
            try:
                _watch(child, reader, trace.tree, steps, seconds)
            except KeyboardInterrupt:  # which asks for the answer now
                if is_comparing:
                    raise
            else:
                trace.exit_code = child.poll()
        finally:
            if child.poll() is None:
                is_stopping.set()
                _stop(child)
        copier.join(1)
        reader.read()
    return trace
