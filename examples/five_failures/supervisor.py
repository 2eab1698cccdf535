"""Runs a command under a memory budget, and records its memory over time."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from onecopy._os.linux.cgroups import cgroup_folders, read_figures

_MAX_SECONDS = 300
_GRACE_SECONDS = 10  # for orphans to say why they end


@dataclass
class Run:
    status: int
    output: str
    seconds: list[float]
    memory: list[int]
    enforcer: str


@contextlib.contextmanager
def _cgroup(budget: int) -> Iterator[Path | None]:
    """A memory cgroup beneath our own, or None where there is none to be had."""
    group = next(cgroup_folders("memory"), Path("/nowhere")) / f"five-failures-{os.getpid()}"
    try:
        group.mkdir()
    except OSError:
        yield None
        return
    try:
        limits = [group / name for name in ("memory.max", "memory.limit_in_bytes") if (group / name).exists()]
        for limit in limits:
            limit.write_text(str(budget))
        for name in ("memory.swap.max", "memory.swappiness"):
            if (group / name).exists():
                (group / name).write_text("0")
        yield group if limits else None
    finally:
        # A killed process counts as a member until its last thread has ended.
        deadline = time.monotonic() + _GRACE_SECONDS
        while (members := (group / "cgroup.procs").read_text().split()) and time.monotonic() < deadline:
            _kill([int(pid) for pid in members])
            time.sleep(0.1)
        group.rmdir()


def _members(session: int) -> list[int]:
    """Of the session that we started, with the descendants that have left it."""
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(pid) == session:
                family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
                found |= {process.pid for process in family if process.status() != psutil.STATUS_ZOMBIE}
    return list(found)


def _memory(pids: list[int], cache: Path) -> int:
    """What cannot be taken back, and the whole cache. The libraries' own files are left out."""
    figures = [read_figures(Path(f"/proc/{pid}/smaps_rollup")) for pid in pids]
    stores = 0
    for store in cache.glob("*/*.onecopy"):
        with contextlib.suppress(OSError):
            stores += store.stat().st_size
    return stores + sum(own.get("Pss_Anon", 0) + own.get("Pss_Shmem", 0) for own in figures)


def _kill(pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _largest(pids: list[int]) -> int:
    return max(pids, key=lambda pid: read_figures(Path(f"/proc/{pid}/status")).get("RssAnon", 0))


def supervise(command: list[str], environment: dict[str, str], budget: int, *, may_use_cgroup: bool) -> Run:
    """Past the budget, the largest process is killed: by the kernel in a cgroup, and by us without one."""
    with contextlib.ExitStack() as stack:
        group = stack.enter_context(_cgroup(budget)) if may_use_cgroup else None
        cache = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = stack.enter_context(tempfile.TemporaryFile())
        joining = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")] if group else []
        process = subprocess.Popen(
            [*joining, *command],
            env={**os.environ, **environment, "ONECOPY_CACHE": str(cache)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        run, started = Run(0, "", [], [], "a cgroup" if group else "a supervisor"), time.monotonic()
        deadline = started + _MAX_SECONDS
        try:
            while (pids := _members(process.pid)) and time.monotonic() < deadline:
                run.seconds.append(time.monotonic() - started)
                run.memory.append(_memory(pids, cache))
                if not group and run.memory[-1] > budget:
                    _kill([_largest(pids)])
                    time.sleep(0.5)  # until its pages are gone
                if process.poll() is not None:
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
                time.sleep(0.1)
        finally:
            while pids := _members(process.pid):
                _kill(pids)
                time.sleep(0.1)
            run.status = process.wait()
        log.seek(0)
        run.output = log.read().decode(errors="replace")
        return run
