"""What another process was started with. All are empty or 0 for one that has ended, or is another user's.

`onecopy run` imports this before every command. psutil takes 20 ms to import, so Linux does without.
"""

import os

from onecopy._os import IS_LINUX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PARENT, _START_TIME = 1, 19  # among the fields of /proc/PID/stat that follow the name


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _stat_field(pid: int, position: int) -> int:
    fields = _read(pid, "stat").rpartition(")")[2].split()
    return int(fields[position]) if len(fields) > position else 0


def _ask_psutil(pid: int, method: str) -> "Any":
    import psutil

    try:
        return getattr(psutil.Process(pid), method)()
    except (psutil.Error, OSError):
        return None


def parent_of(pid: int) -> int:
    return _stat_field(pid, _PARENT) if IS_LINUX else _ask_psutil(pid, "ppid") or 0


def start_time_of(pid: int) -> int:
    """In hundredths of a second since some fixed moment."""
    return _stat_field(pid, _START_TIME) if IS_LINUX else int(100 * (_ask_psutil(pid, "create_time") or 0))


def environment_of(pid: int) -> dict[str, str]:
    if IS_LINUX:
        return dict(entry.partition("=")[::2] for entry in _read(pid, "environ").split("\0"))
    return _ask_psutil(pid, "environ") or {}


def command_of(pid: int) -> str:
    return _read(pid, "cmdline") if IS_LINUX else "\0".join(_ask_psutil(pid, "cmdline") or ())
