"""The C runtime's descriptors. Other processes get the handles beneath them."""

import ctypes
import io
import os
import sys
from ctypes.wintypes import DWORD
from pathlib import Path

assert sys.platform == "win32"

from onecopy._os.windows import api
from onecopy._os.windows.files import descriptor_limit, descriptor_path

_END_OF_FILE = 38


def duplicate(descriptor: int) -> int:
    return os.dup(descriptor)


def off_standard_streams(descriptor: int) -> int:
    return descriptor


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    """It goes by `offset` whatever other processes do, but it moves the position."""
    room, count = ctypes.create_string_buffer(size), DWORD()
    try:
        api.ReadFile(api.handle_of(descriptor), room, size, ctypes.byref(count), api.position(offset))
    except OSError as error:
        if error.winerror != _END_OF_FILE:
            raise
    return ctypes.string_at(room, count.value)


def is_read_only(descriptor: int) -> bool:
    """Not known. It is asked only to undo what a fork shares."""
    return False


def opened_path(descriptor: int) -> Path | None:
    try:
        return descriptor_path(descriptor)
    except OSError:
        return None


def reopen_for_reading(descriptor: int) -> io.FileIO:
    return io.FileIO(descriptor_path(descriptor))


def open_file_limits() -> tuple[int, int]:
    return descriptor_limit(), descriptor_limit()


def max_file_size() -> int:
    return 2**62
