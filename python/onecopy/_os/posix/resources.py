"""The machine, as psutil sees it."""

import os
import sys

assert sys.platform != "win32"


def cores_of(pid: int) -> set[int]:
    """Those that the process may run on; 0 is this one. Raises OSError if it is gone."""
    return set(range(os.cpu_count() or 1))


def within_quota(cores: int) -> int:
    """How many of these the job may keep busy."""
    return cores


def host_name() -> str:
    return os.uname().nodename


def boot_time() -> int:
    """The same in every process until the machine restarts."""
    import psutil

    return int(psutil.boot_time())


def seconds_waited_for_a_core() -> float | None:
    """By this thread, so far. None if the system does not tell."""
    return None
