"""What waits in a socket, and how much may."""

import array
import contextlib
import fcntl
import resource
import sys
import termios
from collections.abc import Iterator

assert sys.platform == "linux"


def unread_bytes(descriptor: int) -> int:
    """How much of what was sent still waits for the other end. 0 if that cannot be told."""
    count = array.array("i", [0])
    with contextlib.suppress(OSError):
        fcntl.ioctl(descriptor, termios.TIOCOUTQ, count)
    return count[0]


@contextlib.contextmanager
def reduced_transfer_quota() -> Iterator[None]:
    """Linux refuses to send a descriptor once the user has more under way than the sender may have open.
    Within this block it refuses at half of that, which leaves the rest for starting workers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft // 2, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
