"""What this machine gives a training run, and what is wrong with that."""

import contextlib
import multiprocessing
import os
import shutil
from typing import Any

from onecopy import _core
from onecopy._cache import cache_folder
from onecopy._diagnose.findings import Finding
from onecopy._os import files, memory
from onecopy._os.descriptors import open_file_limits
from onecopy._os.resources import usable_cores
from onecopy._sizes import format_size

_GIB = 2**30


def _cache_facts() -> dict[str, Any] | None:
    cache = cache_folder()
    if not cache:
        return None
    facts: dict[str, Any] = {"folder": str(cache.root), "file_system": files.file_system_of(cache.root)}
    with contextlib.suppress(OSError):
        usage = shutil.disk_usage(cache.root)
        facts.update(total=usage.total, free=usage.free)
    return facts


def inspect() -> dict[str, Any]:
    budget = memory.tightest_budget()
    soft_limit, hard_limit = open_file_limits()
    shared_memory = memory.shared_memory_space() if memory.HAS_SHM_FOLDER else None
    return {
        "shm": shared_memory._asdict() if shared_memory else None,
        "memory": {"owner": budget.owner, "limit": budget.limit, "left": budget.left},
        "kills_group": budget.kills_group,
        "cgroup_version": memory.limit_scheme_version(),
        "out_of_memory_kills": memory.out_of_memory_kills(),
        "cores": {"usable": usable_cores(), "visible": os.cpu_count() or 1},
        "descriptors": {"soft": soft_limit, "hard": hard_limit},
        "start_method": multiprocessing.get_all_start_methods()[0],
        "cache": _cache_facts(),
        "simd": _core.simd_level(),
    }


def describe(facts: dict[str, Any]) -> dict[str, str]:
    shm, cache, budget = facts["shm"], facts["cache"], facts["memory"]
    left, limit = format_size(budget["left"]), format_size(budget["limit"])
    cgroup = f"cgroup v{facts['cgroup_version']}" if facts["cgroup_version"] else "no cgroup"
    cache_text = "none"
    if cache:
        cache_text = f"{cache['folder']} ({cache['file_system']}, {format_size(cache.get('free', 0))} free)"
    rows = {
        "Memory": f"{left} left of {budget['owner']} {limit} ({cgroup})",
        "OOM kills": f"{facts['out_of_memory_kills']:,} so far",
        "/dev/shm": f"{format_size(shm['free'])} free of {format_size(shm['total'])}" if shm else "none",
        "Cores": "{usable} usable of {visible}".format(**facts["cores"]),
        "Descriptors": "{soft:,} a process, which may be raised to {hard:,}".format(**facts["descriptors"]),
        "Start method": f"{facts['start_method']}, unless the program chooses",
        "Cache": cache_text,
        "SIMD": facts["simd"],
    }
    if not memory.HAS_SHM_FOLDER:  # nor cgroups, nor an OOM killer
        rows["Memory"] = f"{left} left of {budget['owner']} {limit}"
        del rows["OOM kills"], rows["/dev/shm"]
    return rows


def judge(facts: dict[str, Any], processes: int) -> list[Finding]:
    """`processes` is the number of workers over all ranks, or 0 if that is not known."""
    found, cores, cache = [], facts["cores"], facts["cache"]

    def add(severity: str, kind: str, message: str, fix: str) -> None:
        found.append(Finding(severity, kind, message, fix))

    if memory.HAS_SHM_FOLDER and (free := (facts["shm"] or {}).get("free", 0)) < _GIB:
        message = f"/dev/shm has {format_size(free)} free, and torch's loader sends every batch through it"
        fix = (
            "Start the job with `onecopy run`, which needs no /dev/shm, or give the container --shm-size=8g."
        )
        add("error" if free < _GIB / 4 else "warning", "small-shm", message, fix)
    if kills := facts["out_of_memory_kills"]:
        fix = "Watch the job with `onecopy top -- COMMAND` to see which processes grow."
        add(
            "warning",
            "earlier-kills",
            f"the kernel has killed {kills:,} processes here for lack of memory",
            fix,
        )
    if facts["kills_group"]:
        message = (
            "memory.oom.group is set, as Kubernetes does: when memory runs out the kernel kills the whole "
            "container, so no worker can be replaced afterwards"
        )
        fix = "Start the job with `onecopy run`, which recycles workers before the limit, and leave that on."
        add("warning", "group-kill", message, fix)
    if processes > cores["usable"]:
        message = f"{processes} workers would share {cores['usable']} cores"
        add(
            "warning",
            "too-many-workers",
            message,
            "Use fewer workers: more than the cores add memory, and no speed.",
        )
    elif cores["usable"] < cores["visible"]:
        message = (
            f"only {cores['usable']} of the {cores['visible']} cores that os.cpu_count() gives are usable"
        )
        add(
            "warning",
            "limited-cores",
            message,
            f"Choose num_workers and OMP_NUM_THREADS for {cores['usable']} cores.",
        )
    if 0 <= (soft := facts["descriptors"]["soft"]) <= 1024:
        message = f"a process may open only {soft:,} files, and torch's loader takes one for each tensor"
        add(
            "warning",
            "few-descriptors",
            message,
            "Run `ulimit -n hard` first, or start the job with `onecopy run`.",
        )
    if not cache or cache["file_system"] == "tmpfs" or cache.get("free", 0) < 2 * _GIB:
        message = "the cache is missing, in memory or short of room"
        add(
            "warning",
            "poor-cache",
            message,
            "Set ONECOPY_CACHE to a folder on a local disk with a few GiB free.",
        )
    return found
