"""What is done for the copy to a GPU, as far as it runs without one. tests/gpu has the rest."""

import numpy as np
import pytest
import torch

import onecopy
from onecopy import vision
from sample_photos import draw_photos, pipeline_of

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
