"""A recipe turns its strongest steps off only when it is told how long the run is."""

import pytest

import onecopy
from onecopy import vision

SIZES = {"ultralytics": {"imgsz": 32}, "yolox": {"size": 32}, "rtmdet": {"size": 32}}


def mixes(pipeline, epoch):
    return pipeline._schedule(epoch).recipe.mixes


@pytest.mark.parametrize("name", SIZES)
def test_mixing_never_stops_by_default(dataset, name):
    pipeline = getattr(vision.recipes, name)(dataset, **SIZES[name])
    assert all(mixes(pipeline, epoch) for epoch in (0, 95, 295, 10_000))


@pytest.mark.parametrize(
    ("name", "options", "first_plain"),
    [
        ("ultralytics", {}, 490),
        ("ultralytics", {"close_mosaic": 3}, 497),
        ("yolox", {}, 484),
        ("rtmdet", {}, 480),
        ("rtmdet", {"last_epochs": 1}, 499),
    ],
)
def test_it_stops_before_the_end_that_the_user_names(dataset, name, options, first_plain):
    pipeline = getattr(vision.recipes, name)(dataset, epochs=500, **SIZES[name], **options)
    assert (mixes(pipeline, first_plain - 1), mixes(pipeline, first_plain)) == (True, False)


@pytest.mark.parametrize(("name", "option"), [("ultralytics", "close_mosaic"), ("yolox", "last_epochs")])
def test_last_epochs_of_a_run_of_unknown_length_are_refused(dataset, name, option):
    with pytest.raises(onecopy.InputError, match=f"{option}=5 counts from the end.*epochs="):
        getattr(vision.recipes, name)(dataset, **{option: 5})
    assert mixes(getattr(vision.recipes, name)(dataset, **{option: 0}), 10_000)


def test_rt_detr_keeps_its_sizes_until_its_stop_epoch(dataset):
    def sides(**options):
        pipeline = vision.recipes.rt_detr(dataset, size=128, **options)
        pipeline.set_epoch(500)
        return {batch.images.shape[-1] for batch in pipeline}

    assert (sides(), sides(stop_epoch=500)) == ({96, 128, 160}, {128})
