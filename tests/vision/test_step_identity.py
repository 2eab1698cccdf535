"""What tells one step from another in the keys of caches, and the named steps of old pickles."""

import json
import pickle

import pytest

import onecopy
from onecopy import _core, vision
from onecopy.vision._frameworks import detr, openmmlab, ultralytics
from onecopy.vision._transforms import identity_of


class OwnResize(vision.Resize):
    def __init__(self):
        super().__init__(OwnResize.side)


def steps():
    return [
        vision.Resize(32),
        vision.Resize(32, resample="bicubic"),
        vision.RandomCrop(32),
        vision.ResizeLongestEdge(32),
        openmmlab.FitForMixing(32),
        detr.DetrResize([32]),
        detr.rf_detr_resize([32]),
        vision.RandomAffine(3),
        ultralytics.UltralyticsAffine(3),
        vision.RandomApply([vision.RandomFlip(0.25)]),
        vision.RandomApply([vision.RandomFlip(0.75)]),
        vision.RandomApply([lambda sample, rng: None]),
    ]


def test_steps_are_told_apart_by_class_and_arguments_and_not_by_address():
    first, second = steps(), steps()
    assert len(set(map(identity_of, first))) == len(first)
    assert json.dumps(identity_of(first)) == json.dumps(identity_of(second))


def test_a_subclass_is_known_by_the_arguments_that_it_passes_on(monkeypatch):
    for side in (32, 64):
        monkeypatch.setattr(OwnResize, "side", side, raising=False)
        assert identity_of(OwnResize()) == identity_of(vision.Resize(side))


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("batch_letterbox", (64, 32, (114, 114, 114)), ultralytics.BatchLetterbox(64, 32)),
        ("random_levels", ((1, 1), (-32, 32)), openmmlab.RandomLevels((1, 1), (-32, 32))),
        (
            "resize_shortest_edge",
            ([400], None, _core.Rounding.RF_DETR, _core.Resample.BILINEAR),
            detr.rf_detr_resize([400]),
        ),
    ],
)
def test_a_step_that_was_pickled_by_name_comes_back_typed(name, arguments, expected):
    class AsItWasPickled:
        def __reduce__(self):
            return onecopy.unpickle, ("native step", 1), {"_name": name, "_arguments": arguments}

    assert pickle.loads(pickle.dumps(AsItWasPickled())) == expected
