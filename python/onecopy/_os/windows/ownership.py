"""Whose a folder is, and how to make one that is closed to other users."""

import ctypes
import functools
import sys
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPVOID, LPWSTR
from pathlib import Path

from onecopy._os.windows import api

assert sys.platform == "win32"

_ADMINISTRATORS, _EVERYONE = "S-1-5-32-544", "S-1-1-0"
_QUERY, _USER, _OWNER = 8, 1, 1
_ROOM = 256  # for one SID and its header


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("length", DWORD), ("descriptor", LPVOID), ("is_inherited", BOOL))


def _text_of(sid: LPVOID) -> str:
    text = LPWSTR()
    api.SidToText(sid, ctypes.byref(text))
    try:
        return text.value or ""
    finally:
        api.LocalFree(text)


@functools.cache
def user_sid() -> str:
    token, user = HANDLE(), ctypes.create_string_buffer(_ROOM)
    api.OpenProcessToken(api.THIS_PROCESS, _QUERY, ctypes.byref(token))
    try:
        api.GetTokenInformation(token, _USER, user, _ROOM, ctypes.byref(DWORD()))
    finally:
        api.CloseHandle(token)
    return _text_of(LPVOID.from_buffer(user))


def is_own_folder(path: Path) -> bool:
    """What an elevated process makes belongs to the administrators. FAT and exFAT know no owners."""
    security, owner = ctypes.create_string_buffer(_ROOM), LPVOID()
    api.GetFileSecurity(api.long_path(path), _OWNER, security, _ROOM, ctypes.byref(DWORD()))
    api.GetOwner(security, ctypes.byref(owner), ctypes.byref(BOOL()))
    return not owner or _text_of(owner) in (user_sid(), _ADMINISTRATORS, _EVERYONE)


def make_closed_folder(path: Path) -> None:
    """Only this user, the administrators and the system may use it and what is in it."""
    rules = "".join(f"(A;OICI;FA;;;{who})" for who in (user_sid(), "BA", "SY"))
    descriptor = LPVOID()
    api.DescriptorFromText(f"D:P{rules}", 1, ctypes.byref(descriptor), None)
    try:
        attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)
        api.CreateDirectory(api.long_path(path), ctypes.byref(attributes))
    finally:
        api.LocalFree(descriptor)
