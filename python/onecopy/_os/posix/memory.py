"""From getrusage and psutil. Neither tells which processes share a page."""

import contextlib
import os
import resource
import sys

from onecopy._os.memory_figures import Budget, OwnMemory, ProcessMemory, Space

assert sys.platform != "win32"

_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024
HAS_SHM_FOLDER = False


def faulted_bytes() -> int:
    """Of all the pages that this process has touched first, or copied by writing. It costs a microsecond."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt * resource.getpagesize()


def peak_resident_bytes() -> int:
    """It costs a microsecond, and may count what the process had before it last called exec."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _PEAK_UNIT


def process_memory(pid: int) -> ProcessMemory | None:
    """None if the process is gone or another user's."""
    import psutil

    try:
        process = psutil.Process(pid)
        resident = private = process.memory_info().rss
        with contextlib.suppress(psutil.AccessDenied):  # macOS tells only root, and the process itself
            private = process.memory_full_info().uss
    except psutil.Error:
        return None
    return ProcessMemory(private, private, max(0, resident - private), anonymous=resident, charged=private)


def private_memory(pid: int | str = "self") -> int:
    """What ending the process would free. 0 if it is gone."""
    memory = process_memory(os.getpid() if pid == "self" else int(pid))
    return memory.private if memory else 0


def own_memory() -> OwnMemory:
    import psutil

    return OwnMemory(psutil.Process().memory_info().rss, private_memory(), peak_resident_bytes())


def tightest_budget(pid: int | str = "self") -> Budget:
    import psutil

    machine = psutil.virtual_memory()
    return Budget("the machine's", machine.total, machine.total - machine.available)


def limit_scheme_version() -> int | None:
    return None


def shared_memory_space() -> Space | None:
    """The room for the named shared memory that torch sends tensors in. Only Linux sets one apart."""
    budget = tightest_budget()
    return Space(budget.limit, budget.left)


def out_of_memory_kills() -> int:
    return 0


def volunteer_for_out_of_memory_killer() -> None:
    """There is none to ask."""
