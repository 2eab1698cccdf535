"""What runs out on Windows is commit: the memory that processes have been promised, used or not."""

import ctypes
import mmap
import os
import sys

import psutil

from onecopy._os.memory_figures import Budget, OwnMemory, ProcessMemory, Space
from onecopy._os.windows import api

assert sys.platform == "win32"

HAS_SHM_FOLDER = False


def faulted_bytes() -> int:
    return psutil.Process().memory_info().num_page_faults * mmap.PAGESIZE


def peak_resident_bytes() -> int:
    memory = psutil.Process().memory_info()
    return max(memory.peak_wset, memory.peak_pagefile)


def process_memory(pid: int) -> ProcessMemory | None:
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return None
    committed = memory.pagefile
    return ProcessMemory(committed, committed, max(0, memory.wset - committed), committed, committed)


def private_memory(pid: int | str = "self") -> int:
    memory = process_memory(os.getpid() if pid == "self" else int(pid))
    return memory.private if memory else 0


def own_memory() -> OwnMemory:
    memory = psutil.Process().memory_info()
    return OwnMemory(memory.wset, memory.pagefile, memory.peak_wset)


def tightest_budget(pid: int | str = "self") -> Budget:
    status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which begins with its own size
    api.GlobalMemoryStatus(status)
    _, physical, physical_left, commit, commit_left, *_ = status
    budgets = (
        Budget("the machine's", physical, physical - physical_left),
        Budget("the machine's commit", commit, commit - commit_left),
    )
    return min(budgets, key=lambda budget: budget.left)


def limit_scheme_version() -> int | None:
    return None


def shared_memory_space() -> Space | None:
    budget = tightest_budget()
    return Space(budget.limit, budget.left)


def out_of_memory_kills() -> int:
    return 0


def volunteer_for_out_of_memory_killer() -> None:
    """There is none to ask."""
