"""Files and folders. Python's own calls would lock an open file against renaming and removal."""

import contextlib
import ctypes
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from onecopy._os.windows import api, ownership

assert sys.platform == "win32"

_REMOTE_DRIVE, _DISK_FILE = 4, 1
_BASIC_INFORMATION, _END_OF_FILE = 0, 6
_TICKS_AT_1970 = 116_444_736_000_000_000  # Windows counts tenths of a microsecond since 1601


def mount_of(path: Path) -> tuple[str, str]:
    root = os.path.splitdrive(os.path.realpath(path))[0] + os.sep
    if api.GetDriveType(root) == _REMOTE_DRIVE:
        return root, "smbfs"
    kind = ctypes.create_unicode_buffer(64)
    with contextlib.suppress(OSError):
        api.GetVolumeInformation(root, None, 0, None, None, None, kind, len(kind))
    return root, kind.value


def open_descriptor(path: Path, flags: int, mode: int = 0o600) -> int:
    """`mode` is not used: a file takes its folder's permissions, and a read-only one could not be removed."""
    access, disposition = api.GENERIC_READ, api.OPEN_EXISTING
    if flags & (os.O_RDWR | os.O_WRONLY):
        # With only the right to append, the writes of several processes never overlap.
        access |= api.APPEND_DATA if flags & os.O_APPEND else api.GENERIC_WRITE
    if flags & os.O_CREAT:
        disposition = api.CREATE_NEW if flags & os.O_EXCL else api.OPEN_ALWAYS
    return api.descriptor_over(api.open_file(path, access, disposition, api.ALSO_FOLDERS))


def descriptor_path(descriptor: int) -> Path:
    name = ctypes.create_unicode_buffer(1 << 15)
    api.GetFinalPathName(api.handle_of(descriptor), name, len(name), 0)
    return Path(name.value)


def number_for_others(descriptor: int) -> int:
    return api.handle_of(descriptor)


def open_in_process(pid: int, number: int) -> tuple[int, Path] | None:
    if number <= 0:  # these stand for the process and the thread themselves
        return None
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        process = api.OpenProcess(api.DUPLICATE_HANDLES, False, pid)
        opened.callback(api.CloseHandle, process)
        borrowed = api.descriptor_over(api.duplicate(number, source=process))
        opened.callback(os.close, borrowed)
        if api.GetFileType(api.handle_of(borrowed)) == _DISK_FILE:
            return os.dup(borrowed), Path(f"a file of process {pid}")
    return None


def open_without_blocking(path: Path) -> int:
    return open_descriptor(path, os.O_RDONLY)


def is_broken_pipe(descriptor: int) -> bool:
    """Writing to one only raises."""
    return False


def descriptor_limit() -> int:
    """The C runtime's."""
    return 8192


def memory_file(name: str) -> int:
    """Windows keeps a temporary file in memory while it has room. Unlike a section of the paging file, it
    does not count against the commit limit, which is what error 1455 is about."""
    path = Path(tempfile.gettempdir(), f"{name}-{secrets.token_hex(8)}")
    access = api.GENERIC_READ | api.GENERIC_WRITE
    return api.descriptor_over(
        api.open_file(path, access, api.CREATE_NEW, api.TEMPORARY | api.DELETE_ON_CLOSE)
    )


def set_size(descriptor: int, size: int) -> None:
    """os.ftruncate would write every zero."""
    api.SetFileInformation(api.handle_of(descriptor), _END_OF_FILE, ctypes.byref(ctypes.c_int64(size)), 8)


def set_times(descriptor: int, accessed: float, modified: int) -> None:
    times = [
        ctypes.byref(ctypes.c_int64(int(each * 10**7) + _TICKS_AT_1970)) for each in (accessed, modified)
    ]
    # Through the handle that wrote the file, if this is the one: closing it would set the time again.
    with contextlib.suppress(PermissionError):
        api.SetFileTime(api.handle_of(descriptor), None, *times)
        return
    handle = api.ReOpenFile(api.handle_of(descriptor), api.WRITE_ATTRIBUTES, api.SHARE_ALL, 0)
    try:
        api.SetFileTime(handle, None, *times)
    finally:
        api.CloseHandle(handle)


def change_time(path: str, status: os.stat_result) -> int:
    """st_ctime is the time of creation here."""
    information = (ctypes.c_int64 * 5)()  # four times, and the attributes
    with contextlib.suppress(OSError):
        handle = api.open_file(path, api.READ_ATTRIBUTES, flags=api.ALSO_FOLDERS)
        try:
            api.GetFileInformation(handle, _BASIC_INFORMATION, information, ctypes.sizeof(information))
        finally:
            api.CloseHandle(handle)
    changed: int = information[3]
    return (changed - _TICKS_AT_1970) * 100 if changed else status.st_mtime_ns  # FAT and exFAT keep none


def replace(source: Path, target: Path) -> None:
    """Windows does not replace a file that is open or mapped, but it does rename one."""
    new, place = api.long_path(source), api.long_path(target)
    try:
        return os.replace(new, place)
    except PermissionError:
        if not os.path.isfile(place):
            raise
    aside = api.long_path(target.with_name(f".onecopy-{secrets.token_hex(8)}.part"))
    os.rename(place, aside)
    try:
        os.rename(new, place)
    except FileExistsError:  # another writer has come between, and counts as the later
        pass
    except OSError:
        os.rename(aside, place)
        raise
    remove(Path(aside))


def add_name(source: Path, target: Path) -> None:
    os.rename(api.long_path(source), api.long_path(target))


def remove(path: Path) -> None:
    try:
        os.unlink(api.long_path(path))
    except PermissionError:  # it is mapped, so it can only go with its last user
        with contextlib.suppress(OSError):
            api.CloseHandle(api.open_file(path, api.DELETE, flags=api.DELETE_ON_CLOSE))
    except OSError:
        pass


def is_own(status: os.stat_result) -> bool:
    """A status has no owner here. The cache's folder is closed to others, as are other users' processes."""
    return True


def is_writable_by_others(status: os.stat_result) -> bool:
    return False


def user_id() -> int:
    return int(ownership.user_sid().rpartition("-")[2])


def user_cache_root() -> Path | None:
    root = os.environ.get("LOCALAPPDATA", "")
    return Path(root) if os.path.isabs(root) else None


def temporary_roots() -> Iterator[str]:
    with contextlib.suppress(OSError):
        yield tempfile.gettempdir()


def make_private_folder(path: Path) -> bool:
    if not path.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            ownership.make_closed_folder(path)
        except FileExistsError:
            if not path.is_dir():
                raise
    return ownership.is_own_folder(path)
