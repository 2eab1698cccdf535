"""How much memory processes use, and how much the machine or the cgroup has left."""

import re
from dataclasses import dataclass
from pathlib import Path

from onecopy._os.resources import cgroup_folders, read_figures, read_number
from onecopy._sizes import format_size

_DIRTY_AND_ANONYMOUS = re.compile(rb"Private_Dirty: +([1-9]\d*) kB\n(?:.*\n)*?Anonymous: +(\d+) kB")


def memory_figures() -> dict[str, int]:
    return read_figures(Path("/proc/self/status"))


def private_memory(pid: int | str = "self") -> int:
    """What ending the process would free: pages it made, or copied by writing. 0 if it is gone."""
    try:
        mappings = Path(f"/proc/{pid}/smaps").read_bytes()
    except OSError:
        return 0
    # Dirty alone would count memory files, and anonymous alone what a fork still shares.
    return 1024 * sum(min(int(dirty), int(own)) for dirty, own in _DIRTY_AND_ANONYMOUS.findall(mappings))


@dataclass(frozen=True)
class Budget:
    owner: str
    limit: int
    used: int  # without the page cache, which the kernel can take back

    @property
    def left(self) -> int:
        return max(0, self.limit - self.used)

    def __str__(self) -> str:
        return f"{self.owner} limit is {format_size(self.limit)}, and {format_size(self.used)} is in use now"


def tightest_budget(pid: int | str = "self") -> Budget:
    machine = read_figures(Path("/proc/meminfo"))
    budgets = [Budget("the machine's", machine["MemTotal"], machine["MemTotal"] - machine["MemAvailable"])]
    for folder in cgroup_folders("memory", pid):
        limit = read_number(folder / "memory.max") or read_number(folder / "memory.limit_in_bytes")
        usage = read_number(folder / "memory.current") or read_number(folder / "memory.usage_in_bytes")
        if limit and usage:
            figures = read_figures(folder / "memory.stat")
            cache = sum(
                figures.get(f"total_{name}", figures.get(name, 0))
                for name in ("active_file", "inactive_file")
            )
            budgets.append(Budget("the cgroup's", limit, usage - cache))
    return min(budgets, key=lambda budget: budget.left)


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
