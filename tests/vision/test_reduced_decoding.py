"""Pipeline(reduced_decoding=True), beside the full decode."""

import numpy as np
import pytest
from PIL import Image

from onecopy import vision
from sample_photos import draw_photos, photo, pipeline_of


def both(dataset, steps, **options):
    """Each batch in full, and reduced."""
    return zip(
        *(pipeline_of(dataset, steps, reduced_decoding=on, **options) for on in (False, True)), strict=True
    )


@pytest.mark.parametrize(
    "steps",
    [
        [vision.Resize(400)],
        [vision.Resize(200), vision.RandomFlip()],
        [vision.ResizeLongestEdge(100, resample="bicubic")],
        [vision.RandomResizedCrop(90)],
        [vision.RandomExpand((1, 2), prob=1), vision.RandomCrop(800), vision.Resize(120)],
    ],
    ids=str,
)
def test_pixels_stay_in_their_places_in_every_orientation(tmp_path, steps):
    dataset = vision.Detection(draw_photos(tmp_path, 16, side=1001), tmp_path)
    errors = []
    for full, reduced in both(dataset, steps, masks="bits", batch_size=1):
        np.testing.assert_array_equal(full.boxes[0], reduced.boxes[0])
        np.testing.assert_array_equal(full.masks[0], reduced.masks[0])
        # Of brightness, since a JPEG may hold its colours at half the size already.
        difference = (full.images[0] - reduced.images[0].astype(int)).T @ [0.299, 0.587, 0.114]
        errors.append(np.abs(difference).mean())
    assert 0 < max(errors) < 1.5


@pytest.mark.parametrize(("side", "reduction"), [(400, 2), (200, 4), (100, 8)])
def test_an_exact_fraction_has_the_pixels_of_pillows_draft(tmp_path, side, reduction):
    photo(800, 800).save(tmp_path / "a.jpg")
    dataset = vision.Records([{"file_name": "a.jpg"}], tmp_path)
    (batch,) = pipeline_of(dataset, [vision.Resize(side)], reduced_decoding=True)
    with Image.open(tmp_path / "a.jpg") as drafted:
        drafted.draft("RGB", (side, side))
        assert drafted.decoderconfig[0] == reduction
        np.testing.assert_array_equal(batch.images[0].transpose(1, 2, 0), np.asarray(drafted))


@pytest.mark.parametrize(
    ("name", "step"),
    [("a.jpg", vision.Resize(401)), ("a.jpg", vision.Resize((100, 500))), ("a.png", vision.Resize(100))],
)
def test_nothing_is_reduced_that_the_output_needs_or_that_is_no_jpeg(tmp_path, name, step):
    photo(800, 800).save(tmp_path / name)
    ((full, reduced),) = both(vision.Records([{"file_name": name}], tmp_path), [step])
    np.testing.assert_array_equal(full.images, reduced.images)


@pytest.mark.parametrize(
    ("options", "is_reduced"), [({}, True), ({"masks": "bits"}, False), ({"train": False}, False)]
)
def test_rf_detr_reduces_where_its_trainer_does(tmp_path, options, is_reduced):
    dataset = vision.Detection(draw_photos(tmp_path, 3, side=900), tmp_path)
    own, full = (
        [batch.images for batch in vision.recipes.rf_detr(dataset, resolution=64, **options, **more)]
        for more in ({}, {"reduced_decoding": False})
    )
    assert any((ours != theirs).any() for ours, theirs in zip(own, full, strict=True)) == is_reduced
