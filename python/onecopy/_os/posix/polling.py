"""poll, which unlike select takes descriptors of any number."""

import contextlib
import os
import select
import sys

assert sys.platform != "win32"

from onecopy._os.posix.descriptors import off_standard_streams


class Poller:
    def __init__(self) -> None:
        self._poll = select.poll()

    def watch(self, descriptor: int, *, for_writing_too: bool = False) -> None:
        self._poll.register(descriptor, select.POLLIN | select.POLLOUT if for_writing_too else select.POLLIN)

    def wait(self, seconds: float) -> set[int]:
        """The descriptors that are ready or closed, as soon as there are any."""
        return {descriptor for descriptor, _ in self._poll.poll(max(0.0, 1000 * seconds))}


class WakeUp:
    """Ends a Poller's wait from another thread. Neither end ever waits, or passes to another program."""

    def __init__(self) -> None:
        self.descriptor, self.writer = map(off_standard_streams, os.pipe())
        for end in (self.descriptor, self.writer):
            os.set_blocking(end, False)

    def set(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self.writer, b"\0")

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self.descriptor, 4096)

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self.writer)
