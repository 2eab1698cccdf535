"""Finds the Python that a command trains in, and whether it has onecopy. Like run.py, it imports little."""

import os
import sys

_START_FILE = "onecopy_run.pth"
_HAS_HOOKS = "import sys; sys.exit('onecopy._integrations.hooks' not in sys.modules)"


def find_program(name: str) -> str | None:
    """As shutil.which does, which takes 10 ms to import."""
    paths = [name] if os.sep in name else (os.path.join(folder, name) for folder in os.get_exec_path())
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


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
        library = os.path.join(os.path.dirname(folder), "lib")
        versions = os.listdir(library) if os.path.isdir(library) else []
        places = [f"{library}/{name}/site-packages" for name in versions if name.startswith("python3")]
    return any(os.path.exists(os.path.join(place, _START_FILE)) for place in places)


def has_onecopy(python: str) -> bool:
    """Call it once the environment is that of a run."""
    if _is_seen_to_have_onecopy(python):
        return True
    import subprocess

    probe = subprocess.run([python, "-c", _HAS_HOOKS], stdin=subprocess.DEVNULL, capture_output=True)
    return not probe.returncode
