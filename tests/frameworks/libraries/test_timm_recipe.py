"""The timm recipe beside timm's own transforms, which are given what we drew."""

import random
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import FastCollateMixup, create_transform
from timm.data.auto_augment import rand_augment_transform
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode

from onecopy import vision
from sample_sets import SETS
from sampled import PixelErrors, answering, assert_sampled_alike, distance, each_sample

POLICY = "rand-m9-mstd0.5-inc1"
MEAN, STD = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])[:, :, None, None]
FILTERS = [Image.BILINEAR, Image.BICUBIC]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    shutil.copytree(SETS / "coco/train2017", root / "thing")
    return root


def levels_of(image):
    return np.round(np.asarray(image) * STD + MEAN)


def augmented(policy, image, draws):
    by_name = {op.name.removesuffix("Increasing").removesuffix("Rel"): op for op in policy.ops}
    for name, values in draws:
        if op := by_name.get(name):
            amount, strength, resample = values
            sign = amount > (1 if name in ("Color", "Contrast", "Brightness", "Sharpness") else 0)
            with (
                patch("random.random", side_effect=[0, 0 if sign else 1]),
                patch("random.gauss", return_value=10 * strength),
                patch("random.choice", return_value=FILTERS[int(resample)]),
            ):
                image = op(image)
    return image


@pytest.mark.parametrize("magnitude", [3, 9])
def test_each_operation_of_randaugment_equals_timms(photos, magnitude):
    step = vision.RandAugment(
        1, magnitude, style="timm", magnitude_std=0.5, fill=(124, 116, 104), resample=["bilinear", "bicubic"]
    )
    policy, theirs = (
        rand_augment_transform(POLICY, {"img_mean": (124, 116, 104)}),
        ImageFolder(photos),
    )
    seen = set()
    for batch, row, draws in each_sample(vision.Pipeline(vision.ImageFolder(photos), [step]), epochs=6):
        assert distance(batch.images[0].permute(1, 2, 0), augmented(policy, theirs[row][0], draws)) <= 1, (
            draws
        )
        seen.add(draws[0][0])
    assert len(seen - {"Identity"}) == len(policy.ops)


def test_error_of_the_whole_recipe(photos):
    crop, flip, policy, *finish = create_transform(
        224, is_training=True, auto_augment=POLICY, interpolation="random"
    ).transforms
    theirs, errors = ImageFolder(photos), PixelErrors()
    for batch, row, draws in each_sample(
        vision.recipes.timm(vision.ImageFolder(photos), randaugment=9), epochs=8
    ):
        drawn = dict(draws)
        left, top, width, height = map(int, drawn["reframe"])
        mode = [InterpolationMode.BILINEAR, InterpolationMode.BICUBIC][int(drawn["resize"][2])]
        with (
            patch.object(crop, "get_params", return_value=(top, left, height, width)),
            answering([mode], "random.choice"),
        ):
            image = crop(theirs[row][0])
        flip.p = float("flip" in drawn)
        image = augmented(policy, flip(image), draws)
        for step in finish:
            image = step(image)
        errors.add(levels_of(batch.images[0]), levels_of(image))
        assert batch.labels.tolist() == [theirs.targets[row]]
    # Posterize and Solarize make a large step of a difference of one.
    errors.check(mean=0.2, over_two=0.005)


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_mixing_equals_timms(photos, kind):
    dataset, resize = vision.ImageFolder(photos), vision.Resize(224)
    plain = [
        (batch.images[0], int(batch.labels[0]))
        for batch in vision.Pipeline(dataset, [resize], output="numpy")
    ]
    collate = FastCollateMixup(label_smoothing=0, num_classes=len(dataset.categories))
    step = vision.MixUp(0.8) if kind == "mixup" else vision.CutMix(1)
    for batch, row, draws in each_sample(vision.Pipeline(dataset, [resize, step])):
        drawn = dict(draws)
        share, *centre = (
            drawn.get("mixup") or [values for name, values in draws if name == "cut"][int(drawn["cutmix"][0])]
        )
        with (
            patch.object(collate, "_params_per_batch", return_value=(share, kind == "cutmix")),
            answering(map(int, centre[::-1]), "numpy.random.randint"),
        ):
            images, targets = collate([plain[row], plain[drawn["partner"][0]]])
        assert distance(batch.images[0], images[0]) <= 1
        assert distance(batch.soft_labels[0], targets[0]) < 1e-6


def test_evaluation_equals_timms(photos):
    theirs = ImageFolder(photos, create_transform(224, interpolation="bicubic"))
    for batch, (image, _) in zip(
        vision.recipes.timm(vision.ImageFolder(photos), train=False), theirs, strict=True
    ):
        assert distance(levels_of(batch.images[0]), levels_of(image)) <= 1


@pytest.mark.parametrize(("randaugment", "policy"), [(None, None), (9, POLICY)])
def test_samples_are_distributed_alike(photos, randaugment, policy):
    transform = create_transform(
        64, is_training=True, auto_augment=policy, interpolation="random", re_prob=0.5, re_mode="pixel"
    )
    theirs = ImageFolder(photos, transform)
    ours = vision.recipes.timm(vision.ImageFolder(photos), size=64, randaugment=randaugment, erasing=0.5)
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)

    def summary(image):
        return [
            *image.mean((1, 2)).tolist(),
            float(image.std()),
            float(image.diff().abs().mean()),
            float(image.std(0).mean()),
        ]

    assert_sampled_alike(
        [summary(batch.images[0]) for _ in range(20) for batch in ours],
        [summary(theirs[i][0]) for _ in range(20) for i in range(len(theirs))],
    )
