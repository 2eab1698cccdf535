"""Calls a function after the program's own exit handlers, without importing anything until there is one."""

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_by_process: "dict[int, Callable[[], None]]" = {}


def _call() -> None:
    if function := _by_process.pop(os.getpid(), None):
        function()


# Handlers run in reverse order, and the hooks import this before the program starts.
atexit.register(_call)


def cancel() -> None:
    """For a worker, which may outlive a killed trainer by a moment, and must not speak for it."""
    _by_process.pop(os.getpid(), None)


def call_last(function: "Callable[[], None]") -> None:
    """In this process only, and not in its forks."""
    _by_process[os.getpid()] = function
    # What multiprocessing forks skips atexit.
    parent_process = getattr(sys.modules.get("multiprocessing"), "parent_process", None)
    if parent_process and parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _call, exitpriority=-100)
