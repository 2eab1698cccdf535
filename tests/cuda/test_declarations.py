"""Our declarations of the driver, NVRTC and nvJPEG agree with NVIDIA's headers and libraries."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

import nvidia_wheels
from stand_in_library import REPOSITORY

APIS = {"DriverApi": "driver_api.h", "NvrtcApi": "nvrtc_api.h", "NvjpegApi": "nvjpeg_api.h"}

# Of the runtime's header, which needs a compiler's wheel, nvjpeg.h takes only the type of a stream.
PRELUDE = """
#include "{cuda}"
#include "{nvrtc}"
#define __CUDA_RUNTIME_API_H__
using cudaStream_t = CUstream;
#include "{nvjpeg}"
#include "declarations.h"
#include "render/cuda/driver_api.h"
#include "render/cuda/nvjpeg_api.h"
#include "render/cuda/nvrtc_api.h"
using namespace onecopy::cuda;
using Image = NvjpegApi::Image;
template <> constexpr bool kStandsFor<Image, nvjpegImage_t> = true;
static_assert(sizeof(Image) == sizeof(nvjpegImage_t));
static_assert(offsetof(Image, planes) == offsetof(nvjpegImage_t, channel));
static_assert(offsetof(Image, strides) == offsetof(nvjpegImage_t, pitch));
static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0 && NVJPEG_STATUS_SUCCESS == 0);
"""


def text_of(api: str) -> str:
    return (REPOSITORY / "src/render/cuda" / APIS[api]).read_text()


def functions_of(api: str) -> dict[str, str]:
    """Returns the symbol of each member."""
    found = dict(re.findall(r'(\w+)\{\s*library,\s*"(\w+)"\}', text_of(api)))
    assert len(found) == text_of(api).count("Symbol<")
    return found


def constants_of(api: str) -> dict[str, str]:
    found = dict(re.findall(r"constexpr \w+ (\w+) = \d+; +// (\w+)\n", text_of(api)))
    assert len(found) == text_of(api).count("constexpr")
    return found


def complaints_about(lines: list[str]) -> list[str]:
    headers = {name: nvidia_wheels.header(f"{name}.h") for name in ("cuda", "nvrtc", "nvjpeg")}
    folders = [REPOSITORY / "src", Path(__file__).parent, headers["cuda"].parent]
    command = ["g++", "-std=c++20", "-fsyntax-only", *(f"-I{folder}" for folder in folders), "-xc++", "-"]
    source = PRELUDE.format(**headers) + "\n".join(lines)
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    return re.findall(r"error: (?:static assertion failed: )?(.*)", result.stderr)


def test_compiler_finds_fault_only_with_declarations_that_are_wrong_on_purpose():
    lines = []
    for api in APIS:
        for member, symbol in functions_of(api).items():
            lines += [
                f'static_assert(kIsCalledAlike<decltype({api}::{member}), decltype({symbol})>, "{symbol}");'
            ]
            # The header makes a name a macro once the function has a newer version.
            lines += [f"#ifdef {symbol}", f"#error {symbol} is outdated", "#endif"]
        lines += [f'static_assert({api}::{a} == ({b}), "{b}");' for a, b in constants_of(api).items()]
    wrong = ["int(void**, unsigned, unsigned)", "int(void*, size_t, unsigned)", "int(void**, size_t)"]
    lines += [
        f'static_assert(kIsCalledAlike<onecopy::Symbol<{each}>, decltype(cuMemHostAlloc)>, "{each}");'
        for each in wrong
    ]
    assert complaints_about(lines) == wrong


@pytest.mark.parametrize(
    ("api", "find"), [("NvrtcApi", nvidia_wheels.nvrtc), ("NvjpegApi", nvidia_wheels.nvjpeg)]
)
def test_real_library_has_every_function(api, find):
    library = ctypes.CDLL(find())
    assert [symbol for symbol in functions_of(api).values() if not hasattr(library, symbol)] == []
