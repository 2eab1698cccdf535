"""The compilers and the Pythons that wheels are built with, each set up once under build/wheels."""

import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build" / "wheels"
GLIBC = "2.17"
_MINGW = "x86_64-w64-mingw32"


def call(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> None:
    """Shows the output only if it fails."""
    done = subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise SystemExit(
            f"{done.stdout.decode(errors='replace')}\nThis failed: {' '.join(map(str, command))}"
        )


def conda_environment(name: str, *packages: str) -> Path:
    prefix, wanted = WORK / name, " ".join(packages)
    stamp = prefix / "made-from"
    if not stamp.exists() or stamp.read_text() != wanted:
        call("rm", "-rf", prefix)
        call("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", *packages)
        stamp.write_text(wanted)
    return prefix


def linux_python(version: str) -> Path:
    """With the build backend installed."""
    python = conda_environment(f"python{version}", f"python={version}", "pip") / "bin" / "python"
    call(python, "-m", "pip", "install", "build", "nanobind", "scikit-build-core")
    return python


def windows_python(version: str) -> Path:
    """Its folder."""
    return conda_environment(f"windows-python{version}", "--platform=win-64", f"python={version}")


@dataclass(frozen=True)
class Toolchain:
    system: str  # as CMake names it
    c_compiler: str
    cpp_compiler: str
    flags: str
    zlib: Path  # the prefix of a static one

    @property
    def folder(self) -> Path:
        return WORK / self.system.lower()

    @property
    def libraries(self) -> Path:
        """Where the static libraries are installed."""
        return self.folder / "libraries"

    def cmake_options(self) -> dict[str, str]:
        return {
            "CMAKE_SYSTEM_NAME": self.system,
            "CMAKE_SYSTEM_PROCESSOR": platform.machine(),
            "CMAKE_C_COMPILER": self.c_compiler,
            "CMAKE_CXX_COMPILER": self.cpp_compiler,
            "CMAKE_C_FLAGS": self.flags,
            "CMAKE_CXX_FLAGS": self.flags,
            "CMAKE_PREFIX_PATH": str(self.libraries),
            # Nothing may come from the system that builds.
            "CMAKE_FIND_ROOT_PATH": str(self.libraries),
            "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
            "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
        }


def linux() -> Toolchain:
    machine = platform.machine()
    name = "linux-64" if machine == "x86_64" else f"linux-{machine}"
    prefix = conda_environment("gcc", f"gxx_{name}=12", f"sysroot_{name}={GLIBC}", "zlib")
    tool = f"{prefix}/bin/{machine}-conda-linux-gnu"
    return Toolchain("Linux", f"{tool}-gcc", f"{tool}-g++", "-fPIC -fstack-protector-strong", prefix)


def windows() -> Toolchain:
    call(ROOT / "scripts" / "apt-install", "g++-mingw-w64-x86-64-posix", "libz-mingw-w64-dev")
    # GCC cannot align the stack beyond 16 bytes on Windows, but spills AVX registers as if it did (bug
    # 54412).
    flags = "-Wa,-muse-unaligned-vector-move"
    return Toolchain("Windows", f"{_MINGW}-gcc-posix", f"{_MINGW}-g++-posix", flags, Path("/usr", _MINGW))
