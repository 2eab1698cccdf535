"""Forked workers share one position in each file that the dataset has open, and so misread it."""

import contextlib
import fcntl
import io
import os
import stat
from typing import Any

from onecopy._object_graph import Walk
from onecopy._os.files import descriptor_path


def _reopen(descriptor: int) -> None:
    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    if is_read_only and stat.S_ISREG(os.fstat(descriptor).st_mode):
        with open(descriptor_path(descriptor), "rb", buffering=0) as own:
            own.seek(os.lseek(descriptor, 0, os.SEEK_CUR))
            os.dup2(own.fileno(), descriptor, inheritable=os.get_inheritable(descriptor))


def give_own_positions(roots: dict[str, Any]) -> None:
    """To the files near the top of the dataset that are open for reading, as in a ZipFile or TarFile."""
    for _, value in Walk(roots, breadth=32, limit=2000):
        if type(value) in (io.FileIO, io.BufferedReader, io.TextIOWrapper):
            with contextlib.suppress(OSError, ValueError):
                _reopen(value.fileno())
