"""A process's cgroups, and how to read their files and those of /proc."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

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
