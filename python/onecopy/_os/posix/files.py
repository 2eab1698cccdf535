"""Files and folders."""

import contextlib
import os
import select
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

assert sys.platform != "win32"


def deepest_mount(path: Path, mounts: Iterable[tuple[str, str]]) -> tuple[str, str]:
    target = os.path.realpath(path).rstrip("/") + "/"
    deepest, kind = "", ""
    for folder, found_kind in mounts:
        point = folder.rstrip("/") + "/"
        if target.startswith(point) and len(point) >= len(deepest):
            deepest, kind = point, found_kind
    return deepest, kind


def mount_of(path: Path) -> tuple[str, str]:
    """Its mount point, and the kind of file system there. Empty if they cannot be told."""
    import psutil

    return deepest_mount(path, ((each.mountpoint, each.fstype) for each in psutil.disk_partitions(all=True)))


def open_descriptor(path: Path, flags: int, mode: int = 0o600) -> int:
    """As os.open. The file may be renamed and removed while it is open."""
    return os.open(path, flags, mode)


def descriptor_path(descriptor: int) -> Path:
    """A path by which this process opens what it has open."""
    return Path(f"/dev/fd/{descriptor}")


def number_for_others(descriptor: int) -> int:
    """What another process gives to `open_in_process`."""
    return descriptor


def open_in_process(pid: int, number: int) -> tuple[int, Path] | None:
    """A regular file that a live process has open, and its name. None if there is no way to it."""
    return None


def open_without_blocking(path: Path) -> int:
    """For reading. A plain open would wait for ever if the path is a pipe."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def is_broken_pipe(descriptor: int) -> bool:
    """Writing to a pipe that nobody reads raises SIGPIPE, which a program may have left fatal."""
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)  # macOS watches nothing if it is asked for no event
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


def descriptor_limit() -> int:
    return os.sysconf("SC_OPEN_MAX")


def memory_file(name: str) -> int:
    """A file to map, which does not count against /dev/shm, and goes with its last user."""
    with tempfile.TemporaryFile(prefix=name) as file:
        return os.dup(file.fileno())


def set_size(descriptor: int, size: int) -> None:
    os.ftruncate(descriptor, size)


def set_times(descriptor: int, accessed: float, modified: int) -> None:
    os.utime(descriptor, (accessed, modified))


def change_time(path: str, status: os.stat_result) -> int:
    """When the file was last changed, in nanoseconds. Unlike its time of modification, no program sets it."""
    return status.st_ctime_ns


def replace(source: Path, target: Path) -> None:
    """Whoever has the old file open or mapped goes on reading that."""
    os.replace(source, target)


def add_name(source: Path, target: Path) -> None:
    """Raises FileExistsError, and so never displaces a file that others have mapped. `source` may stay."""
    os.link(source, target)


def remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def is_own(status: os.stat_result) -> bool:
    """Whether the file belongs to the user who runs this process."""
    return status.st_uid == os.geteuid()


def is_writable_by_others(status: os.stat_result) -> bool:
    return not is_own(status) or bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def user_id() -> int:
    return os.geteuid()


def user_cache_root() -> Path | None:
    """Where this user's programs keep their caches. None for a user with no home."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root) if os.path.isabs(root) else None


def temporary_roots() -> Iterator[str]:
    """Folders that every user may write to. One that outlasts a restart comes first."""
    yield "/var/tmp"
    with contextlib.suppress(OSError):
        yield tempfile.gettempdir()


def make_private_folder(path: Path) -> bool:
    """Make it if need be, and close it to other users. False if it, or a link to it, is another user's."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode) and is_own(status):
        status = path.stat()
    if not is_own(status):
        return False
    if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        path.chmod(0o700)
    return True
