"""The settings of a run. They live in the environment, which every process beneath it inherits."""

import os
import re

from onecopy._errors import InputError
from onecopy._sizes import parse_size

RUN = "ONECOPY_RUN"
QUIET = "ONECOPY_QUIET"
RECYCLE = "ONECOPY_RECYCLE"
STALL_TIMEOUT = "ONECOPY_STALL_TIMEOUT"

NEVER = 2**62  # as a limit in bytes


def run_name() -> str | None:
    """None outside a run. The name begins with the id of the run's first process."""
    name = os.environ.get(RUN, "")
    return name if re.fullmatch(r"\d+-[0-9a-f]{8}", name) else None


def start_run() -> None:
    """Give the run a name, unless this process is part of one."""
    if not run_name():
        os.environ[RUN] = f"{os.getpid()}-{os.urandom(4).hex()}"


def is_quiet() -> bool:
    return os.environ.get(QUIET, "0") not in ("", "0")


def max_worker_memory() -> int | None:
    """Bytes past which a worker is recycled. None leaves that to the memory that is left."""
    text = os.environ.get(RECYCLE) or "auto"
    if text in ("auto", "never"):
        return None if text == "auto" else NEVER
    return max(1, parse_size(text, f"{RECYCLE}, unless it is auto or never,"))


def stall_timeout() -> float | None:
    if not (text := os.environ.get(STALL_TIMEOUT)):
        return None
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text) or not float(text):
        raise InputError(f"{STALL_TIMEOUT} must be a positive number of seconds, not {text!r}.")
    return float(text)
