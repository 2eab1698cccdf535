"""The native libraries that a wheel holds, built as static ones.

They come from Debian's source packages. So a wheel has the versions that the tests run with, and Debian's
security patches. zlib comes ready-built, with the toolchain, and fast_float is only headers.
"""

import getpass
import re
import shutil
import subprocess
from pathlib import Path

from toolchains import ROOT, WORK, Toolchain, call

_SOURCES = WORK / "sources"
_WEBP_TOOLS = (
    "ANIM_UTILS",
    "CWEBP",
    "DWEBP",
    "EXTRAS",
    "GIF2WEBP",
    "IMG2WEBP",
    "VWEBP",
    "WEBPINFO",
    "WEBPMUX",
)
# The options that leave out all but the library itself.
_CMAKE_OPTIONS = {
    "highway": [
        "HWY_ENABLE_CONTRIB=OFF",
        "HWY_ENABLE_EXAMPLES=OFF",
        "HWY_ENABLE_TESTS=OFF",
        "BUILD_TESTING=OFF",
    ],
    "libjpeg-turbo": ["ENABLE_SHARED=OFF", "WITH_TURBOJPEG=OFF", "REQUIRE_SIMD=ON"],
    "libspng": ["BUILD_EXAMPLES=OFF"],
    "libwebp": [f"WEBP_BUILD_{tool}=OFF" for tool in _WEBP_TOOLS],
    "simdjson": ["SIMDJSON_DEVELOPER_MODE=OFF"],
}
_PACKAGES = ["xxhash", *_CMAKE_OPTIONS]


def _source_lines() -> str:
    """For the repositories that this system takes its own packages from."""
    query = ["apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) main"]
    found = subprocess.run([*query, "Origin: Debian", "Created-By: Packages"], capture_output=True, text=True)
    if not found.stdout:
        raise SystemExit(
            "Wheels are built on Debian 12 or later. If this is one, run `apt-get update` first."
        )
    return "\n".join(dict.fromkeys(found.stdout.splitlines()))


def _download() -> None:
    """With lists of its own, so that the system's apt stays as it is."""
    if (_SOURCES / "complete").exists():
        return
    shutil.rmtree(_SOURCES, ignore_errors=True)
    (_SOURCES / "lists" / "partial").mkdir(parents=True)
    (_SOURCES / "sources.list").write_text(_source_lines())
    settings = {
        "Dir::Etc::SourceList": _SOURCES / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": _SOURCES / "lists",
        "Dir::Cache": _SOURCES,
        "APT::Sandbox::User": getpass.getuser(),
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    call(*apt, "update")
    call(*apt, "source", "--only-source", *_PACKAGES, cwd=_SOURCES)
    (_SOURCES / "complete").touch()


def _source_of(package: str) -> Path:
    [folder] = (path for path in _SOURCES.glob(f"{package}-*") if path.is_dir())
    return folder


def build_libraries(toolchain: Toolchain) -> None:
    stamp, wanted = toolchain.libraries / "made-from", repr((toolchain, _CMAKE_OPTIONS, "fast_float"))
    if stamp.exists() and stamp.read_text() == wanted:
        return
    call(ROOT / "scripts" / "apt-install", "dpkg-dev", "libfast-float-dev", "nasm")
    _download()
    shutil.rmtree(toolchain.folder, ignore_errors=True)
    for folder, files in {
        "include": [_source_of("xxhash") / "xxhash.h", *toolchain.zlib.glob("include/z*.h")],
        "lib": [toolchain.zlib / "lib" / "libz.a"],
    }.items():
        (toolchain.libraries / folder).mkdir(parents=True)
        for file in files:
            shutil.copy(file, toolchain.libraries / folder)
    shutil.copytree("/usr/include/fast_float", toolchain.libraries / "include" / "fast_float")
    common = {
        **toolchain.cmake_options(),
        "BUILD_SHARED_LIBS": "OFF",
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_LIBDIR": str(toolchain.libraries / "lib"),
        "CMAKE_INSTALL_PREFIX": str(toolchain.libraries),
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
    }
    for package, own in _CMAKE_OPTIONS.items():
        folder = toolchain.folder / package
        options = [*(f"{name}={value}" for name, value in common.items()), *own]
        call("cmake", "-S", _source_of(package), "-B", folder, "-GNinja", *(f"-D{each}" for each in options))
        call("cmake", "--build", folder, "--target", "install")
    # libspng 0.7.3 cannot be configured without its shared library.
    for shared in (toolchain.libraries / "lib").glob("libspng.*"):
        shared.unlink()
    stamp.write_text(wanted)


def copy_licences(folder: Path, toolchain: Toolchain) -> None:
    texts = {package: _source_of(package) / "debian" / "copyright" for package in _PACKAGES}
    texts["fast_float"] = Path("/usr/share/doc/libfast-float-dev/copyright")
    texts["zlib"] = Path("/usr/share/doc/zlib1g/copyright")
    if toolchain.system == "Windows":  # its threads and C runtime are linked in
        texts["mingw-w64"] = Path("/usr/share/doc/mingw-w64-common/copyright")
    for package, path in texts.items():
        shutil.copyfile(path, folder / f"{package}.txt")
        text = path.read_text(encoding="utf-8")
        # Debian's files only point to the common licences.
        for common in Path("/usr/share/common-licenses").iterdir():
            if re.search(re.escape(str(common)) + r"(?![\w-]|\.\d)", text):
                shutil.copyfile(common, folder / f"{common.name}.txt")
