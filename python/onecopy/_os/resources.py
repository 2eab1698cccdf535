"""What this process may use, and how to read the files that say so."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from onecopy._distributed import group_rank_and_size
from onecopy._os import launchers

_CGROUPS = "/sys/fs/cgroup"


def read_figures(path: Path) -> dict[str, int]:
    """The `name value` lines of a /proc or cgroup file, with kB turned to bytes. Empty if unreadable."""
    figures = {}
    with contextlib.suppress(OSError):
        for line in path.read_text(errors="replace").splitlines():
            words = line.split()
            if len(words) >= 2 and words[1].isdigit():
                figures[words[0].rstrip(":")] = int(words[1]) * (1024 if words[-1] == "kB" else 1)
    return figures


def read_number(path: Path, position: int = 0) -> int | None:
    """None where the file is missing or says `max`."""
    try:
        return int(path.read_text().split()[position])
    except (OSError, ValueError, IndexError):
        return None


def cgroup_folders(controller: str, pid: int | str = "self") -> Iterator[Path]:
    """A process's cgroup and its ancestors, v1 or v2, innermost first."""
    try:
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    except OSError:
        return
    groups = {name: line.split(":", 2)[2] for line in lines for name in line.split(":")[1].split(",")}
    root = Path(_CGROUPS, controller if controller in groups else "")
    group = Path(groups.get(controller, groups.get("", "/")).lstrip("/"))
    # In a container the root is the container's own group, and the longer paths do not exist.
    yield from (root / part for part in (group, *group.parents) if (root / part).is_dir())


def _within_quota(cores: int) -> int:
    for folder in cgroup_folders("cpu"):
        quota = read_number(folder / "cpu.max") or read_number(folder / "cpu.cfs_quota_us")
        period = read_number(folder / "cpu.max", 1) or read_number(folder / "cpu.cfs_period_us")
        if quota and period and quota > 0:
            cores = min(cores, math.ceil(quota / period))
    return cores


def usable_cores() -> int:
    return _within_quota(len(os.sched_getaffinity(0)))


def local_ranks() -> int:
    """How many ranks of this job are on this machine. Call it in a rank, and not in its workers."""
    if (announced := launchers.announced_ranks()) > 1:
        return announced
    group = group_rank_and_size()
    world_size = group[1] if group else launchers.number_in_environment("WORLD_SIZE")
    if world_size <= 1:
        return 1
    return min(world_size, max(launchers.running_ranks().values(), default=0) + 1)


def cores_of_rank() -> int:
    """This rank's share. A launcher that binds ranks to cores has divided them already, wholly or in part."""
    own, ranks = os.sched_getaffinity(0), local_ranks()
    of_job = set(own)
    if ranks > 1 and len(own) < (os.cpu_count() or 1):
        for pid in launchers.running_ranks():
            with contextlib.suppress(OSError):
                of_job |= os.sched_getaffinity(pid)
    return max(1, min(len(own), _within_quota(len(of_job)) // ranks))


def host_name() -> str:
    return os.uname().nodename


def boot_time() -> int:
    return read_figures(Path("/proc/stat")).get("btime", 0)


def cpu_seconds(pid: int) -> float:
    """Of a process and its children; 0 if it cannot be seen."""
    import psutil

    try:
        process = psutil.Process(pid)
        return sum(sum(member.cpu_times()[:4]) for member in [process, *process.children(recursive=True)])
    except (psutil.Error, ValueError):
        return 0.0
