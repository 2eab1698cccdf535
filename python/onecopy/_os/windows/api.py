"""The calls of Win32 that Python has no wrapper for, or one that cannot take every path."""

import ctypes
import msvcrt
import os
import sys
from collections.abc import Callable
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, LPWSTR, UINT
from typing import Any

assert sys.platform == "win32"

GENERIC_READ, GENERIC_WRITE, DELETE = 0x8000_0000, 0x4000_0000, 0x1_0000
APPEND_DATA, READ_ATTRIBUTES, WRITE_ATTRIBUTES = 0x4, 0x80, 0x100
SYNCHRONIZE, DUPLICATE_HANDLES = 0x10_0000, 0x40
SHARE_ALL = 7  # others may read, write, rename and delete the file, as on POSIX
CREATE_NEW, OPEN_EXISTING, OPEN_ALWAYS = 1, 3, 4
TEMPORARY, ALSO_FOLDERS, DELETE_ON_CLOSE = 0x100, 0x200_0000, 0x400_0000
FOR_EVER = 0xFFFF_FFFF
THIS_PROCESS = -1
_INVALID_HANDLE = HANDLE(-1).value
_SAME_ACCESS = 2

# Our own copies, since the argument types of ctypes.windll are shared with the whole program.
_KERNEL, _SECURITY = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))


def _raise_if_failed(result: int | None, *_: object) -> int:
    if not result or result == _INVALID_HANDLE:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _declared(
    library: Any, name: str, result: Any, *arguments: Any, raises: bool = True
) -> Callable[..., int]:
    function = getattr(library, name)
    function.restype, function.argtypes = result, arguments
    if raises:
        function.errcheck = _raise_if_failed
    return function  # type: ignore[no-any-return]


AssignProcessToJobObject = _declared(_KERNEL, "AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
CloseHandle = _declared(_KERNEL, "CloseHandle", BOOL, HANDLE)
CreateDirectory = _declared(_KERNEL, "CreateDirectoryW", BOOL, LPCWSTR, LPVOID)
CreateEvent = _declared(_KERNEL, "CreateEventW", HANDLE, LPVOID, BOOL, BOOL, LPCWSTR)
CreateFile = _declared(_KERNEL, "CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
CreateJobObject = _declared(_KERNEL, "CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
DuplicateHandle = _declared(
    _KERNEL, "DuplicateHandle", BOOL, HANDLE, HANDLE, HANDLE, LPVOID, DWORD, BOOL, DWORD
)
GetDriveType = _declared(_KERNEL, "GetDriveTypeW", UINT, LPCWSTR, raises=False)
GetFileInformation = _declared(_KERNEL, "GetFileInformationByHandleEx", BOOL, HANDLE, DWORD, LPVOID, DWORD)
GetFileType = _declared(_KERNEL, "GetFileType", DWORD, HANDLE, raises=False)
GetFinalPathName = _declared(_KERNEL, "GetFinalPathNameByHandleW", DWORD, HANDLE, LPWSTR, DWORD, DWORD)
GetTickCount = _declared(_KERNEL, "GetTickCount64", ctypes.c_uint64, raises=False)
GetVolumeInformation = _declared(
    _KERNEL, "GetVolumeInformationW", BOOL, LPCWSTR, LPWSTR, DWORD, LPVOID, LPVOID, LPVOID, LPWSTR, DWORD
)
GlobalMemoryStatus = _declared(_KERNEL, "GlobalMemoryStatusEx", BOOL, LPVOID)
LocalFree = _declared(_KERNEL, "LocalFree", LPVOID, LPVOID, raises=False)
LockFile = _declared(_KERNEL, "LockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, LPVOID)
OpenProcess = _declared(_KERNEL, "OpenProcess", HANDLE, DWORD, BOOL, DWORD)
ReadFile = _declared(_KERNEL, "ReadFile", BOOL, HANDLE, LPVOID, DWORD, LPVOID, LPVOID)
ReOpenFile = _declared(_KERNEL, "ReOpenFile", HANDLE, HANDLE, DWORD, DWORD, DWORD)
ResetEvent = _declared(_KERNEL, "ResetEvent", BOOL, HANDLE)
SetEvent = _declared(_KERNEL, "SetEvent", BOOL, HANDLE)
SetFileInformation = _declared(_KERNEL, "SetFileInformationByHandle", BOOL, HANDLE, DWORD, LPVOID, DWORD)
SetFileTime = _declared(_KERNEL, "SetFileTime", BOOL, HANDLE, LPVOID, LPVOID, LPVOID)
SetInformationJobObject = _declared(_KERNEL, "SetInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD)
UnlockFile = _declared(_KERNEL, "UnlockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, LPVOID)
WaitForSingleObject = _declared(_KERNEL, "WaitForSingleObject", DWORD, HANDLE, DWORD, raises=False)

DescriptorFromText = _declared(
    _SECURITY, "ConvertStringSecurityDescriptorToSecurityDescriptorW", BOOL, LPCWSTR, DWORD, LPVOID, LPVOID
)
GetFileSecurity = _declared(_SECURITY, "GetFileSecurityW", BOOL, LPCWSTR, DWORD, LPVOID, DWORD, LPVOID)
GetOwner = _declared(_SECURITY, "GetSecurityDescriptorOwner", BOOL, LPVOID, LPVOID, LPVOID)
GetTokenInformation = _declared(_SECURITY, "GetTokenInformation", BOOL, HANDLE, DWORD, LPVOID, DWORD, LPVOID)
OpenProcessToken = _declared(_SECURITY, "OpenProcessToken", BOOL, HANDLE, DWORD, LPVOID)
SidToText = _declared(_SECURITY, "ConvertSidToStringSidW", BOOL, LPVOID, LPVOID)


def position(offset: int) -> "ctypes.Array[ctypes.c_uint64]":
    """An OVERLAPPED, which for a plain file says only where to read or lock."""
    return (ctypes.c_uint64 * 4)(0, 0, offset, 0)


def long_path(path: str | os.PathLike[str]) -> str:
    """With the prefix that lifts the limit of 260 characters."""
    full = os.path.abspath(path)
    if "\0" in full:
        raise ValueError("embedded null character")
    if full.startswith(("\\\\?\\", "\\\\.\\")):
        return full
    return "\\\\?\\UNC" + full[1:] if full.startswith("\\\\") else "\\\\?\\" + full


def open_file(
    path: str | os.PathLike[str], access: int, disposition: int = OPEN_EXISTING, flags: int = 0
) -> int:
    try:
        return CreateFile(long_path(path), access, SHARE_ALL, None, disposition, flags, None)
    except OSError as error:
        error.filename = os.fspath(path)
        raise


def duplicate(handle: int, *, source: int = THIS_PROCESS, target: int = THIS_PROCESS) -> int:
    """`source` and `target` are handles of processes."""
    copy = HANDLE()
    DuplicateHandle(source, handle, target, ctypes.byref(copy), 0, False, _SAME_ACCESS)
    return copy.value or 0


def handle_of(descriptor: int) -> int:
    return msvcrt.get_osfhandle(descriptor)


def descriptor_over(handle: int, flags: int = 0) -> int:
    """It takes over the handle, and is binary."""
    try:
        return msvcrt.open_osfhandle(handle, flags | os.O_NOINHERIT)
    except OSError:
        CloseHandle(handle)
        raise
