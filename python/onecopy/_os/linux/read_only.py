"""Takes from this process, for good, the means to change a file."""

import contextlib
import ctypes
import errno
import fcntl
import os
import platform
import stat
import struct
import sys
from collections.abc import Iterator
from typing import NamedTuple

WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class _SystemCalls(NamedTuple):
    architecture: int
    seccomp: int
    opening: dict[int, int]  # for each call, which argument has the flags
    changing: list[int]  # creat, truncate, rename, mkdir, rmdir, link, unlink, symlink and their *at forms


_MACHINES = {
    "x86_64": _SystemCalls(
        0xC000003E, 317, {2: 1, 257: 2}, [76, 82, 83, 84, 85, 86, 87, 88, 258, 263, 264, 265, 266, 316]
    ),
    "aarch64": _SystemCalls(0xC00000B7, 277, {56: 2}, [34, 35, 36, 37, 38, 45, 276]),
}
# A filter cannot see the flags of io_uring_setup and openat2, and their callers fall back on openat.
_OPAQUE_CALLS = 425, 437
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_NO_NEW_PRIVILEGES, _SET_FILTER, _ALL_THREADS = 38, 1, 1


def _program(calls: _SystemCalls) -> Iterator[tuple[int, int, int, int]]:
    """Yields BPF: an operation, how many to skip if true and if false, and an operand."""
    refuse, allow = (_RETURN, 0, 0, _FAIL | errno.EROFS), (_RETURN, 0, 0, _ALLOW)
    yield from [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, calls.architecture), refuse, (_LOAD, 0, 0, 0)]
    for number in calls.changing:
        yield from [(_IF_EQUAL, 0, 1, number), refuse]
    for number in _OPAQUE_CALLS:
        yield from [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for number, argument in calls.opening.items():
        yield from [(_IF_EQUAL, 0, 4, number), (_LOAD, 0, 0, 16 + 8 * argument)]
        yield from [(_IF_ANY_BIT, 0, 1, WRITING_FLAGS), refuse, allow]
    yield allow


def forbid_changing_files() -> None:
    """Makes every thread and every later child get EROFS. Raises OSError if the kernel will not."""
    if (calls := _MACHINES.get(platform.machine())) is None:
        raise OSError(errno.ENOSYS, f"the system calls of {platform.machine()} are not known")
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in _program(calls))
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(*map(ctypes.c_long, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0))) or libc.syscall(
        *map(ctypes.c_long, (calls.seccomp, _SET_FILTER, _ALL_THREADS)), program
    ):
        raise OSError(ctypes.get_errno(), "the kernel refused a seccomp filter")


def written_files() -> dict[int, os.stat_result]:
    """Returns, by descriptor, the files that are open for writing. Shared memory is not among them."""
    if sys.platform != "linux":  # an assert at the top would hide this module's names from mypy elsewhere
        raise NotImplementedError
    found = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            facts = os.fstat(descriptor)
            is_file = stat.S_ISREG(facts.st_mode) and facts.st_nlink
            is_batch = os.readlink(f"/proc/self/fd/{descriptor}").startswith("/dev/shm/torch_")
            if is_file and not is_batch and fcntl.fcntl(descriptor, fcntl.F_GETFL) & WRITING_FLAGS:
                found[descriptor] = facts
    return found
