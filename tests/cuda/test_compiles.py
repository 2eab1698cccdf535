"""The product's own compiler, with the real NVRTC, makes a kernel that rounds as the host does."""

import re
import subprocess

import pytest

import nvidia_wheels
import onecopy
from onecopy import _core
from stand_in_library import REPOSITORY, with_their_headers

# A product or sum with no rounding in its name may be fused later, by the driver.
INEXACT = re.compile(r"\b(?:(?:fma|mad)\.\S*f\d\d|(?:mul|add|sub)\.f\d\d|\S+\.(?:approx|full|ftz)\S*)")

# Each holds for the standard library too, so the host's compiler is the judge of this list.
STANDARD_FACTS = """
static_assert(std::min(2, 3) == 2 && std::min(3, 2) == 2 && std::max(2, 3) == 3 && std::max(3, 2) == 3);
static_assert(std::clamp(1, 2, 4) == 2 && std::clamp(3, 2, 4) == 3 && std::clamp(5, 2, 4) == 4);
static_assert(std::array<int, 3>{4, 5}[1] == 5 && std::array<int, 3>{4, 5}[2] == 0);
template <typename, typename> constexpr bool kIsSame = false;
template <typename Type> constexpr bool kIsSame<Type, Type> = true;
static_assert(kIsSame<decltype(std::abs(1.0F)), float> && kIsSame<decltype(std::abs(1)), int>);
static_assert(kIsSame<decltype(std::sqrt(1.0F)), float> && kIsSame<decltype(std::sqrt(1.0)), double>);
static_assert(sizeof(int16_t) == 2 && sizeof(int32_t) == 4 && sizeof(int64_t) == 8 && int16_t(-1) < 0);
static_assert(uint8_t(-1) == 0xff && uint16_t(-1) == 0xffff && uint32_t(-1) == 0xffffffff);
static_assert(uint64_t(-1) == 0xffffffffffffffff);
"""
NAMESPACES = "using namespace onecopy::cuda; using namespace onecopy::image;\n"


def members_by_struct() -> dict[str, list[str]]:
    """Returns the data members of each struct that the host can hand to the kernel."""
    text = "".join(path.read_text() for path in with_their_headers([REPOSITORY / "src/render/cuda/ops.h"]))
    member = re.compile(r"^  (?! |static)[\w:<>,* ]+ (\w+)(?: = [^;]+|\{[^;]*\})?;", re.MULTILINE)
    structs = re.findall(r"^(template .*\n)?struct (\w+) \{\n((?:(?: .*)?\n)*?)\};", text, re.MULTILINE)
    return {name + "<int>" * bool(template): member.findall(body) for template, name, body in structs}


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
def test_kernel_stays_in_registers_and_rounds_each_operation(architecture):
    cubin, ptx, log = _core.compile_kernel(nvidia_wheels.nvrtc(), architecture, "", ["--ptxas-options=-v"])
    assert cubin.startswith(b"\x7fELF")
    assert f"'onecopy_render' for 'sm_{architecture}'" in log
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}
    assert "warning" not in log
    assert "mul.rn.f32" in ptx
    assert not INEXACT.findall(ptx)


def test_gpu_newer_than_nvrtc_gets_ptx_whose_structs_lie_as_the_hosts_do(tmp_path):
    structs = members_by_struct()
    assert structs.pop("Place")  # is the kernel's own
    assert structs["Op"][:2] == ["first_block", "kind"]
    assert all(structs.values())
    numbers = [f"{what}({name})" for name in structs for what in ("sizeof", "alignof")]
    numbers += [f"offsetof({name}, {member})" for name, members in structs.items() for member in members]
    prints = "".join(f'std::printf("%zu ", {number});\n' for number in numbers)
    program = f'#include <cstdio>\n#include "render/cuda/ops.h"\n{NAMESPACES}{STANDARD_FACTS}'
    command = ["g++", "-std=c++20", f"-I{REPOSITORY / 'src'}", "-xc++", "-", f"-o{tmp_path / 'layout'}"]
    subprocess.run(command, input=f"{program}int main() {{ {prints} }}", text=True, check=True)
    on_host = subprocess.check_output(tmp_path / "layout", text=True).split()

    source = "#define offsetof(Type, member) size_t(__INTADDR__(&((Type*)0)->member))\n"
    source += NAMESPACES + STANDARD_FACTS
    source += "".join(f'static_assert({a} == {b}, "{a}");\n' for a, b in zip(numbers, on_host, strict=True))
    cubin, ptx, _ = _core.compile_kernel(nvidia_wheels.nvrtc(), 990, source, [])
    assert not cubin
    assert int(re.search(r"\.target sm_(\d+)", ptx)[1]) >= 120


def test_failed_compilation_gives_its_first_error_on_one_line():
    with pytest.raises(onecopy.Error, match=r"^nvrtcCompileProgram failed with \w+ \(.*error.*too odd.*\)$"):
        _core.compile_kernel(nvidia_wheels.nvrtc(), 90, 'static_assert(sizeof(int) == 3, "too odd");\n', [])
