"""onecopy.DataLoader, and torch's under the hooks, beside plain torch."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from children import ONECOPY
from support import python_path

PROGRAMS = Path(__file__).with_name("loader_programs.py")
pytestmark = pytest.mark.parametrize("way", ["hooks", "onecopy"])


@functools.cache
def report(program, way, device, *marker):
    prefix = [*ONECOPY, "run"] if way == "hooks" else []
    library = "onecopy" if way == "onecopy" else "torch"
    command = [*prefix, sys.executable, PROGRAMS, program, library, device, *marker]
    environment = {**os.environ, "PYTHONPATH": python_path("tests")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=170)
    assert result.returncode == 0, result.stderr
    if way == "hooks":
        assert "onecopy: replaced" in result.stderr, result.stderr
    if way != "plain" and not marker:
        assert "was killed" not in result.stderr, result.stderr
    return json.loads(result.stdout)


def test_batches_are_pinned_as_torch_pins_them(way, device):
    seen = report("pinned", way, device)
    assert seen == report("pinned", "plain", device)
    assert seen["values"] == list(range(32)) * 2
    if device != "cpu":
        assert (seen["pinned"], seen["own"]) == ([True], [[True, 1]] * 2)


def test_spawned_workers_send_tensors_on_the_device(way, device):
    expected = [["Tensor", device, [index]] for index in range(4)]
    assert report("device_tensors", way, device) == report("device_tensors", "plain", device) == expected


def test_subclass_arrives_or_is_an_error_where_torch_has_one(way, device):
    seen = report("subclasses", way, device)
    if "error" in seen:
        assert "error" in report("subclasses", "plain", device)
        assert "CUDA" in seen["error"]
        assert "SIGSEGV" not in seen["error"]
    else:
        assert seen == [["Tagged", device, [index]] for index in range(4)]


def test_indices_may_be_on_the_device(way, device):
    expected = [[7, 6, 5, 4, 3, 2, 1, 0]] * 2
    assert report("device_indices", way, device) == report("device_indices", "plain", device) == expected


def test_training_has_torchs_losses(way, device):
    losses = report("training", way, device)
    assert losses == report("training", "plain", device)
    assert sum(losses[-8:]) < sum(losses[:8]) / 2


def test_worker_forked_after_cuda_has_started_is_replaced_when_killed(way, device, tmp_path):
    assert report("training", way, device, tmp_path / "killed") == report("training", "plain", device)
    assert (tmp_path / "killed").exists()
