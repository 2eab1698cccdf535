"""A child inherits handles under their numbers, and reads its socket from its standard input."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing import reduction, spawn

assert sys.platform == "win32"

from onecopy._os.windows import api, jobs
from onecopy._os.windows.processes import STACK_DUMP_SIGNAL, open_stack_request

_starting = threading.Lock()


@contextlib.contextmanager
def _inheritable(handles: Sequence[int]) -> Iterator[None]:
    """For no longer than need be, since the program's own children may inherit all that can be."""
    with _starting:
        try:
            for handle in handles:
                os.set_handle_inheritable(handle, True)
            yield
        finally:
            for handle in handles:
                os.set_handle_inheritable(handle, False)


def _python() -> tuple[str, dict[str, str] | None]:
    """A virtual environment's python.exe only starts the real one, whose id and exit code we need."""
    python, base = os.fsdecode(spawn.get_executable()), getattr(sys, "_base_executable", sys.executable)
    if python == sys.executable != base:
        return base, {**os.environ, "__PYVENV_LAUNCHER__": python}
    return python, None


class Child:
    def __init__(
        self, arguments: Sequence[str], connection: int, descriptors: Sequence[int], handles: Sequence[int]
    ) -> None:
        python, environment = _python()
        parent = api.OpenProcess(api.SYNCHRONIZE, False, os.getpid())
        passed = [parent, *map(api.handle_of, descriptors)]
        start = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [*passed, *handles]})
        command = [python, *arguments, " ".join(map(str, passed))]
        try:
            with _inheritable([*passed, *handles]):
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, env=environment, startupinfo=start
                )
        finally:
            api.CloseHandle(parent)
        self.pid = self._process.pid
        jobs.end_with_this_process(self._process._handle)  # type: ignore[attr-defined]
        self._ended_by: int | None = None
        # If the last copy of a socket closes with input unread, TCP discards the output too.
        self._socket = socket.socket(socket.AF_INET, fileno=socket.dup(connection))
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:  # it may have ended already
            pipe.write(self._socket.share(self.pid))

    def signal(self, number: int) -> None:
        if number == STACK_DUMP_SIGNAL:
            request = open_stack_request(self.pid)
            api.SetEvent(request)
            api.CloseHandle(request)
        elif self._process.poll() is None:
            self._ended_by = self._ended_by or number
            self._process.kill()

    def wait(self) -> int:
        code = self._process.wait()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        return -self._ended_by if self._ended_by else code

    def close(self) -> None:
        with contextlib.suppress(OSError), self._socket:
            self._socket.setblocking(True)
            while self._socket.recv(1 << 16):
                pass


def inherited() -> tuple[int, int, list[int]]:
    parent, *handles = passed = [int(each) for each in sys.argv[-1].split()]
    for handle in passed:
        os.set_handle_inheritable(handle, False)
    connection = socket.fromshare(sys.stdin.buffer.read())
    connection.set_inheritable(False)
    return connection.detach(), parent, list(map(api.descriptor_over, handles))


def handle_for_children(number: int) -> int | None:
    return api.duplicate(number)


def single_use_handle(value: object) -> int | None:
    return value.detach() if type(value) is reduction.DupHandle else None


def duplicate_handle(handle: int) -> int:
    return api.duplicate(handle)


def close_handle(handle: int) -> None:
    api.CloseHandle(handle)
