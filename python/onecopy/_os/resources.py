"""What this process may use."""

import contextlib
import os
import sys

from onecopy._distributed import group_rank_and_size
from onecopy._os import IS_LINUX, launchers

if sys.platform == "win32":
    from onecopy._os.windows.resources import *
else:
    from onecopy._os.posix.resources import *

    if IS_LINUX:
        from onecopy._os.linux.resources import *


def usable_cores() -> int:
    return within_quota(len(cores_of(0)))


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
    own, ranks = cores_of(0), local_ranks()
    of_job = set(own)
    if ranks > 1 and len(own) < (os.cpu_count() or 1):
        for pid in launchers.running_ranks():
            with contextlib.suppress(OSError):
                of_job |= cores_of(pid)
    return max(1, min(len(own), within_quota(len(of_job)) // ranks))


def cpu_seconds(pid: int) -> float:
    """Of a process and its children; 0 if it cannot be seen."""
    import psutil

    try:
        process = psutil.Process(pid)
        return sum(sum(member.cpu_times()[:4]) for member in [process, *process.children(recursive=True)])
    except (psutil.Error, ValueError):
        return 0.0
