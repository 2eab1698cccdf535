"""File descriptors."""

import errno
import fcntl
import io
import os
import resource
import sys
from pathlib import Path

assert sys.platform != "win32"


def duplicate(descriptor: int) -> int:
    """Never as 0, 1 or 2. Those are free in a job that closed its standard streams, and a child process
    would replace them, or print into them."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)


def off_standard_streams(descriptor: int) -> int:
    """Takes over `descriptor`."""
    if descriptor > 2:
        return descriptor
    try:
        return duplicate(descriptor)
    finally:
        os.close(descriptor)


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    """It leaves the position alone, which other processes may share."""
    return os.pread(descriptor, size, offset)


def is_read_only(descriptor: int) -> bool:
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def opened_path(descriptor: int) -> Path | None:
    """Where the file is or was."""
    import psutil

    return next((Path(each.path) for each in psutil.Process().open_files() if each.fd == descriptor), None)


def reopen_for_reading(descriptor: int) -> io.FileIO:
    """The same file with a position of its own. Only forked workers need that."""
    if (path := opened_path(descriptor)) and os.path.samestat(os.stat(path), os.fstat(descriptor)):
        return io.FileIO(path)
    raise FileNotFoundError(errno.ENOENT, "the file has no name any more")


def open_file_limits() -> tuple[int, int]:
    """How many files this process may have open, and to how many it may raise that."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)


def max_file_size() -> int:
    """`ulimit -f`, which holds for memfds too."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return 2**62 if limit == resource.RLIM_INFINITY else limit
