"""Finds the Python that a command trains in, and whether it has onecopy. Like run.py, it imports little."""

import os
import sys

from onecopy._os.commands import find_program, site_folders

_START_FILE = "onecopy_run.pth"
_HAS_HOOKS = "import sys; sys.exit('onecopy._integrations.hooks' not in sys.modules)"


def python_of(program: str) -> str:
    """The interpreter that the command most likely trains in."""
    if os.path.basename(program).startswith("python"):
        return program
    with open(program, "rb") as file:
        first = os.fsdecode(file.readline(512)).split()
    if first and first[0].startswith("#!/") and os.path.basename(first[0]).startswith("python"):
        return first[0].removeprefix("#!")  # as in torchrun
    return find_program("python") or sys.executable


def _is_seen_to_have_onecopy(python: str) -> bool:
    folder = os.path.dirname(os.path.abspath(python))
    if folder == os.path.dirname(sys.executable) and os.path.samefile(python, sys.executable):
        places = sys.path
    else:
        places = site_folders(python)
    return any(os.path.exists(os.path.join(place, _START_FILE)) for place in places)


def has_onecopy(python: str) -> bool:
    """Call it once the environment is that of a run."""
    if _is_seen_to_have_onecopy(python):
        return True
    import subprocess

    probe = subprocess.run([python, "-c", _HAS_HOOKS], stdin=subprocess.DEVNULL, capture_output=True)
    return not probe.returncode
