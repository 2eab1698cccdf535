"""Messages and descriptors over a socket pair. A message that was cut short is never seen."""

import array
import collections
import contextlib
import errno
import fcntl
import os
import pickle
import select
import socket
import struct
import termios
import threading
from collections.abc import Sequence
from typing import Any

from onecopy._os.descriptors import off_standard_streams

_HEAD = struct.Struct("<QI")  # bytes, descriptors
_MAX_DESCRIPTORS = 253  # the kernel's limit for one message
_ANCILLARY_BYTES = socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS)
_NO_WAIT, _NO_SIGNAL = int(socket.MSG_DONTWAIT), int(socket.MSG_NOSIGNAL)
_CLOSE_ON_EXEC, _TRUNCATED = int(socket.MSG_CMSG_CLOEXEC), int(socket.MSG_CTRUNC)


class TooManyDescriptors(Exception):
    """This user has too many under way. Nothing was sent."""


def _frame(message: object, descriptors: int = 0) -> bytes:
    body = pickle.dumps(message, protocol=5)
    return _HEAD.pack(len(body), descriptors) + body


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)  # whatever socket.setdefaulttimeout says
        self.descriptor = descriptor
        self.is_at_end = False
        self._inbox = bytearray()
        self._outbox = bytearray()
        self._descriptors: collections.deque[int] = collections.deque()
        self._posted: collections.deque[bytes] = collections.deque()
        self._flushing = threading.Lock()

    @classmethod
    def pair(cls) -> tuple["Channel", int]:
        """One end, and the descriptor of the other."""
        ours, theirs = socket.socketpair()
        return cls(off_standard_streams(ours.detach())), off_standard_streams(theirs.detach())

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        """Waits for room. Raises ConnectionError if the other end is gone."""
        frame = _frame(message, len(descriptors))
        rights = (
            [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        )
        try:
            sent = self._socket.sendmsg([frame], rights, _NO_SIGNAL)
        except OSError as error:
            if error.errno == errno.ETOOMANYREFS:
                raise TooManyDescriptors from None
            raise
        if sent < len(frame):
            self._socket.sendall(frame[sent:], _NO_SIGNAL)

    def post(self, *messages: object) -> None:
        """Never waits: what does not fit goes with later calls to flush. Any thread may call it, and so
        may a finalizer that interrupts it."""
        self._posted.extend(map(_frame, messages))
        self.flush()

    @property
    def has_backlog(self) -> bool:
        return bool(self._outbox or self._posted)

    @property
    def events(self) -> int:
        """What to poll for."""
        return select.POLLIN | select.POLLOUT if self.has_backlog else select.POLLIN

    def flush(self) -> None:
        while self.has_backlog and self._flushing.acquire(blocking=False):
            try:
                while self._posted:
                    self._outbox += self._posted.popleft()
                del self._outbox[: self._socket.send(self._outbox, _NO_WAIT | _NO_SIGNAL)]
            except BlockingIOError:
                return
            except OSError:  # one end is closed, which reading will show
                self._outbox.clear()
            finally:
                self._flushing.release()

    def unread_bytes(self) -> int:
        """How much of what was sent still waits for the other end."""
        count = array.array("i", [0])
        with contextlib.suppress(OSError):
            fcntl.ioctl(self.descriptor, termios.TIOCOUTQ, count)
        return count[0]

    def wait(self, seconds: float) -> bool:
        """Whether there is something to read within that time."""
        poller = select.poll()
        poller.register(self.descriptor, select.POLLIN)
        return bool(poller.poll(max(0.0, 1000 * seconds)))

    def _read(self, flags: int) -> bool:
        try:
            data, rights, result, _ = self._socket.recvmsg(1 << 16, _ANCILLARY_BYTES, flags | _CLOSE_ON_EXEC)
        except BlockingIOError:
            return False
        except ConnectionError:
            data, rights, result = b"", [], 0
        for _, _, numbers in rights:
            self._descriptors.extend(map(off_standard_streams, array.array("i", numbers)))
        if result & _TRUNCATED:
            raise OSError(errno.EMFILE, "Too many open files to receive a batch; raise `ulimit -n`")
        self._inbox += data
        self.is_at_end = not data
        return bool(data)

    def take(self) -> tuple[Any, list[int]] | None:
        """The next message of those already read. The caller owns its descriptors."""
        if len(self._inbox) < _HEAD.size:
            return None
        size, count = _HEAD.unpack_from(self._inbox)
        end = _HEAD.size + size
        if len(self._inbox) < end:
            return None
        body = self._inbox[_HEAD.size : end]
        del self._inbox[:end]
        return pickle.loads(body), [self._descriptors.popleft() for _ in range(count)]

    def receive(self, *, wait: bool) -> tuple[Any, list[int]] | None:
        """None at the end, or without `wait` if no whole message is there."""
        while (message := self.take()) is None and not self.is_at_end:
            if not self._read(0 if wait else _NO_WAIT):
                break
        return message

    def finish_sending(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Let go of this process's copy, as a forked child must."""
        self._socket.close()
        self.is_at_end = True
        self._inbox.clear()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def hang_up(self) -> None:
        """End the conversation, even if forked children still hold copies of this end."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.close()
