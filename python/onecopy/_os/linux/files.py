"""Files in memory, and other processes' files."""

import contextlib
import os
import re
import sys
from pathlib import Path

assert sys.platform == "linux"

from onecopy._os.posix.files import deepest_mount, open_without_blocking

_MOUNTS = Path("/proc/self/mounts")


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text)


def mount_of(path: Path) -> tuple[str, str]:
    try:
        lines = [line.split(" ") for line in os.fsdecode(_MOUNTS.read_bytes()).splitlines()]
    except OSError:
        return "", ""
    return deepest_mount(path, ((_unescaped(point), kind) for _, point, kind, *_ in lines))


def descriptor_path(descriptor: int) -> Path:
    return Path(f"/proc/self/fd/{descriptor}")


def open_in_process(pid: int, number: int) -> tuple[int, Path] | None:
    path = Path(f"/proc/{pid}/fd/{number}")
    with contextlib.suppress(OSError):
        if path.is_file():
            name = path.resolve()
            return open_without_blocking(path), name
    return None


def memory_file(name: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    # Some builds of Python, conda's older ones among them, lack the wrapper.
    import ctypes

    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
