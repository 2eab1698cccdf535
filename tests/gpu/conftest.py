"""`make test-gpu` names the device. With `cpu` the same programs run on the stand-in, as a rehearsal."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def device():
    if not (name := os.environ.get("ONECOPY_TEST_DEVICE")):
        pytest.skip("`make test-gpu` runs these")
    import torch

    if name != "cpu" and not torch.cuda.is_available():
        pytest.fail("torch finds no GPU")
    return name


@pytest.fixture
def card_or_stand_in(device):
    import gpu_runs

    with gpu_runs.card_or_stand_in():
        yield


@pytest.fixture
def cuda(device):
    if device == "cpu":
        pytest.skip("this cannot be rehearsed without a GPU")
