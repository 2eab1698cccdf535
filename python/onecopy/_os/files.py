"""Small file operations, and what kind of file system a path is on."""

import contextlib
import os
import re
import secrets
import select
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

_MOUNTS = Path("/proc/self/mounts")
_NETWORK_TYPES = re.compile(
    r"nfs4?|cifs|smb3|smbfs|lustre|gpfs|beegfs|ceph|afs|panfs|wekafs|pvfs2|orangefs|9p|virtiofs"
    r"|fuse\.(sshfs|glusterfs|ceph.*|s3fs|gcsfuse|rclone|juicefs|mountpoint-s3|blobfuse2?|daos)"
)


def _mount_of(path: Path) -> tuple[str, str]:
    """Its mount point, and the kind of file system there."""
    target = os.path.realpath(path).rstrip("/") + "/"
    try:
        mounts = os.fsdecode(_MOUNTS.read_bytes()).splitlines()
    except OSError:
        return "", ""
    deepest, kind = "", ""
    for line in mounts:
        _, escaped, found_kind, *_ = line.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped).rstrip("/") + "/"
        if target.startswith(point) and len(point) >= len(deepest):
            deepest, kind = point, found_kind
    return deepest, kind


def file_system_of(path: Path) -> str:
    """Such as ext4. Empty if it cannot be told."""
    return _mount_of(path)[1]


def is_on_network(path: Path) -> bool:
    """Whether another host could change the file under a mapping of it."""
    point, kind = _mount_of(path)
    # A root belongs to one machine, whatever serves it: gVisor's is 9p.
    return point != "/" and bool(_NETWORK_TYPES.fullmatch(kind))


def descriptor_path(descriptor: int, pid: int | str = "self") -> Path:
    """A path that opens what a live process has open, even after the file was deleted."""
    return Path(f"/proc/{pid}/fd/{descriptor}")


def reopen(descriptor: int) -> int:
    """A read-only descriptor of the same file that, unlike a duplicate, shares no lock with this one."""
    return os.open(descriptor_path(descriptor), os.O_RDONLY)


def open_without_blocking(path: Path) -> int:
    """For reading. A plain open would wait for ever if the path is a pipe."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def is_broken_pipe(descriptor: int) -> bool:
    """Writing to a pipe that nobody reads raises SIGPIPE, which a program may have left fatal."""
    poll = select.poll()
    poll.register(descriptor, 0)
    return bool(poll.poll(0))


def descriptor_limit() -> int:
    return os.sysconf("SC_OPEN_MAX")


def memory_file(name: str) -> int:
    """A file in memory that does not count against /dev/shm, and goes with its last user."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    # Some builds of Python, conda's older ones among them, lack the wrapper.
    import ctypes

    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def copy_content(source: int, target: int) -> None:
    offset = 0
    while piece := os.pread(source, 1 << 20, offset):
        offset += os.pwrite(target, piece, offset)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[int]:
    """Yield a new file that takes the place of `path` once the block ends without an error."""
    temporary = path.with_name(f".onecopy-{secrets.token_hex(8)}.part")
    descriptor = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        yield descriptor
        os.replace(temporary, path)
    finally:
        os.close(descriptor)
        temporary.unlink(missing_ok=True)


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
