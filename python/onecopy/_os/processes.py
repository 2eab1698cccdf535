"""Starting, watching and ending other processes."""

import os
import signal
from collections.abc import Callable, Iterable

# Asks a process for its stack. Nothing else is likely to use it.
STACK_DUMP_SIGNAL = signal.SIGRTMIN + 9


def open_exit_sentinel(pid: int) -> int | None:
    """A descriptor that is readable once that process has ended. None if the system gives none."""
    try:
        return os.pidfd_open(pid)
    except (OSError, AttributeError):  # before Linux 5.3
        return None


def fork() -> int:
    """The child's pid, or 0 in the child."""
    return os.fork()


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
