"""This process's file of records. A job is stopped without warning, so none waits long to be written."""

import atexit
import contextlib
import json
import os
import time

from onecopy._os.processes import call_in_forked_child
from onecopy._profile.records import FOLDER_VARIABLE, Record

_FLUSH_SECONDS = 0.05
_folder = os.environ.get(FOLDER_VARIABLE, "")
_unwritten: list[Record] = []
_due = 0.0


def flush() -> None:
    global _due
    _due, count = time.perf_counter() + _FLUSH_SECONDS, len(_unwritten)
    lines = "".join(json.dumps([type(record).__name__, *record]) + "\n" for record in _unwritten[:count])
    del _unwritten[:count]
    if lines:
        with contextlib.suppress(OSError), open(os.path.join(_folder, str(os.getpid())), "ab") as file:
            file.write(lines.encode())


def write(record: Record) -> None:
    _unwritten.append(record)
    if time.perf_counter() >= _due:
        flush()


atexit.register(flush)
call_in_forked_child(_unwritten.clear)
