"""This module finds the real libraries and headers of CUDA, which torch and requirements/test.txt bring."""

import sys
from pathlib import Path

from onecopy.vision._engine import cuda_libraries
from support import skip_for_lack_of

MAJOR = 13


def nvrtc() -> str:
    path = cuda_libraries.nvrtc_of(MAJOR) or skip_for_lack_of(f"NVRTC {MAJOR}")
    cuda_libraries.load_builtins(cuda_libraries.Libraries("", path, None, MAJOR))
    return path


def nvjpeg() -> str:
    return cuda_libraries.nvjpeg_of(MAJOR) or skip_for_lack_of(f"nvJPEG {MAJOR}")


def header(name: str) -> Path:
    places = (Path(folder, "nvidia", f"cu{MAJOR}", "include", name) for folder in sys.path)
    return next(filter(Path.exists, places), None) or skip_for_lack_of(name)
