"""File descriptors that other processes inherit or receive."""

import fcntl
import io
import os
import resource
from pathlib import Path

from onecopy._os.files import descriptor_path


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


def wake_up_pipe() -> tuple[int, int]:
    """The ends to read and to write. Neither ever waits, or passes to another program."""
    return os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    """It leaves the position alone, which other processes may share."""
    return os.pread(descriptor, size, offset)


def is_read_only(descriptor: int) -> bool:
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def reopen_for_reading(descriptor: int) -> io.FileIO:
    """The same file with a position of its own, even if it has no name."""
    return io.FileIO(descriptor_path(descriptor))


def opened_path(descriptor: int) -> Path:
    """Where the file is or was, for messages."""
    return descriptor_path(descriptor).readlink()


def open_file_limits() -> tuple[int, int]:
    """How many files this process may have open, and to how many it may raise that."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)


def max_file_size() -> int:
    """`ulimit -f`, which holds for memfds too."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return 2**62 if limit == resource.RLIM_INFINITY else limit
