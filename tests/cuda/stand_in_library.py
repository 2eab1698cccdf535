"""This module builds the stand-in for a GPU, which tests/cuda/stand_in/card.h describes."""

import fcntl
import functools
import hashlib
import re
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SOURCES = sorted((Path(__file__).resolve().parent / "stand_in").glob("*.cpp"))
OPTIONS = ["-std=c++20", "-O2", "-ffp-contract=off", "-fPIC", "-shared", "-fvisibility=hidden", "-pthread"]


def with_their_headers(sources: list[Path]) -> list[Path]:
    found = list(sources)
    for path in found:
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            header = REPOSITORY / "src" / name if "/" in name else path.parent / name
            if header not in found:
                found.append(header)
    return found


@functools.cache
def built() -> Path:
    """Returns the library, which is compiled only if its sources have changed."""
    content = b"".join(path.read_bytes() for path in [Path(__file__), *with_their_headers(SOURCES)])
    library = REPOSITORY / "build" / "stand-in" / f"{hashlib.sha256(content).hexdigest()[:16]}.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    with open(library.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            unfinished = library.with_suffix(".unfinished")
            # As one unit, the standard headers are read once.
            unit = "".join(f'#include "{source}"\n' for source in SOURCES)
            command = ["g++", *OPTIONS, f"-I{REPOSITORY / 'src'}", "-xc++", "-", "-ljpeg", f"-o{unfinished}"]
            subprocess.run(command, input=unit, text=True, check=True)
            unfinished.rename(library)
    return library
