"""Keeps what a trainer learns from repeated batches inside its process.

Python's own ways to write halt the job, with a reason. The kernel refuses those of native code.
"""

import contextlib
import os
import socket
import ssl
import sys
from typing import Any, NoReturn

from onecopy._os import files
from onecopy._os.linux import read_only
from onecopy._profile.probe import trace
from onecopy._profile.probe.lifetime import halt

_CHANGES = frozenset({"os.rename", "os.remove", "os.rmdir", "os.link", "os.symlink", "os.truncate"})
_STARTS = frozenset({"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork"})
_SENDING = "it was about to send something, as a logger does"


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        is_change = not isinstance(arguments[0], int) and arguments[2] & read_only.WRITING_FLAGS
    else:
        is_change = event in _CHANGES or (event == "os.mkdir" and not os.path.isdir(arguments[0]))
    if is_change:
        path = arguments[0]
        halt(f"it was about to write {os.fsdecode(path) if isinstance(path, bytes) else path}")
    elif event in _STARTS:
        halt("it was about to start a process")
    elif event in ("socket.sendto", "socket.sendmsg"):
        halt(_SENDING)


def _send(*_: object, **__: object) -> NoReturn:
    halt(_SENDING)


def _guard_torch_save() -> None:
    """torch.save opens its file in C++, where the kernel's refusal would be an error."""

    def open_writer(target: object, *_: object) -> NoReturn:
        path = target if isinstance(target, str | os.PathLike) else getattr(target, "name", "a buffer")
        halt(f"it was about to save a checkpoint to {path}")

    if serialization := sys.modules.get("torch.serialization"):
        vars(serialization)["_open_zipfile_writer"] = open_writer


def _discard_writes(descriptors: list[int]) -> None:
    """Points each at a nameless file in memory. /dev/null would refuse a logger's fsync or truncate."""
    for descriptor in descriptors:
        nowhere = files.memory_file("discarded")
        with contextlib.suppress(OSError):  # another thread has closed it
            os.dup2(nowhere, descriptor, os.get_inheritable(descriptor))
        if nowhere != descriptor:
            os.close(nowhere)


def seal(keep: int) -> None:
    """Leaves the descriptor `keep` as it is. Raises OSError if the kernel does not help."""
    sys.dont_write_bytecode = True
    # The job's output may end in a log too, through a pipe.
    _discard_writes(list({1, 2, *read_only.written_files()} - {keep, trace.descriptor()}))
    read_only.forbid_changing_files()
    _guard_torch_save()
    for kind in (socket.socket, ssl.SSLSocket):
        for method in ("send", "sendall", "sendfile", "write"):
            if hasattr(kind, method):
                setattr(kind, method, _send)
    sys.addaudithook(_audit)
