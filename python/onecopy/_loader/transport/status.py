"""A page that a worker keeps up to date, so the trainer can tell what it was doing when it died."""

import enum
import faulthandler
import os
from typing import Protocol

from onecopy import _core
from onecopy._os.descriptors import off_standard_streams, read_at
from onecopy._os.files import memory_file, set_size
from onecopy._os.processes import print_stack_on_request

_PAGE = 4096
_LOADER_FOLDER = os.path.dirname(os.path.dirname(__file__))

# OFFSET is that of a sample in its batch. The trainer writes only DONE, which says that it is shutting down.
REQUEST, PHASE, OFFSET, MEMORY, DONE = range(5)
WHOLE_BATCH = -1  # as an offset: in collate_fn or __getitems__, or sending


class StatusCells(Protocol):
    """It holds integers, under the constants above."""

    def __getitem__(self, cell: int, /) -> int: ...
    def __setitem__(self, cell: int, value: int, /) -> None: ...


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
            set_size(descriptor, _PAGE)
        self.descriptor = descriptor
        self.cells: StatusCells = _core.map_writable(descriptor, is_shared=True).data.cast("q")
        self._read_to = _PAGE

    def take_stack_dumps(self) -> None:
        """Makes this worker print its stack here when it is asked to."""
        os.lseek(self.descriptor, _PAGE, os.SEEK_SET)
        faulthandler.disable()  # the trainer's
        print_stack_on_request(self.descriptor)

    def take_crash_dumps(self) -> None:
        """Makes this worker print its stack here on a crash, unless the worker's own code has asked for
        them."""
        if not faulthandler.is_enabled():
            faulthandler.enable(self.descriptor)

    def has_stack(self) -> bool:
        return os.fstat(self.descriptor).st_size > self._read_to

    def read_stack(self) -> str:
        """Returns what was printed since the last call, down to the frames that are ours."""
        text = read_at(self.descriptor, self._read_to, 1 << 16)
        self._read_to += len(text)
        lines = text.decode(errors="replace").splitlines()
        ours = (number for number, line in enumerate(lines) if _LOADER_FOLDER in line)
        return "\n".join(lines[: next(ours, 40)]).strip()

    def close(self) -> None:
        os.close(self.descriptor)
