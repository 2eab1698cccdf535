"""select, which here takes only sockets."""

import contextlib
import select
import socket
import sys
import time

assert sys.platform == "win32"


class Poller:
    def __init__(self) -> None:
        self._reading: list[int] = []
        self._writing: list[int] = []

    def watch(self, descriptor: int, *, for_writing_too: bool = False) -> None:
        self._reading.append(descriptor)
        if for_writing_too:
            self._writing.append(descriptor)

    def wait(self, seconds: float) -> set[int]:
        if not self._reading:  # which select refuses
            time.sleep(max(0.0, seconds))
            return set()
        try:
            readable, writable, _ = select.select(self._reading, self._writing, [], max(0.0, seconds))
        except OSError:  # another thread has closed one, and reading will show which
            return set(self._reading)
        return {*readable, *writable}


class WakeUp:
    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self.descriptor, self.writer = self._reader.fileno(), self._writer.fileno()
        for end in (self._reader, self._writer):
            end.setblocking(False)
        self._writer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def set(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._writer.send(b"\0")

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(4096)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
