"""Finds the libraries that rendering on a GPU needs. Nothing here starts CUDA."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onecopy._errors import MissingLibraryError
from onecopy._os import cuda_names


class Libraries(NamedTuple):
    """Each is a path, or a name that the system's loader knows."""

    driver: str
    nvrtc: str
    nvjpeg: str | None
    major: int  # CUDA's version


def _folders(package: str, major: int) -> Iterator[Path]:
    """Yields where a library may be, torch's own places first. `package` is its folder in NVIDIA's wheels."""
    import torch

    site = Path(torch.__file__).parents[1]
    yield site / "torch" / "lib"
    sites = list(dict.fromkeys([site, *map(Path, filter(None, sys.path))]))
    roots = [each / "nvidia" / name for each in sites for name in (f"cu{major}", package)]
    roots += [Path(sys.prefix), Path(sys.prefix, "Library")]  # conda's
    toolkits = os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda", "/usr"
    for root in [*roots, *map(Path, filter(None, toolkits))]:
        for pattern in cuda_names.SUBFOLDERS:
            with contextlib.suppress(OSError):
                yield from sorted(root.glob(pattern))
    yield from map(Path, filter(None, os.environ.get(cuda_names.SEARCH_PATH, "").split(os.pathsep)))
    yield from (each / name for each in sites for name in ("torchvision.libs", "torchvision"))


def _file_in(folder: Path, patterns: list[str], major: int) -> Path | None:
    with contextlib.suppress(OSError):
        for pattern in patterns:
            if found := sorted(folder.glob(cuda_names.pattern_for(pattern, major))):
                return found[0]
    return None


def _first_file(package: str, patterns: list[str], major: int) -> Path | None:
    return next(filter(None, (_file_in(each, patterns, major) for each in _folders(package, major))), None)


def nvrtc_of(major: int) -> str | None:
    """Returns the path of NVRTC for that version of CUDA, if there is one."""
    found = _first_file("cuda_nvrtc", cuda_names.NVRTC, major)
    return str(found) if found else None


def nvjpeg_of(major: int) -> str | None:
    """Returns the path of nvJPEG for that version of CUDA, if there is one. torchvision may bring it."""
    found = _first_file("nvjpeg", cuda_names.NVJPEG, major)
    return str(found) if found else None


def load_builtins(libraries: Libraries) -> None:
    """Loads the library that NVRTC opens by its bare name, and would not find in a wheel's folder."""
    if found := _file_in(Path(libraries.nvrtc).parent, cuda_names.NVRTC_BUILTINS, libraries.major):
        with contextlib.suppress(OSError):  # NVRTC then says what it lacks
            ctypes.CDLL(str(found))


def _cuda_major() -> int:
    import torch

    if getattr(torch.version, "hip", None):
        raise MissingLibraryError("this torch is built for ROCm, and onecopy's kernel needs CUDA")
    if not torch.version.cuda:
        raise MissingLibraryError("this torch is built without CUDA")
    return int(torch.version.cuda.partition(".")[0])


def find() -> Libraries:
    """Returns the libraries that go with torch. The text of its error can follow "because"."""
    major = _cuda_major()
    try:
        ctypes.CDLL(cuda_names.DRIVER)  # only its first call would start CUDA
    except OSError:
        raise MissingLibraryError(f"this machine has no NVIDIA driver ({cuda_names.DRIVER})") from None
    if (nvrtc := nvrtc_of(major)) is None:
        wheel = f"nvidia-cuda-nvrtc-cu{major}" if major < 13 else f"nvidia-cuda-nvrtc=={major}.*"
        raise MissingLibraryError(f"NVRTC for CUDA {major} is not installed. Run `pip install '{wheel}'`")
    return Libraries(cuda_names.DRIVER, nvrtc, nvjpeg_of(major), major)
