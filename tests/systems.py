"""Which system the tests run on, and marks for those that have no meaning on another."""

import ctypes
import os
import signal
import sys

import pytest

from onecopy._os import IS_LINUX

WINDOWS = sys.platform == "win32"
# On Windows os.kill ends a process at once, with any number as its exit status.
KILL = 9 if WINDOWS else signal.SIGKILL
KILLED = "exited with status 9" if WINDOWS else "was killed by SIGKILL"
CRASHED = "was ended by an access violation" if WINDOWS else "was killed by SIGSEGV"

needs_fork = pytest.mark.skipif(WINDOWS, reason="Windows has no fork")
needs_signals = pytest.mark.skipif(WINDOWS, reason="Windows has no such signal")
needs_torchrun = pytest.mark.skipif(WINDOWS, reason="torchrun needs libuv, which torch lacks on Windows")
needs_root = pytest.mark.skipif(WINDOWS or os.geteuid() != 0, reason="only root can do that")
only_on_windows = pytest.mark.skipif(not WINDOWS, reason="it is about Windows")


def few_on_windows(examples):
    """Each example starts workers, which takes milliseconds with fork and ten seconds under Wine."""
    return 3 if WINDOWS else examples


def needs_posix(feature):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {feature}")


def not_under_wine(lack):
    is_wine = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
    return pytest.mark.skipif(is_wine, reason=f"Wine {lack}")


def needs_linux(feature):
    """For what only the Linux layer has, and not the one for macOS."""
    return pytest.mark.skipif(not IS_LINUX, reason=f"only Linux has {feature}")
