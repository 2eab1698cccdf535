"""The files that a dataset has open. The trainer and its forked workers share one position in each."""

import contextlib
import fcntl
import io
import os
import stat
from collections.abc import Iterator
from typing import Any

from onecopy._object_graph import Walk
from onecopy._os.files import descriptor_path

Positions = list[tuple[Any, int]]


def _files_being_read(roots: dict[str, Any]) -> Iterator[Any]:
    """Those near the top of the dataset, as in a ZipFile or TarFile."""
    for _, value in Walk(roots, breadth=32, limit=2000, scalars=False):
        if any(type(value) is kind for kind in (io.FileIO, io.BufferedReader, io.TextIOWrapper)):
            with contextlib.suppress(OSError, ValueError):
                is_read_only = fcntl.fcntl(value, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
                if is_read_only and stat.S_ISREG(os.fstat(value.fileno()).st_mode):
                    yield value


def positions(roots: dict[str, Any]) -> Positions:
    return [(file, os.lseek(file.fileno(), 0, os.SEEK_CUR)) for file in _files_being_read(roots)]


def rewind(saved: Positions) -> None:
    for file, position in saved:
        with contextlib.suppress(OSError, ValueError):  # it has been closed since
            os.lseek(file.fileno(), position, os.SEEK_SET)


def give_own_positions(roots: dict[str, Any]) -> None:
    """In a worker."""
    for file, position in positions(roots):
        with contextlib.suppress(OSError), open(descriptor_path(file.fileno()), "rb", buffering=0) as own:
            own.seek(position)
            os.dup2(own.fileno(), file.fileno(), inheritable=os.get_inheritable(file.fileno()))
