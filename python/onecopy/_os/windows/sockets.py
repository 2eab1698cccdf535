"""Python's socket pair, which here is TCP on loopback, and carries no descriptors.

So the stream is cut into pieces, each with a head that names handles. A worker has by then duplicated those
into its trainer. Handles travel in no other direction.
"""

import collections
import contextlib
import functools
import os
import select
import socket
import struct
import sys
import threading
from collections.abc import Iterator, Sequence

from onecopy._os.windows import api

assert sys.platform == "win32"

_HEAD = struct.Struct("<QI")  # bytes, handles
_BUFFER_BYTES = 1 << 18
# Longer than a worker may take to exit. The socket of one that was killed as it started may never end.
_SILENCE_SECONDS = 6


class TooManyDescriptors(Exception):
    """Never raised here."""


@functools.cache
def _trainer() -> int:
    import multiprocessing

    parent = multiprocessing.parent_process()
    assert parent
    return api.OpenProcess(api.DUPLICATE_HANDLES, False, parent.pid)


def socket_pair() -> tuple[int, int]:
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    return ours.detach(), theirs.detach()


class LocalSocket:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(socket.AF_INET, fileno=descriptor)
        self._socket.setblocking(False)
        self._unsent_head, self._unsent_bytes = b"", 0  # of the piece that is going out
        self._received, self._awaited_bytes = bytearray(), 0  # of the piece that is coming in
        self._has_hung_up = False

    def send_all(self, data: bytes, descriptors: Sequence[int]) -> None:
        try:
            handles = [api.duplicate(api.handle_of(each), target=_trainer()) for each in descriptors]
        except OSError as error:
            raise ConnectionResetError(f"the trainer is gone: {error}") from None
        rest = memoryview(
            _HEAD.pack(len(data), len(handles)) + struct.pack(f"<{len(handles)}Q", *handles) + data
        )
        while rest:
            try:
                rest = rest[self._socket.send(rest[:_BUFFER_BYTES]) :]
            except BlockingIOError:
                select.select([], [self._socket], [self._socket], 1)

    def send_without_waiting(self, data: bytearray) -> int:
        if self._has_hung_up:
            raise ConnectionAbortedError
        if not self._unsent_bytes:
            self._unsent_bytes = min(len(data), _BUFFER_BYTES)
            self._unsent_head = _HEAD.pack(self._unsent_bytes, 0)
        head = self._unsent_head
        sent = self._socket.send(head + data[: self._unsent_bytes])
        self._unsent_head, of_data = head[sent:], max(0, sent - len(head))
        self._unsent_bytes -= of_data
        return of_data

    def _unwrap(self, descriptors: collections.deque[int]) -> bytes:
        data, received = bytearray(), self._received
        while received:
            if self._awaited_bytes:
                part = received[: self._awaited_bytes]
                del received[: len(part)]
                self._awaited_bytes -= len(part)
                data += part
                continue
            if len(received) < _HEAD.size:
                break
            size, count = _HEAD.unpack_from(received)
            if len(received) < _HEAD.size + 8 * count:
                break
            handles = struct.unpack_from(f"<{count}Q", received, _HEAD.size)
            del received[: _HEAD.size + 8 * count]
            self._awaited_bytes = size
            descriptors.extend(map(api.descriptor_over, handles))
        return bytes(data)

    def _receive(self, descriptors: collections.deque[int], wait: bool) -> bytes | None:
        while True:
            try:
                arrived = self._socket.recv(1 << 16)
            except BlockingIOError:
                if not wait:
                    return None
                select.select([self._socket], [], [], 1)
                continue
            except ConnectionError:
                return b""
            self._received += arrived
            if (data := self._unwrap(descriptors)) or not arrived:
                return data

    def receive(self, descriptors: collections.deque[int], wait: bool) -> bytes | None:
        return b"" if self._has_hung_up else self._receive(descriptors, wait)

    def finish_sending(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        if not self._has_hung_up:
            self._socket.close()

    def _discard_rest(self) -> None:
        descriptors: collections.deque[int] = collections.deque()
        with contextlib.suppress(OSError), self._socket:
            while select.select([self._socket], [], [], _SILENCE_SECONDS)[0]:
                has_ended = self._receive(descriptors, wait=False) == b""
                while descriptors:
                    os.close(descriptors.pop())
                if has_ended:
                    return

    def hang_up(self) -> None:
        """The handles in what was not read are this process's already, so it is read to its end."""
        if self._has_hung_up:
            return
        self._has_hung_up = True
        self.finish_sending()
        if not sys.is_finalizing():  # starting a thread would then never return
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._discard_rest, name="onecopy-hang-up", daemon=True).start()


def unread_bytes(descriptor: int) -> int:
    return 0


@contextlib.contextmanager
def reduced_transfer_quota() -> Iterator[None]:
    yield
