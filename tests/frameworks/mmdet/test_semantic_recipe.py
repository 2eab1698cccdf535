"""The semantic recipe beside mmsegmentation's own transforms, which are given what we drew."""

from pathlib import Path
from unittest.mock import patch

import mmseg
import numpy as np
from mmengine import Config, DefaultScope
from mmseg.datasets import ADE20KDataset
from mmseg.models import SegDataPreProcessor

from onecopy import vision
from sample_sets import SETS
from sampled import PixelErrors, answering, assert_sampled_alike, distance, each_sample

ROOT = SETS / "semantic/ade20k"
CONFIG = Config.fromfile(
    Path(mmseg.__file__).with_name(".mim") / "configs/pspnet/pspnet_r50-d8_4xb4-80k_ade20k-512x512.py"
)
RANDOM = [f"numpy.random.{name}" for name in ("uniform", "randint", "random_sample")]


def theirs_of(pipeline):
    prefixes = {"img_path": "images", "seg_map_path": "annotations"}
    with DefaultScope.overwrite_default_scope("mmseg"):
        return ADE20KDataset(data_root=str(ROOT), data_prefix=prefixes, pipeline=pipeline)


def ours_of(**options):
    dataset = vision.Segmentation(ROOT / "images", ROOT / "annotations", reduce_zero_label=True)
    return vision.recipes.semantic(dataset, **options)


def answers_of(draws):
    """It would run out of answers, or leave some, if it judged a crop otherwise than we did."""
    answers, changes = [], {}
    for name, values in draws:
        if name == "factor":
            answers.append((values[0] - 0.5) / 1.5)
        elif name in ("refused", "reframe"):
            answers += [int(values[1]), int(values[0])]
        elif name == "levels":
            changes["brightness" if values[0] == 1 else "contrast"] = (
                values[1] if values[0] == 1 else values[0]
            )
        elif name == "hsv":
            changes["hue" if values[1] == 1 else "saturation"] = (
                int(values[0]) if values[1] == 1 else values[1]
            )
    is_contrast_last = list(changes)[-1:] == ["contrast"]

    def of(*names):
        return [answer for name in names for answer in ([1, changes[name]] if name in changes else [0])]

    colour = of("saturation", "hue", "contrast") if is_contrast_last else of("contrast", "saturation", "hue")
    return [*answers, *of("brightness"), int(not is_contrast_last), *colour]


def pairs(normalize):
    theirs = theirs_of(CONFIG.train_pipeline)
    [flip] = [step for step in theirs.pipeline.transforms if type(step).__name__ == "RandomFlip"]
    for batch, row, draws in each_sample(ours_of(normalize=normalize), epochs=20):
        direction = "horizontal" if "flip" in dict(draws) else None
        with (
            patch.object(flip, "_choose_direction", return_value=direction),
            answering(answers_of(draws), *RANDOM),
        ):
            expected = theirs[row]
        yield batch, expected


def test_images_and_label_maps_equal_mmsegmentations():
    errors = PixelErrors()
    for batch, expected in pairs(normalize=False):
        assert distance(batch.label_maps, expected["data_samples"].gt_sem_seg.data) == 0
        errors.add(batch.images[0], expected["inputs"])
    errors.check(mean=0.2, over_two=0.01, most=16)


def test_normalised_batches_equal_what_its_model_makes():
    options = {name: value for name, value in CONFIG.model.data_preprocessor.items() if name != "type"}
    for batch, expected in pairs(normalize=True):
        made = SegDataPreProcessor(**options)(
            {name: [value] for name, value in expected.items()}, training=True
        )
        assert distance(batch.label_maps, made["data_samples"][0].gt_sem_seg.data) == 0
        assert (batch.images - made["inputs"]).abs().mean() < 1 / 57


def test_evaluation_equals_mmsegmentations():
    for batch, expected in zip(
        ours_of(train=False, normalize=False), theirs_of(CONFIG.test_pipeline), strict=True
    ):
        assert distance(batch.images[0], expected["inputs"]) <= 1


def test_samples_are_distributed_alike():
    def summary(image, labels):
        return [
            *image.shape[1:],
            *image.float().mean((1, 2)).tolist(),
            float(image.float().std()),
            len(labels.unique()),
        ]

    ours, theirs = ours_of(normalize=False), theirs_of(CONFIG.train_pipeline)
    np.random.seed(0)
    samples = (theirs[i % len(theirs)] for i in range(400))
    assert_sampled_alike(
        [summary(batch.images[0], batch.label_maps) for _ in range(400 // len(theirs)) for batch in ours],
        [summary(each["inputs"], each["data_samples"].gt_sem_seg.data) for each in samples],
    )
