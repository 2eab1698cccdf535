"""The files that a dataset has open. The trainer and its forked workers share one position in each."""

import contextlib
import io
import os
import stat
from collections.abc import Iterator

from onecopy._object_graph import near_the_top
from onecopy._os.descriptors import is_read_only, reopen_for_reading

_Positions = list[tuple[io.IOBase, int]]


def _files_being_read(roots: dict[str, object]) -> Iterator[io.IOBase]:
    """Yields the open files near the top of the dataset, as in a ZipFile or TarFile."""
    for _, value in near_the_top(roots):
        if any(type(value) is kind for kind in (io.FileIO, io.BufferedReader, io.TextIOWrapper)):
            with contextlib.suppress(OSError, ValueError):
                if is_read_only(value.fileno()) and stat.S_ISREG(os.fstat(value.fileno()).st_mode):
                    yield value


def file_positions(roots: dict[str, object]) -> _Positions:
    return [(file, os.lseek(file.fileno(), 0, os.SEEK_CUR)) for file in _files_being_read(roots)]


def rewind_files(saved: _Positions) -> None:
    for file, position in saved:
        with contextlib.suppress(OSError, ValueError):  # it has been closed since
            os.lseek(file.fileno(), position, os.SEEK_SET)


def give_own_positions(roots: dict[str, object]) -> None:
    """Gives this worker its own offset in each inherited file."""
    for file, position in file_positions(roots):
        with contextlib.suppress(OSError), reopen_for_reading(file.fileno()) as own:
            own.seek(position)
            os.dup2(own.fileno(), file.fileno(), inheritable=os.get_inheritable(file.fileno()))
