"""Where things are, and how to compare values and damage files."""

import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
# Files that other people and their tools wrote. Without them, the tests that read them are deselected.
DATA = Path(os.environ.get("ONECOPY_TEST_FILES", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.real_files


def skip_for_lack_of(what):
    """CI installs everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs {what}")


def python_path(folder):
    """A PYTHONPATH with that folder of the checkout before those that it has."""
    return os.pathsep.join(filter(None, [str(ROOT / folder), os.environ.get("PYTHONPATH")]))


def path_pattern(path):
    """A regular expression for it, with the slashes of any system."""
    return r"[/\\]".join(map(re.escape, re.split(r"[/\\]", str(path))))


def exact(value):
    """A form in which equal means the same types, key order and bits, at every depth."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return type(value), value.dtype, value.shape, value.tobytes()
    if type(value).__name__ == "Tensor":
        return type(value), value.dtype, value.shape, value.tolist()
    if type(value) is float:
        return struct.pack("d", value)
    if type(value) is dict:
        return dict, [(exact(key), exact(item)) for key, item in value.items()]
    if type(value) in (list, tuple):
        return type(value), [exact(item) for item in value]
    return type(value), value


def flip_byte(path, offset):
    path.chmod(0o600)
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x40]))
