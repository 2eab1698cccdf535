"""Finds and runs the user's command. `onecopy run` imports this before every one, so it imports little."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # signal imports enum
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import Popen
    from typing import Any


def find_program(name: str) -> str | None:
    if sys.platform == "win32":
        import shutil

        # Before Python 3.12, shutil.which adds no ending to a name that has a folder.
        return shutil.which(name) or shutil.which(f"{name}.exe")
    # As shutil.which does, which takes 10 ms to import.
    paths = [name] if os.sep in name else (os.path.join(folder, name) for folder in os.get_exec_path())
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def quoted(command: list[str]) -> str:
    """Returns the line that this system's shell takes for those words."""
    import shlex
    import subprocess

    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)


def start(command: list[str], **options: Any) -> Popen[bytes]:
    """As subprocess.Popen, but with the program that a shell would find."""
    import subprocess

    if sys.platform == "win32":
        from onecopy._os.windows import jobs

        # Windows would look beside this python.exe first, and for no ending but .exe.
        child = subprocess.Popen([find_program(command[0]) or command[0], *command[1:]], **options)
        jobs.end_with_this_process(child._handle)  # type: ignore[attr-defined]
        return child
    return subprocess.Popen(command, **options)


def become(command: list[str]) -> int:
    """The command takes the place of this process. Windows has no exec, and there this returns its status."""
    if sys.platform == "win32":
        # Ctrl-C reaches the command by itself. It would inherit SIG_IGN, but not a handler.
        for number in (_signal.SIGINT, _signal.SIGBREAK):
            _signal.signal(number, lambda *_: None)
        return exit_status(start(command).wait())
    # Python ignores these, and a program inherits that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    os.execvp(command[0], command)


def exit_status(code: int) -> int:
    """What to give sys.exit, to pass on a child's exit code as a shell would."""
    if code < 0:
        return 128 - code
    # Windows' codes have 32 bits, and Python wants a signed one.
    return code - 2**32 if code >= 2**31 else code


def site_folders(python: str) -> list[str]:
    """Where that interpreter most likely has its packages."""
    folder = os.path.dirname(os.path.abspath(python))
    if sys.platform == "win32":
        return [os.path.join(home, "Lib", "site-packages") for home in (folder, os.path.dirname(folder))]
    library = os.path.join(os.path.dirname(folder), "lib")
    versions = os.listdir(library) if os.path.isdir(library) else []
    return [f"{library}/{name}/site-packages" for name in versions if name.startswith("python3")]


def advice_for(program: str) -> str:
    """For one that could not be started."""
    if os.path.isfile(program):
        return "Put `python` or `bash` before a script."
    variable, equals, _ = program.partition("=")
    if equals and variable.isidentifier():
        return f"To set a variable, put `env` before it: `env {variable}=... COMMAND`."
    return "Check its name."
