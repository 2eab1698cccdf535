"""Unix sockets."""

import array
import collections
import contextlib
import errno
import os
import socket
import sys
from collections.abc import Iterator, Sequence

assert sys.platform != "win32"

from onecopy._os import IS_LINUX
from onecopy._os.posix.descriptors import off_standard_streams

_MAX_DESCRIPTORS = 253  # Linux's limit for one message
_ANCILLARY_BYTES = socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS)
_BUFFER_BYTES = 1 << 18
_NO_SIGPIPE = 0x1022  # macOS's SO_NOSIGPIPE, which Python does not name
# Plain integers, since combining enum flags is slow.
_NO_WAIT, _TRUNCATED = int(socket.MSG_DONTWAIT), int(socket.MSG_CTRUNC)
_NO_SIGNAL = 0 if sys.platform == "darwin" else int(socket.MSG_NOSIGNAL)
_CLOSE_ON_EXEC = 0
if sys.platform == "linux" and IS_LINUX:
    _CLOSE_ON_EXEC = int(socket.MSG_CMSG_CLOEXEC)


class TooManyDescriptors(Exception):
    """This user has too many under way. Nothing was sent."""


def _out_of_descriptors() -> OSError:
    return OSError(errno.EMFILE, "Too many open files to receive a batch; raise `ulimit -n`")


def socket_pair() -> tuple[int, int]:
    ours, theirs = socket.socketpair()
    if not IS_LINUX:  # macOS gives 8 KiB
        for end in (ours, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    return off_standard_streams(ours.detach()), off_standard_streams(theirs.detach())


class LocalSocket:
    """One end of a pair. It takes over the descriptor."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)  # whatever socket.setdefaulttimeout says
        if sys.platform == "darwin":
            self._socket.setsockopt(socket.SOL_SOCKET, _NO_SIGPIPE, True)

    def send_all(self, data: bytes, descriptors: Sequence[int]) -> None:
        """Waits for room. The descriptors arrive with the first byte."""
        rights = []
        if descriptors:
            rights.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors)))
        try:
            sent = self._socket.sendmsg([data], rights, _NO_SIGNAL)
        except OSError as error:
            if error.errno == errno.ETOOMANYREFS:
                raise TooManyDescriptors from None
            raise
        if sent < len(data):
            self._socket.sendall(data[sent:], _NO_SIGNAL)

    def send_without_waiting(self, data: bytearray) -> int:
        """Returns how many bytes went; the next call must begin with the rest. Raises BlockingIOError if
        there is no room for any."""
        if IS_LINUX:
            return self._socket.send(data, _NO_WAIT | _NO_SIGNAL)
        self._socket.setblocking(False)  # macOS heeds MSG_DONTWAIT only when it receives
        try:
            return self._socket.send(data, _NO_SIGNAL)
        finally:
            self._socket.setblocking(True)

    def receive(self, descriptors: collections.deque[int], wait: bool) -> bytes | None:
        """Adds those that arrive to `descriptors`. Empty at the end, and None if it would have to wait."""
        flags = _CLOSE_ON_EXEC if wait else _CLOSE_ON_EXEC | _NO_WAIT
        try:
            data, rights, result, _ = self._socket.recvmsg(1 << 16, _ANCILLARY_BYTES, flags)
        except BlockingIOError:
            return None
        except ConnectionError:
            return b""
        except OSError as error:
            if error.errno == errno.EMSGSIZE:  # macOS's way to say it
                raise _out_of_descriptors() from None
            raise
        for _, _, numbers in rights:
            for descriptor in array.array("i", numbers):
                if not _CLOSE_ON_EXEC:
                    os.set_inheritable(descriptor, False)
                descriptors.append(off_standard_streams(descriptor))
        if result & _TRUNCATED:
            raise _out_of_descriptors()
        return data

    def finish_sending(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Let go of this process's copy."""
        self._socket.close()

    def hang_up(self) -> None:
        """End the conversation, even if other processes still hold copies of this end."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.close()


def unread_bytes(descriptor: int) -> int:
    """How much of what was sent still waits for the other end. 0 if that cannot be told."""
    return 0


@contextlib.contextmanager
def reduced_transfer_quota() -> Iterator[None]:
    """Around the sending of descriptors that the job can do without."""
    yield
