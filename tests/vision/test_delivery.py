"""What is done for the copy to a GPU, as far as it runs without one. tests/gpu has the rest."""

import numpy as np
import pytest
import torch

import onecopy
from children import wait_until
from onecopy import vision
from onecopy.vision import _feed, _pinned
from sample_photos import draw_photos, epoch, pipeline_of

RESIZE = vision.ResizeShortestEdge([61, 64, 75])


@pytest.fixture
def photos(tmp_path):
    return vision.Detection(draw_photos(tmp_path, side=100), tmp_path)


@pytest.mark.parametrize("steps", [[RESIZE], [RESIZE, vision.Mosaic(99), vision.RandomAffine(degrees=30)]])
@pytest.mark.parametrize("interpolation", ["pillow", "opencv"])
def test_packed_masks_are_numpys_packbits_of_the_plain_ones(photos, steps, interpolation):
    forms = (
        pipeline_of(photos, steps, masks=form, interpolation=interpolation) for form in ("bits", "packed")
    )
    for plain, packed in zip(*forms, strict=True):
        assert any(masks.any() for masks in plain.masks)
        for bits, ours, unpacked in zip(plain.masks, packed.masks, packed.unpacked_masks(), strict=True):
            np.testing.assert_array_equal(ours, np.packbits(bits, axis=-1), strict=True)
            np.testing.assert_array_equal(unpacked.numpy(), bits, strict=True)
        assert torch.equal(packed.to_torchvision()[1][0]["masks"], plain.to_torchvision()[1][0]["masks"])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("options", [{}, {"channels_last": True, "bgr": True}])
def test_normalising_after_the_copy_gives_the_same_numbers_and_padding(photos, dtype, options):
    steps = [
        RESIZE,
        vision.Normalize((123.675, 116.28, 103.53), (58.4, 57.1, 57.4), dtype=dtype),
        vision.Pad(32),
    ]
    early, late = (
        pipeline_of(photos, steps, output="torch", device="cpu", normalize_on_device=on, **options)
        for on in (False, True)
    )
    for expected, found in zip(early, late, strict=True):
        torch.testing.assert_close(found.images, expected.images, rtol=0, atol=0, check_stride=True)


def test_normalising_after_the_copy_needs_a_device_and_nothing_after_it(photos):
    with pytest.raises(onecopy.InputError, match="needs device="):
        vision.Pipeline(photos, normalize_on_device=True)
    with pytest.raises(onecopy.InputError, match="needs normalised pixels"):
        vision.Pipeline(
            photos, [vision.Normalize(0, 1), vision.RandomErasing()], device="cpu", normalize_on_device=True
        )


@pytest.mark.parametrize("has_memory", [True, False])
def test_the_pool_asks_for_pinned_memory_once_and_gives_it_back(photos, monkeypatch, has_memory):
    asked = []

    def allocate(size, gpu):
        memory = torch.empty(size, dtype=torch.uint8)
        asked.append((memory.data_ptr(), size))
        return _pinned._lent.setdefault(memory.data_ptr(), memory).data_ptr() if has_memory else 0

    expected = epoch(pipeline_of(photos, [vision.Resize(64)]))
    pool = _feed.Capacity.pool
    monkeypatch.setattr(_pinned, "allocate", allocate)
    monkeypatch.setattr(_feed.Capacity, "pool", lambda self, gpu: pool(self, 0))
    pipeline = pipeline_of(photos, [vision.Resize(64)], threads=1)
    for _ in range(10):
        pipeline.set_epoch(0)
        assert epoch(pipeline) == expected
    assert 0 < len(asked) <= 4
    assert (next(iter(pipeline)).images.ctypes.data in _pinned._lent) == has_memory
    del pipeline
    wait_until(lambda: not _pinned._lent)  # a thread may still be finishing a batch
