"""Which libraries and which GPU are chosen."""

import ctypes
import sys
from pathlib import Path

import pytest
import torch

import onecopy
from onecopy._os import cuda_names
from onecopy.vision._engine import cuda_libraries
from onecopy.vision._engine import gpu as gpus


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives a function that installs a torch for that CUDA, with those files, and no others."""

    def install(version, *files):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        folders = cuda_libraries._folders
        monkeypatch.setattr(
            cuda_libraries,
            "_folders",
            lambda *given: (each for each in folders(*given) if tmp_path in each.parents),
        )
        monkeypatch.setattr(torch, "__file__", str(tmp_path / "site/torch/__init__.py"))
        monkeypatch.setattr(torch.version, "cuda", version)
        monkeypatch.setattr(sys, "prefix", str(tmp_path / "conda"))
        monkeypatch.syspath_prepend(tmp_path / "other")
        monkeypatch.setattr(ctypes, "CDLL", loaded.append)
        return loaded

    loaded = []
    return install


@pytest.mark.parametrize(
    ("version", "nvrtc", "builtins", "nvjpeg"),
    [
        (
            "13.0",
            "site/nvidia/cu13/lib/libnvrtc.so.13",
            "libnvrtc-builtins.so.13.0",
            "other/nvidia/cu13/lib/libnvjpeg.so.13",
        ),
        (
            "12.8",
            "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "libnvrtc-builtins.so.12.8",
            "site/nvidia/nvjpeg/lib/libnvjpeg.so.12",
        ),
        (
            "11.8",
            "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.11.2",
            "libnvrtc-builtins.so.11.8",
            "site/torchvision.libs/libnvjpeg.70530407.so.11",
        ),
        ("11.7", "site/torch/lib/libnvrtc-d833c4f3.so.11.2", "libnvrtc-builtins.so.11.7", None),
        ("12.4", "conda/lib/libnvrtc.so.12", "libnvrtc-builtins.so.12.4", "conda/lib/libnvjpeg.so.12"),
    ],
)
def test_the_libraries_of_torchs_own_cuda_are_found(machine, tmp_path, version, nvrtc, builtins, nvjpeg):
    builtins = Path(nvrtc).with_name(builtins)
    others = [Path(nvrtc).with_name(name) for name in ("libnvrtc.alt.so.13", "libnvrtc.so.10.2")]
    loaded = machine(version, nvrtc, builtins, *others, *filter(None, [nvjpeg]), "conda/lib/libnvjpeg.so.10")
    cuda_libraries.load_builtins(found := cuda_libraries.find())
    assert found[:3] == ("libcuda.so.1", str(tmp_path / nvrtc), nvjpeg and str(tmp_path / nvjpeg))
    assert loaded == ["libcuda.so.1", str(tmp_path / builtins)]


def test_the_libraries_of_windows_are_found(machine, tmp_path, monkeypatch):
    names = {}
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        exec(Path(cuda_names.__file__).read_text(), names)
    for name in filter(str.isupper, names):
        monkeypatch.setattr(cuda_names, name, names[name])
    own = [
        f"site/torch/lib/{name}.dll"
        for name in ("nvrtc64_120_0", "nvrtc-builtins64_128", "nvrtc64_120_0.alt")
    ]
    loaded = machine("12.8", *own, nvjpeg := "site/nvidia/nvjpeg/bin/nvjpeg64_12.dll")
    cuda_libraries.load_builtins(found := cuda_libraries.find())
    assert found[:3] == ("nvcuda.dll", str(tmp_path / own[0]), str(tmp_path / nvjpeg))
    assert loaded[-1] == str(tmp_path / own[1])


@pytest.mark.parametrize(
    ("version", "hip", "reason"),
    [
        (None, None, "built without CUDA"),
        (None, "6.4", "built for ROCm"),
        ("12.8", None, "NVRTC for CUDA 12 is not installed.*nvidia-cuda-nvrtc-cu12"),
    ],
)
def test_what_is_lacking_is_named(machine, monkeypatch, version, hip, reason):
    machine(version, "site/nvidia/cu13/lib/libnvrtc.so.13")
    monkeypatch.setattr(torch.version, "hip", hip)
    with pytest.raises(onecopy.Error, match=reason):
        cuda_libraries.find()


def test_a_lacking_driver_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(cuda_names, "DRIVER", str(tmp_path / "libcuda.so.1"))
    with pytest.raises(onecopy.Error, match="no NVIDIA driver"):
        cuda_libraries.find()


@pytest.mark.parametrize(
    ("held", "current", "local_rank", "expected"),
    [
        pytest.param({}, 2, None, None, id="set_device, and no model yet"),
        pytest.param({1: 9}, 0, None, 1, id="model.to('cuda:1') without set_device"),
        pytest.param({2: 9, 3: 4}, 0, None, 2, id="DataParallel"),
        pytest.param({0: 9, 2: 4}, 2, None, 2, id="set_device, and a checkpoint on the first GPU"),
        pytest.param({0: 9, 3: 4}, 0, "3", 3, id="torchrun without set_device, and such a checkpoint"),
        pytest.param({0: 9}, 0, "3", 0, id="each rank sees its own GPU alone"),
    ],
)
def test_the_gpu_is_the_one_that_the_program_uses(gpu, monkeypatch, held, current, local_rank, expected):
    gpu.cuda.held, gpu.cuda.current = held, current
    if local_rank:
        monkeypatch.setenv("LOCAL_RANK", local_rank)
    assert gpus.used_by_program() == expected
