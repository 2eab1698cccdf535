"""Samples the memory of a tree of processes, and tells why it grows."""

import contextlib
import os
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import psutil

from onecopy._os.memory import process_memory
from onecopy._run import waits

_MAX_SAMPLES = 600
_MAX_ENDED = 200
_WINDOW_SECONDS = 600
_MIN_GAIN = 8 << 20


class Sample(NamedTuple):
    seconds: float
    private: int
    proportional: int
    shared: int
    anonymous: int  # whoever else has the same pages
    charged: int  # this process's part of what the kernel cannot take back


@dataclass
class Process:
    pid: int
    parent: "Process | None"
    role: str
    command: str
    rank: str | None
    samples: list[Sample] = field(default_factory=list)
    is_alive: bool = True
    is_readable: bool = True
    waiting: float | None = None  # the share of its time, if it is a trainer under `onecopy run`
    baseline: Sample | None = None  # the first sample of a fork, where the kernel hides what it shares

    def add(self, sample: Sample) -> None:
        is_fork = self.parent is not None and self.command == self.parent.command
        # A fork always shares pages. gVisor calls them all private, which would count them once for each.
        if is_fork and not sample.shared:
            self.baseline = self.baseline or sample
            gains = (max(0, now - then) for now, then in zip(sample[1:], self.baseline[1:], strict=True))
            sample = Sample(sample.seconds, *map(int, gains))
        else:
            self.baseline = None
        if len(self.samples) == _MAX_SAMPLES:
            del self.samples[1:-1:2]
        self.samples.append(sample)

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0


def growth(points: list[tuple[float, int]]) -> float:
    """Bytes a minute, lately. It is 0 for a single step up: growth must show in both halves of the window."""
    if len(points) < 5:
        return 0.0
    start = max((points[0][0] + points[-1][0]) / 2, points[-1][0] - _WINDOW_SECONDS)
    first_inside = next(index for index, (seconds, _) in enumerate(points) if seconds >= start)
    window = points[min(first_inside, len(points) - 4) :]
    first, middle, last = window[0], window[len(window) // 2], window[-1]
    gains = middle[1] - first[1], last[1] - middle[1]
    is_steady = gains[0] * gains[1] > 0 and min(map(abs, gains)) > max(map(abs, gains)) / 10
    return 60 * sum(gains) / (last[0] - first[0]) if is_steady and abs(sum(gains)) >= _MIN_GAIN else 0.0


def rate(process: Process, figure: str) -> float:
    return growth([(sample.seconds, getattr(sample, figure)) for sample in process.samples])


def verdict(process: Process) -> str | None:
    """Copying an inherited page makes it a process's own, but gives it no more pages. A leak does."""
    own, new = rate(process, "charged"), rate(process, "anonymous")
    if own <= 0:
        return None
    if new > own / 2:
        return "leaks"
    return "copies" if process.role == "worker" else None


def _read(pid: int, seconds: float) -> Sample | None:
    memory = process_memory(pid)
    return Sample(seconds, **memory._asdict()) if memory else None


def _identify(found: psutil.Process, parent: Process | None) -> Process:
    words, rank = [], None
    with contextlib.suppress(psutil.Error, OSError):
        words = found.cmdline() or [found.name()]
        environment = found.environ()
        rank = environment.get("RANK") or environment.get("LOCAL_RANK")
    command = " ".join([*map(os.path.basename, words[:1]), *words[1:]])
    is_spawned = "multiprocessing" in command or "onecopy._loader" in command
    if "resource_tracker" in command or "torch_shm_manager" in command:
        role = "helper"
    elif rank is not None and not (parent and parent.rank == rank):
        role = f"rank {rank}"
    else:
        role = "worker" if parent and (is_spawned or command == parent.command) else "process"
    return Process(found.pid, parent, role, command, rank)


class Tree:
    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._known: dict[psutil.Process, Process] = {}
        self._started = time.monotonic()
        self.total = Process(pid, None, "total", "", None)

    def _find(self) -> list[psutil.Process]:
        try:
            return [self._root, *self._root.children(recursive=True)]
        except psutil.Error:
            return []

    def sample(self, members: list[psutil.Process] | None = None) -> bool:
        """False once the first process has ended. `members`, parents first, take the place of its tree."""
        seconds = time.monotonic() - self._started
        alive: dict[int, Process] = {}
        waiting = waits.published()
        for found in members or self._find():
            with contextlib.suppress(psutil.Error, OSError):
                if found.status() == psutil.STATUS_ZOMBIE:
                    continue
                process = self._known.get(found)
                if process is None or len(process.samples) < 2:  # it may not have called exec yet
                    fresh = _identify(found, alive.get(found.ppid()))
                    process = self._known.setdefault(found, fresh)
                    process.role, process.command, process.rank = fresh.role, fresh.command, fresh.rank
                if sample := _read(found.pid, seconds):
                    process.add(sample)
                process.is_readable = bool(process.samples)
                process.waiting = waiting.get(found.pid, process.waiting)
                alive[found.pid] = process
        if self._root.pid not in alive and not members:
            return False
        for process in self._known.values():
            process.is_alive = alive.get(process.pid) is process
        ended = [key for key, process in self._known.items() if not process.is_alive]
        for key in ended[:-_MAX_ENDED]:
            del self._known[key]
        latest = [process.samples[-1][1:] for process in alive.values() if process.samples]
        if latest:
            self.total.add(Sample(seconds, *map(sum, zip(*latest, strict=True))))
        return True

    def processes(self) -> list[Process]:
        """Each after its parent."""

        def lineage(process: Process) -> list[int]:
            ancestors = lineage(process.parent) if process.parent else []
            return [*ancestors, process.pid]

        return sorted(self._known.values(), key=lineage)
