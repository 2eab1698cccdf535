"""Whether this process is part of an `onecopy run`, and whether it may print. Environment variables say so.

Every Python beneath a run imports this as it starts, so it imports next to nothing.
"""

import os

RUN = "ONECOPY_RUN"
QUIET = "ONECOPY_QUIET"
FAST = "ONECOPY_FAST"


def run_name() -> str | None:
    """None outside a run. The name begins with the id of the run's first process."""
    name = os.environ.get(RUN, "")
    pid, _, token = name.partition("-")
    return name if name.isascii() and pid.isdigit() and token.isalnum() and len(token) == 8 else None


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


def is_quiet() -> bool:
    return is_on(QUIET)


def is_fast() -> bool:
    return is_on(FAST)
