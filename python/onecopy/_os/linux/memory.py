"""From /proc and the cgroup's files."""

import collections
import re
import shutil
import sys
from pathlib import Path

from onecopy._os.linux.cgroups import cgroup_folders, read_figures, read_number
from onecopy._os.memory_figures import Budget, OwnMemory, ProcessMemory, Space

assert sys.platform == "linux"

HAS_SHM_FOLDER = True
_DIRTY_AND_ANONYMOUS = re.compile(rb"Private_Dirty: +([1-9]\d*) kB\n(?:.*\n)*?Anonymous: +(\d+) kB")
_FIGURE = re.compile(rb"^(\w+): +(\d+) kB$", re.MULTILINE)


def own_memory() -> OwnMemory:
    figures = read_figures(Path("/proc/self/status"))
    resident = figures["VmRSS"]  # gVisor has no other
    return OwnMemory(
        resident, anonymous=figures.get("RssAnon", resident), peak=figures.get("VmHWM", resident)
    )


def _mappings(pid: int | str, name: str = "smaps") -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def mapping_totals(pid: int | str) -> dict[str, int]:
    """The figures of smaps, summed over all mappings. Empty if the process is gone or another user's."""
    totals: collections.Counter[str] = collections.Counter()
    # gVisor and Linux before 4.14 have no smaps_rollup.
    for name, size in _FIGURE.findall(_mappings(pid, "smaps_rollup") or _mappings(pid)):
        totals[name.decode()] += 1024 * int(size)
    return dict(totals)


def process_memory(pid: int) -> ProcessMemory | None:
    """None if the process is gone or another user's."""
    totals = mapping_totals(pid)
    if "Pss" not in totals:
        return None
    return ProcessMemory(
        private=totals["Private_Clean"] + totals["Private_Dirty"],
        proportional=totals["Pss"],
        shared=totals["Shared_Clean"] + totals["Shared_Dirty"],
        anonymous=totals["Anonymous"],
        charged=totals.get("Pss_Anon", totals["Private_Dirty"]) + totals.get("Pss_Shmem", 0),
    )


def private_memory(pid: int | str = "self") -> int:
    """What ending the process would free: pages it made, or copied by writing. 0 if it is gone.

    gVisor counts what a fork inherited too, so there only the growth of this figure has a meaning.
    """
    mappings = _mappings(pid)
    # Dirty alone would count memfds, and anonymous alone what a fork still shares.
    return 1024 * sum(min(int(dirty), int(own)) for dirty, own in _DIRTY_AND_ANONYMOUS.findall(mappings))


def _limit_of(folder: Path) -> int | None:
    """Past memory.high, where Slurm may put the job's allocation, the kernel stalls the job."""
    limits = (read_number(folder / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes"))
    return min(filter(None, limits), default=None)


def tightest_budget(pid: int | str = "self") -> Budget:
    machine = read_figures(Path("/proc/meminfo"))
    total, budgets, kills_group = machine["MemTotal"], [], False
    for folder in cgroup_folders("memory", pid):
        kills_group = kills_group or bool(read_number(folder / "memory.oom.group"))
        # memory.stat is slow to read, and v1 writes "no limit" as a huge one.
        if not (limit := _limit_of(folder)) or limit >= total:
            continue
        if usage := read_number(folder / "memory.current") or read_number(folder / "memory.usage_in_bytes"):
            figures = read_figures(folder / "memory.stat")
            cache = sum(
                figures.get(f"total_{name}", figures.get(name, 0))
                for name in ("active_file", "inactive_file")
            )
            budgets.append(Budget("the cgroup's", limit, usage - cache, kills_group))
    whole = Budget("the machine's", total, total - machine["MemAvailable"], kills_group)
    return min([whole, *budgets], key=lambda budget: budget.left)


def limit_scheme_version() -> int | None:
    """Of what may limit this process's memory, which on Linux is a cgroup. None if nothing does."""
    folders = list(cgroup_folders("memory"))
    if not folders:
        return None
    return 2 if any((folder / "cgroup.controllers").exists() for folder in folders) else 1


def shared_memory_space() -> Space | None:
    """The room for named shared memory, where torch puts the tensors that it sends. None if there is none."""
    try:
        usage = shutil.disk_usage("/dev/shm")
    except OSError:
        return None
    return Space(usage.total, usage.free)


def out_of_memory_kills() -> int:
    """How many processes of this cgroup, or failing that of this machine, the kernel has killed."""
    places = [
        folder / name
        for folder in cgroup_folders("memory")
        for name in ("memory.events", "memory.oom_control")
    ]
    for path in [*places, Path("/proc/vmstat")]:
        if (kills := read_figures(path).get("oom_kill")) is not None:
            return kills
    return 0


def volunteer_for_out_of_memory_killer() -> None:
    try:
        Path("/proc/self/oom_score_adj").write_text("1000")
    except OSError:
        return
