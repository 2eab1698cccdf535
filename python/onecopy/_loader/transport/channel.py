"""Messages and descriptors over a socket pair. A message that was cut short is never seen."""

import collections
import os
import pickle
import struct
import threading
from collections.abc import Sequence
from typing import Generic, TypeVar

from onecopy._os import sockets
from onecopy._os.polling import Poller

_HEAD = struct.Struct("<QI")  # bytes, descriptors

_Sent = TypeVar("_Sent", contravariant=True)
_Received = TypeVar("_Received", covariant=True)


def _frame(message: object, descriptors: int = 0) -> bytes:
    body = pickle.dumps(message, protocol=5)
    return _HEAD.pack(len(body), descriptors) + body


class Channel(Generic[_Sent, _Received]):
    def __init__(self, descriptor: int) -> None:
        self._socket = sockets.LocalSocket(descriptor)
        self.descriptor = descriptor
        self.is_at_end = False
        self._inbox = bytearray()
        self._outbox = bytearray()
        self._descriptors: collections.deque[int] = collections.deque()
        self._posted: collections.deque[bytes] = collections.deque()
        self._flushing = threading.Lock()

    @classmethod
    def pair(cls) -> tuple["Channel[_Sent, _Received]", int]:
        """Returns one end, and the descriptor of the other, which `socket.close` closes."""
        ours, theirs = sockets.socket_pair()
        return cls(ours), theirs

    def send(self, message: _Sent, descriptors: Sequence[int] = ()) -> None:
        """Waits for room. Raises ConnectionError if the other end is gone, and TooManyDescriptors."""
        self._socket.send_all(_frame(message, len(descriptors)), descriptors)

    def post(self, *messages: _Sent) -> None:
        """Sends without waiting: what does not fit goes with later calls to flush. Any thread may call it,
        and so may a finalizer that interrupts it."""
        self._posted.extend(map(_frame, messages))
        self.flush()

    @property
    def has_backlog(self) -> bool:
        return bool(self._outbox or self._posted)

    def add_to(self, poller: Poller) -> None:
        poller.watch(self.descriptor, for_writing_too=self.has_backlog)

    def flush(self) -> None:
        while self.has_backlog and self._flushing.acquire(blocking=False):
            try:
                while self._posted:
                    self._outbox += self._posted.popleft()
                del self._outbox[: self._socket.send_without_waiting(self._outbox)]
            except BlockingIOError:
                return
            except OSError:  # one end is closed, which reading will show
                self._outbox.clear()
            finally:
                self._flushing.release()

    def unread_bytes(self) -> int:
        """Returns how much of what was sent still waits for the other end."""
        return sockets.unread_bytes(self.descriptor)

    def wait(self, seconds: float) -> bool:
        """Tells whether there is something to read within that time."""
        poller = Poller()
        poller.watch(self.descriptor)
        return bool(poller.wait(seconds))

    def _read(self, wait: bool) -> bool:
        data = self._socket.receive(self._descriptors, wait)
        if data is None:
            return False
        self._inbox += data
        self.is_at_end = not data
        return bool(data)

    def take(self) -> tuple[_Received, list[int]] | None:
        """Returns the next message of those already read. The caller owns its descriptors."""
        if len(self._inbox) < _HEAD.size:
            return None
        size, count = _HEAD.unpack_from(self._inbox)
        end = _HEAD.size + size
        if len(self._inbox) < end:
            return None
        body = self._inbox[_HEAD.size : end]
        del self._inbox[:end]
        return pickle.loads(body), [self._descriptors.popleft() for _ in range(count)]

    def receive(self, *, wait: bool) -> tuple[_Received, list[int]] | None:
        """Returns the next message. Returns None at the end, or without `wait` if no whole message is
        there."""
        while (message := self.take()) is None and not self.is_at_end:
            if not self._read(wait):
                break
        return message

    def finish_sending(self) -> None:
        self._socket.finish_sending()

    def close(self) -> None:
        """Lets go of this process's copy, as a forked child must."""
        self._socket.close()
        self.is_at_end = True
        self._inbox.clear()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def hang_up(self) -> None:
        """Ends the conversation, even if forked children still hold copies of this end."""
        self._socket.hang_up()
        self.close()
