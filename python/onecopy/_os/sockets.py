"""Bytes and descriptors over a local socket. A closed peer raises an exception, and never a signal."""

import array
import collections
import contextlib
import errno
import fcntl
import resource
import socket
import termios
from collections.abc import Iterator, Sequence

from onecopy._os.descriptors import off_standard_streams

_MAX_DESCRIPTORS = 253  # the kernel's limit for one message
_ANCILLARY_BYTES = socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS)
# Plain integers, since combining enum flags is slow.
_NO_WAIT, _NO_SIGNAL = int(socket.MSG_DONTWAIT), int(socket.MSG_NOSIGNAL)
_CLOSE_ON_EXEC, _TRUNCATED = int(socket.MSG_CMSG_CLOEXEC), int(socket.MSG_CTRUNC)


class TooManyDescriptors(Exception):
    """This user has too many under way. Nothing was sent."""


def send_all(connection: socket.socket, data: bytes, descriptors: Sequence[int]) -> None:
    """Waits for room. The descriptors arrive with the first byte."""
    rights = []
    if descriptors:
        rights.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors)))
    try:
        sent = connection.sendmsg([data], rights, _NO_SIGNAL)
    except OSError as error:
        if error.errno == errno.ETOOMANYREFS:
            raise TooManyDescriptors from None
        raise
    if sent < len(data):
        connection.sendall(data[sent:], _NO_SIGNAL)


def send_without_waiting(connection: socket.socket, data: bytearray) -> int:
    """Returns how many bytes went. Raises BlockingIOError if there is no room for any."""
    return connection.send(data, _NO_WAIT | _NO_SIGNAL)


def receive(connection: socket.socket, descriptors: collections.deque[int], wait: bool) -> bytes | None:
    """Adds those that arrive to `descriptors`. Empty at the end, and None if it would have to wait."""
    flags = _CLOSE_ON_EXEC if wait else _CLOSE_ON_EXEC | _NO_WAIT
    try:
        data, rights, result, _ = connection.recvmsg(1 << 16, _ANCILLARY_BYTES, flags)
    except BlockingIOError:
        return None
    except ConnectionError:
        return b""
    for _, _, numbers in rights:
        descriptors.extend(map(off_standard_streams, array.array("i", numbers)))
    if result & _TRUNCATED:
        raise OSError(errno.EMFILE, "Too many open files to receive a batch; raise `ulimit -n`")
    return data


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
