"""Small file operations, and what kind of file system a path is on."""

import contextlib
import os
import re
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path

from onecopy._os import IS_LINUX
from onecopy._os.descriptors import read_at

if sys.platform == "win32":
    from onecopy._os.windows.files import *
else:
    from onecopy._os.posix.files import *

    if IS_LINUX:
        from onecopy._os.linux.files import *

# Clusters have too many kinds of shared file system to list. The last line has those of macOS and Windows.
_LOCAL_TYPES = re.compile(
    r"ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|jfs|reiserfs|nilfs2|ecryptfs|fuseblk|vfat|ntfs3|hfsplus"
    r"|tmpfs|ramfs|rootfs|devtmpfs|overlay|aufs|squashfs|erofs|iso9660|udf"
    r"|fuse\.(fuse-overlayfs|squashfuse.*)"
    r"|apfs|hfs|msdos|ntfs|refs|exfat|fat|fat32",
    re.IGNORECASE,
)


def file_system_of(path: Path) -> str:
    """Such as ext4. Empty if it cannot be told."""
    return mount_of(path)[1]


def is_on_network(path: Path) -> bool:
    """Whether another host might change the file under a mapping of it: any unknown kind counts."""
    point, kind = mount_of(path)
    # A root belongs to one machine, whatever serves it: gVisor's is 9p. With no table of mounts, all
    # is taken for the root.
    return point not in ("/", "") and not _LOCAL_TYPES.fullmatch(kind)


def reopen(descriptor: int, path: Path) -> int:
    """Another descriptor of the file. It shares no lock with this one, if `path` still leads there."""
    if IS_LINUX:  # which needs no name
        return os.open(descriptor_path(descriptor), os.O_RDONLY)
    with contextlib.suppress(OSError):
        second = open_without_blocking(path)
        if os.path.sameopenfile(descriptor, second):
            return second
        os.close(second)
    return os.dup(descriptor)


def copy_content(source: int, target: int) -> None:
    """Into an empty file."""
    with open(target, "wb", closefd=False) as file:
        while piece := read_at(source, file.tell(), 1 << 20):
            file.write(piece)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[int]:
    """Yield a new file that takes the place of `path` once the block ends without an error."""
    temporary = path.with_name(f".onecopy-{secrets.token_hex(8)}.part")
    descriptor = open_descriptor(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        yield descriptor
        replace(temporary, path)
    finally:
        os.close(descriptor)
        remove(temporary)


def with_slashes(path: str) -> str:
    """The same path, with / between its parts on every system."""
    return path.replace(os.sep, "/")
