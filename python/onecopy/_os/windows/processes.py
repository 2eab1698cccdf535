"""Windows has neither signals between processes nor fork. Events stand in for the signals that we need."""

import contextlib
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterable
from typing import NoReturn

from onecopy._os.windows import api

assert sys.platform == "win32"

# Only numbers for `children.Child.signal`.
KILL, CHILD_ENDED, STACK_DUMP_SIGNAL = 9, -1, -2
FORKS_AFTER_IMPORTS = False

_CRASHES = {
    0xC000_0005: "an access violation",
    0xC000_0006: "an error while it read a mapped file",
    0xC000_0017: "a lack of memory",
    0xC000_001D: "an illegal instruction",
    0xC000_00FD: "a stack overflow",
    0xC000_012D: "the commit limit",
    0xC000_013A: "Ctrl-C",
    0xC000_0374: "a corrupt heap",
    0xC000_0409: "an abort",
}


def open_stack_request(pid: int) -> int:
    """An event, which whichever of the two processes comes first makes."""
    return api.CreateEvent(None, False, False, f"onecopy-stack-{pid}")


def print_stack_on_request(descriptor: int) -> None:
    """A thread does it, so there is no answer while native code holds the GIL."""
    request, main = open_stack_request(os.getpid()), threading.get_ident()

    def answer() -> None:
        while api.WaitForSingleObject(request, api.FOR_EVER) == 0:
            lines = [
                f'  File "{frame.f_code.co_filename}", line {line} in {frame.f_code.co_name}'
                for frame, line in traceback.walk_stack(sys._current_frames()[main])
            ]
            text = "\n".join(["Stack (most recent call first):", *lines, ""])
            os.write(descriptor, text.encode(errors="backslashreplace"))

    threading.Thread(target=answer, name="onecopy-stack", daemon=True).start()


def crash_name(exit_code: int) -> str | None:
    if exit_code < 0xC000_0000:
        return None
    return f"{_CRASHES.get(exit_code, 'an exception')} (0x{exit_code:X})"


class ExitSentinel:
    """An event, since a handle cannot be made to stand for another process."""

    def __init__(self) -> None:
        self.number = api.CreateEvent(None, True, False, None)
        self._pid = 0
        self._changing = threading.Lock()
        weakref.finalize(self, api.CloseHandle, self.number).atexit = False

    def _set_after_exit(self, pid: int, process: int | None) -> None:
        if process:
            api.WaitForSingleObject(process, api.FOR_EVER)
            api.CloseHandle(process)
        with self._changing:
            if self._pid == pid:
                api.SetEvent(self.number)

    def follow(self, pid: int) -> None:
        with self._changing:
            self._pid = pid
            api.ResetEvent(self.number)
        process = None
        with contextlib.suppress(OSError):  # it has ended already
            process = api.OpenProcess(api.SYNCHRONIZE, False, pid)
        threading.Thread(
            target=self._set_after_exit, args=(pid, process), name="onecopy-exit", daemon=True
        ).start()


def _no_fork() -> NoReturn:
    raise OSError("Windows cannot fork")


def fork() -> int:
    _no_fork()


def exit_code_if_ended(child: int) -> int | None:
    _no_fork()


def wait_for_exit(child: int) -> int:
    _no_fork()


def end_after(seconds: float) -> None:
    _no_fork()


def call_before_fork(function: Callable[[], None]) -> None:
    """There is none."""


def call_in_forked_child(function: Callable[[], None]) -> None:
    """There is none."""


def blocked_signals() -> set[int]:
    return set()


def block_only(signals: Iterable[int]) -> None:
    """There is no mask."""


def block_all_signals() -> None:
    """There is no mask."""


def unblock(number: int) -> None:
    """There is no mask."""
