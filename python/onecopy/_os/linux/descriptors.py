"""Through /proc, which knows files that have no name too."""

import io
import sys
from pathlib import Path

assert sys.platform == "linux"

from onecopy._os.linux.files import descriptor_path


def opened_path(descriptor: int) -> Path | None:
    return descriptor_path(descriptor).readlink()


def reopen_for_reading(descriptor: int) -> io.FileIO:
    return io.FileIO(descriptor_path(descriptor))
