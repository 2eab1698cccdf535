"""Says what was replaced, once for all the processes of a run on this machine."""

import contextlib
import os
import re
import secrets
import sys

from onecopy._progress import printable
from onecopy._store.folder import cache_folder
from onecopy._store.sources import key_of

RUN_VARIABLE = "ONECOPY_RUN"
_said: set[str] = set()


def start_run() -> None:
    """Give the run a name, unless this process is part of one."""
    if not re.fullmatch(r"\d+-[0-9a-f]{8}", os.environ.get(RUN_VARIABLE, "")):
        os.environ[RUN_VARIABLE] = f"{os.getpid()}-{secrets.token_hex(4)}"


def say_once(subject: str, message: str) -> None:
    if subject in _said:
        return
    _said.add(subject)
    start_run()
    try:
        if folder := cache_folder():
            folder.said(os.environ[RUN_VARIABLE], key_of(subject)).touch(exist_ok=False)
    except FileExistsError:
        return
    except OSError:
        pass
    with contextlib.suppress(OSError, ValueError):
        print(f"onecopy: {printable(message)}", file=sys.stderr, flush=True)
