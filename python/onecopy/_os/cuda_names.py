"""What NVIDIA's libraries are called here. A pattern is for `glob`, once `pattern_for` has filled it in."""

import sys

if sys.platform == "win32":
    DRIVER = "nvcuda.dll"
    NVRTC = ["nvrtc64_{major}?_0.dll"]
    NVRTC_BUILTINS = ["nvrtc-builtins64_{major}*.dll"]
    NVJPEG = ["nvjpeg64_{major}.dll"]
    SEARCH_PATH = "PATH"
    SUBFOLDERS = ["bin", "bin/x64", "bin/x86_64"]
else:
    DRIVER = "libcuda.so.1"
    NVRTC = ["libnvrtc.so.{major}*", "libnvrtc-{hash}.so.{major}*"]
    NVRTC_BUILTINS = ["libnvrtc-builtins.so.{major}*", "libnvrtc-builtins-{hash}.so.{major}*"]
    NVJPEG = ["libnvjpeg.so.{major}*", "libnvjpeg.{hash}.so.{major}*"]
    SEARCH_PATH = "LD_LIBRARY_PATH"
    SUBFOLDERS = ["lib", "lib64", "lib/*-linux-gnu", "targets/*/lib"]


def pattern_for(name: str, major: int) -> str:
    """`major` is CUDA's version. A wheel that bundles a library puts a hash into its name."""
    return name.format(major=major, hash="[0-9a-f]" * 8)
