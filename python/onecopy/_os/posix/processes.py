"""Signals and fork."""

import contextlib
import faulthandler
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable

from onecopy._os import IS_LINUX

assert sys.platform != "win32"

KILL = int(signal.SIGKILL)
CHILD_ENDED = int(signal.SIGCHLD)
# Asks a process for its stack. Nothing else is likely to use it.
STACK_DUMP_SIGNAL = int(signal.SIGXCPU)
if sys.platform == "linux" and IS_LINUX:
    STACK_DUMP_SIGNAL = signal.SIGRTMIN + 9
# macOS's own libraries, which torch loads, may crash in a fork that calls no exec.
FORKS_AFTER_IMPORTS = IS_LINUX


def print_stack_on_request(descriptor: int) -> None:
    """Into that file, when STACK_DUMP_SIGNAL comes."""
    faulthandler.register(STACK_DUMP_SIGNAL, descriptor)


def crash_name(exit_code: int) -> str | None:
    """For a system that tells of a crash by a positive code, and not by a signal."""
    return None


class ExitSentinel:
    """`number` is what multiprocessing.connection.wait takes, or -1 if the system gives none."""

    number = -1

    def follow(self, pid: int) -> None:
        """From now on it is ready once that process has ended."""
        with contextlib.suppress(OSError, AttributeError):  # it takes Linux 5.3
            descriptor = _descriptor_that_ends_with(pid)
            if self.number < 0:
                self.number = descriptor
                weakref.finalize(self, os.close, descriptor)
            else:
                os.dup2(descriptor, self.number, inheritable=False)
                os.close(descriptor)


def _descriptor_that_ends_with(pid: int) -> int:
    if sys.platform == "linux" and IS_LINUX:
        return os.pidfd_open(pid)
    reader, writer = os.pipe()

    def watch() -> None:
        block_all_signals()  # SIGPIPE among them, for a reader that is gone
        with contextlib.suppress(OSError):
            while pid:
                os.kill(pid, 0)
                time.sleep(0.1)
        with contextlib.suppress(OSError), open(writer, "wb") as pipe:
            pipe.write(b"\0")  # forks may hold this end too

    threading.Thread(target=watch, name="onecopy-exit", daemon=True).start()
    return reader


def fork() -> int:
    """The child's pid, or 0 in the child."""
    return os.fork()


def end_after(seconds: float) -> None:
    """Has the system end this process after that time, even within a native call."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def call_before_fork(function: Callable[[], None]) -> None:
    os.register_at_fork(before=function)


def call_in_forked_child(function: Callable[[], None]) -> None:
    os.register_at_fork(after_in_child=function)


def exit_code_if_ended(child: int) -> int | None:
    ended, status = os.waitpid(child, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def wait_for_exit(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def blocked_signals() -> set[int]:
    return set(signal.pthread_sigmask(signal.SIG_BLOCK, []))


def block_only(signals: Iterable[int]) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, signals)


def block_all_signals() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def unblock(number: int) -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
