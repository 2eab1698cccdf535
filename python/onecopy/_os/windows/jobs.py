"""Ties a process's life to this one's."""

import contextlib
import ctypes
import functools
import sys

from onecopy._os.windows import api

assert sys.platform == "win32"

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE, _CHILDREN_BREAK_AWAY = 0x2000, 0x1000


@functools.cache
def _job() -> int:
    """Windows closes it when this process ends, however that happens."""
    job = api.CreateJobObject(None, None)
    # A JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set.
    limits = (ctypes.c_uint64 * 18)(0, 0, _KILL_ON_CLOSE | _CHILDREN_BREAK_AWAY)
    api.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
    return job


def end_with_this_process(process: int) -> None:
    """What that process starts is its own affair, as on POSIX."""
    with contextlib.suppress(OSError):  # it has ended already
        api.AssignProcessToJobObject(_job(), process)
