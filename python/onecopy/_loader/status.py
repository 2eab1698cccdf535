"""A page that a worker keeps up to date, so the trainer can tell what it was doing when it died."""

import enum
import faulthandler
import os
import signal

from onecopy import _core
from onecopy._os.descriptors import off_standard_streams
from onecopy._os.files import memory_file

_PAGE = 4096
# A signal that nothing else is likely to use.
STACK_SIGNAL = signal.SIGRTMIN + 9

# The trainer writes only DONE, which says that the loader is shutting down.
TICKET, PHASE, PLACE, MEMORY, DONE = range(5)
WHOLE_BATCH = -1  # as a place: in collate_fn or __getitems__, or sending


class Phase(enum.IntEnum):
    LAUNCHING = 0  # importing, and loading the dataset
    PREPARING = 1  # in worker_init_fn, or replaying
    PROBING = 2
    LOADING = 3
    IDLE = 4


class StatusPage:
    """After the page, the file takes the stacks that the worker prints."""

    def __init__(self, descriptor: int | None = None) -> None:
        if descriptor is None:
            descriptor = off_standard_streams(memory_file("onecopy-status"))
            os.ftruncate(descriptor, _PAGE)
        self.descriptor = descriptor
        self.cells = _core.map_writable(descriptor, is_shared=True).data.cast("q")
        self._read_to = _PAGE

    def take_stack_dumps(self) -> None:
        """In the worker: print the stack here when asked."""
        os.lseek(self.descriptor, _PAGE, os.SEEK_SET)
        faulthandler.disable()  # the trainer's
        faulthandler.register(STACK_SIGNAL, self.descriptor)

    def take_crash_dumps(self) -> None:
        """And on a crash, unless the worker's own code has asked for them."""
        if not faulthandler.is_enabled():
            faulthandler.enable(self.descriptor)

    def has_stack(self) -> bool:
        return os.fstat(self.descriptor).st_size > self._read_to

    def read_stack(self) -> str:
        """What was printed since the last call, down to the frames that are ours."""
        text = os.pread(self.descriptor, 1 << 16, self._read_to)
        self._read_to += len(text)
        lines = text.decode(errors="replace").splitlines()
        ours = (number for number, line in enumerate(lines) if os.path.dirname(__file__) in line)
        return "\n".join(lines[: next(ours, 40)]).strip()

    def close(self) -> None:
        os.close(self.descriptor)
