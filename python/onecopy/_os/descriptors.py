"""File descriptors that other processes inherit or receive."""

import contextlib
import fcntl
import os
import resource
from collections.abc import Iterator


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


@contextlib.contextmanager
def half_of_the_quota() -> Iterator[None]:
    """Linux refuses to send a descriptor once the user has more under way than the sender may have open.
    Within this block it refuses at half of that, which leaves the rest for starting workers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft // 2, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def max_file_size() -> int:
    """`ulimit -f`, which holds for memory files too."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return 2**62 if limit == resource.RLIM_INFINITY else limit
