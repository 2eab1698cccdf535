"""Affinity, and the cgroup's quota."""

import math
import os
import sys
from pathlib import Path

from onecopy._os.linux.cgroups import cgroup_folders, read_figures, read_number

assert sys.platform == "linux"


def cores_of(pid: int) -> set[int]:
    return os.sched_getaffinity(pid)


def within_quota(cores: int) -> int:
    for folder in cgroup_folders("cpu"):
        quota = read_number(folder / "cpu.max") or read_number(folder / "cpu.cfs_quota_us")
        period = read_number(folder / "cpu.max", 1) or read_number(folder / "cpu.cfs_period_us")
        if quota and period and quota > 0:
            cores = min(cores, math.ceil(quota / period))
    return cores


def boot_time() -> int:
    return read_figures(Path("/proc/stat")).get("btime", 0)


def seconds_waited_for_a_core() -> float | None:
    nanoseconds = read_number(Path("/proc/thread-self/schedstat"), 1)
    return None if nanoseconds is None else nanoseconds / 1e9
