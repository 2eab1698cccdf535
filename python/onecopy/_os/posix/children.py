"""A child inherits descriptors under their numbers."""

import os
import subprocess
import sys
from collections.abc import Sequence

assert sys.platform != "win32"

from onecopy._os.posix.descriptors import duplicate


class Child:
    """A Python with this one's executable. `inherited` gives it the socket and the descriptors.

    `handles` are from `handle_for_children`. The caller keeps all that it passes.
    """

    def __init__(
        self, arguments: Sequence[str], connection: int, descriptors: Sequence[int], handles: Sequence[int]
    ) -> None:
        from multiprocessing import spawn

        sentinel, self._alive = os.pipe()
        passed = [connection, sentinel, *descriptors]
        command = [spawn.get_executable(), *arguments, " ".join(map(str, passed))]
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=passed)
        except BaseException:
            os.close(self._alive)
            raise
        finally:
            os.close(sentinel)
        self.pid = self._process.pid

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def wait(self) -> int:
        """Its exit code, which is negative for a signal."""
        return self._process.wait()

    def close(self) -> None:
        """Once it has ended. It may wait until the other end of its socket has hung up."""
        os.close(self._alive)


def inherited() -> tuple[int, int, list[int]]:
    """In a Child: its socket, multiprocessing's sentinel of its parent, and the descriptors."""
    connection, sentinel, *descriptors = passed = [int(each) for each in sys.argv[-1].split()]
    for descriptor in passed:
        os.set_inheritable(descriptor, False)
    return connection, sentinel, descriptors


def handle_for_children(number: int) -> int | None:
    """For what multiprocessing wants a new process to inherit. None where that is a descriptor."""
    return None


def single_use_handle(value: object) -> int | None:
    """The handle in a wrapper of multiprocessing's that only one process could open. The caller owns it."""
    return None


def duplicate_handle(handle: int) -> int:
    return duplicate(handle)


def close_handle(handle: int) -> None:
    os.close(handle)
