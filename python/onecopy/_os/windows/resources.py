"""The machine."""

import os
import sys
import time

from onecopy._os.windows import api

assert sys.platform == "win32"

_GROUP = 64  # an affinity mask tells only of so many processors


def cores_of(pid: int) -> set[int]:
    import psutil

    if (count := os.cpu_count() or 1) > _GROUP:
        return set(range(count))
    try:
        return set(psutil.Process(pid or None).cpu_affinity() or range(count))
    except psutil.Error as error:
        raise ProcessLookupError(str(error)) from None


def within_quota(cores: int) -> int:
    return cores


def host_name() -> str:
    return os.environ.get("COMPUTERNAME", "")


def boot_time() -> int:
    """Rounded, since the two clocks drift apart. If it does change, stores are only verified once more."""
    return int(time.time() - api.GetTickCount() / 1000) // 20 * 20


def seconds_waited_for_a_core() -> float | None:
    return None
