"""Builds the sdist, and from it wheels that need no compiler and no system package.

It needs Debian, micromamba and requirements/wheel.txt. `make wheels` sets up the last.
"""

import argparse
import filecmp
import os
import platform
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import nanobind
import toolchains
from libraries import build_libraries, copy_licences
from toolchains import GLIBC, ROOT, WORK, Toolchain, call

PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
_FOR_CROSS_BUILDS = ("CMAKE_SYSTEM_", "CMAKE_FIND_ROOT_")


def tool(*arguments: str | Path) -> None:
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # auditwheel looks for patchelf there
    call(sys.executable, "-m", *arguments, env=os.environ | {"PATH": path})


def unpack_sdist(dist: Path, scratch: Path) -> Path:
    """Always to one place, where unchanged files keep their times and so are not compiled again."""
    tool("build", "--sdist", "--no-isolation", "--outdir", scratch, ROOT)
    [sdist] = scratch.glob("*.tar.gz")
    shutil.copy(sdist, dist)
    fresh, source = scratch / "source", WORK / "source"
    fresh.mkdir()
    call("tar", "--extract", "--touch", "--strip-components=1", "--file", sdist, cwd=fresh)
    for path in fresh.rglob("*"):
        earlier = source / path.relative_to(fresh)
        if earlier.is_file() and filecmp.cmp(path, earlier, shallow=False):
            shutil.copystat(earlier, path)
    shutil.rmtree(source, ignore_errors=True)
    shutil.move(fresh, source)
    return source


def compile_wheel(source: Path, toolchain: Toolchain, version: str, scratch: Path) -> Path:
    python = toolchains.linux_python(version)
    options = toolchain.cmake_options() | {"ONECOPY_STATIC": "ON", "ONECOPY_UNIFIED": "ON"}
    options["nanobind_DIR"] = nanobind.cmake_dir()
    if toolchain.system == "Windows":
        options["ONECOPY_WINDOWS_PYTHON"] = str(toolchains.windows_python(version))
    else:  # or CMake would take it for a cross-build, and not ask Python for its headers
        options = {name: value for name, value in options.items() if not name.startswith(_FOR_CROSS_BUILDS)}
    settings = [f"-Ccmake.define.{name}={value}" for name, value in options.items()]
    # One folder for all versions, so that the core is compiled once.
    settings.append(f"-Cbuild-dir={toolchain.folder / 'onecopy'}")
    call(python, "-m", "build", "--wheel", "--no-isolation", "--outdir", scratch / "raw", *settings, source)
    [wheel] = scratch.glob("raw/*.whl")
    if toolchain.system == "Windows":
        tool("wheel", "tags", "--remove", "--platform-tag=win_amd64", wheel)
    else:
        policy = f"manylinux_{GLIBC.replace('.', '_')}_{platform.machine()}"
        tool("auditwheel", "repair", "--plat", policy, "--wheel-dir", wheel.parent, wheel)
        wheel.unlink()
    [wheel] = scratch.glob("raw/*.whl")
    return wheel


def add_licences(unpacked: Path, toolchain: Toolchain) -> None:
    [info] = unpacked.glob("*.dist-info")
    folder = info / "licenses" / "bundled"
    folder.mkdir(parents=True)
    copy_licences(folder, toolchain)
    shipped = {file.name: file for file in metadata.files("nanobind") or ()}
    (folder / "nanobind.txt").write_text(shipped["LICENSE"].read_text())
    # nanobind's hash map has its licence at the head of its header.
    (folder / "robin-map.txt").write_text(shipped["robin_map.h"].read_text().split("*/")[0] + "*/\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", default=PYTHONS, metavar="PYTHON", help="such as 3.12")
    parser.add_argument("--windows", action="store_true", help="for Windows, and not for Linux")
    parser.add_argument("--dist", type=Path, default=ROOT / "dist", help="where the wheels go")
    options = parser.parse_args()
    if not shutil.which("micromamba"):
        raise SystemExit("The compiler and the Pythons come from conda-forge. Install micromamba first.")
    options.dist.mkdir(parents=True, exist_ok=True)
    toolchain = toolchains.windows() if options.windows else toolchains.linux()
    build_libraries(toolchain)
    with tempfile.TemporaryDirectory() as name:
        source = unpack_sdist(options.dist, Path(name))
        for version in options.versions:
            scratch = Path(name, version)
            wheel = compile_wheel(source, toolchain, version, scratch)
            tool("wheel", "unpack", "--dest", scratch / "unpacked", wheel)
            [unpacked] = scratch.glob("unpacked/*")
            add_licences(unpacked, toolchain)
            tool("wheel", "pack", "--dest-dir", options.dist, unpacked)
            print(options.dist / wheel.name, flush=True)


if __name__ == "__main__":
    main()
