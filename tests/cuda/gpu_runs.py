"""For the tests of `--gpu` and `render_on_device`: the same batches, from the CPU and from the GPU."""

import contextlib
import itertools
import os
import random
from unittest.mock import Mock, patch

import numpy as np
import torch

import accelerators
from fast_runs import fast, leaves_of
from onecopy._fast.batches import NativeBatches
from onecopy._fast.translation import NotNative
from stand_in_torch import installed

ON_GPU = {"device": "cuda", "render_on_device": True}
IS_ON_CARD = os.environ.get("ONECOPY_TEST_DEVICE", "cpu") != "cpu"  # under `make test-gpu`


@contextlib.contextmanager
def card_or_stand_in():
    """Gives the stand-in for a GPU, with pinned memory. On a real card it changes nothing, and gives None."""
    if IS_ON_CARD:
        yield None
    else:
        with accelerators.stand_in(), installed() as stand_in:
            yield stand_in


def assert_same(found, expected):
    """Asserts the same containers, bytes and strides, wherever the tensors are."""
    found, expected = leaves_of(found), leaves_of(expected)
    assert found.keys() == expected.keys()
    for place, own in found.items():
        wanted = expected[place]
        if isinstance(own, torch.Tensor):
            if own.ndim >= 3 and own.numel():
                steps = [
                    [at for at, side in zip(t.stride(), t.shape, strict=True) if side > 1]
                    for t in (own, wanted)
                ]
                assert steps[0] == steps[1], place
            own, wanted = own.cpu().numpy(), wanted.cpu().numpy()
        if isinstance(own, np.ndarray):
            assert (own.dtype, own.shape) == (wanted.dtype, wanted.shape), place
            assert own.tobytes() == wanted.tobytes(), place
        else:
            assert own == wanted, place


def places_on_gpu(batch):
    return [place for place, each in leaves_of(batch).items() if getattr(each, "is_cuda", False)]


def seeded_batches(make_loader, count=None):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    return list(itertools.islice(make_loader(), count))


def check_table(make_loader, images_of, count=3, make_reference=None):
    """Under `--gpu` the images, and nothing else, are on the GPU, and all is as under `--fast` alone."""
    with fast():
        expected = seeded_batches(make_reference or make_loader, count)
    with installed() as gpu, fast(ONECOPY_GPU="1") as said:
        found = seeded_batches(make_loader, count)
        assert [line.endswith(", and renders on the GPU.") for line in said] == [True], said
        assert gpu.counts["batches"] >= len(found) == count
        assert not gpu.problem
        for batch in found:
            assert all(image.is_cuda for image in images_of(batch))
            assert len(places_on_gpu(batch)) == len(images_of(batch))
        assert_same(found, expected)
        with patch.multiple(
            NativeBatches, _native_samples=_declined, native_batch=Mock(side_effect=NotNative)
        ):
            [own] = seeded_batches(make_loader, 1)  # of the framework's own samples
        assert [image.is_cuda for image in images_of(own)] == [True] * len(places_on_gpu(own))


def _declined(batches, run):
    return [NotNative("of a test")] * len(run.indices)


def why_on_cpu(make_loader):
    """Returns the line that says why a loader's batches are not on the GPU."""
    with installed() as gpu, fast(ONECOPY_GPU="1") as said:
        assert not places_on_gpu(next(iter(make_loader())))
        assert not gpu.counts["batches"]
    [line] = [line for line in said if "on the CPU, because" in line]
    assert not any("renders on the GPU" in line for line in said)
    return line
