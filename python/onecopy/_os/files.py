"""Small file operations, and what kind of file system a path is on."""

import contextlib
import os
import re
import secrets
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


def locate(folder: str, name: str) -> str:
    """The name as written, or else as Windows meant it."""
    path = os.path.join(folder, name)
    return (
        os.path.join(folder, name.replace("\\", "/")) if "\\" in name and not os.path.exists(path) else path
    )
