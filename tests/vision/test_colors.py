"""Colour steps and policies beside OpenCV, Pillow and torchvision, which are given what we drew."""

import collections

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from torchvision import transforms as tv
from torchvision.transforms.autoaugment import _apply_op

from onecopy import vision
from sample_coco import noise
from sampled import assert_sampled_alike, distance, each_sample

ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
    "sharpness": ImageEnhance.Sharpness,
}


def samples(folder, image, steps, count, **options):
    image.save(folder / "a.png", compress_level=1)
    dataset = vision.Records([{"file_name": "a.png", "label": 0}], folder)
    for batch, _, draws in each_sample(
        vision.Pipeline(dataset, steps, output="numpy", channels_last=True, **options), count
    ):
        yield batch.images[0].transpose(1, 2, 0), draws


@pytest.fixture(scope="module")
def every_colour():
    return Image.fromarray(np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3])


def gradients(width=83, height=57):
    """Unlike noise, it leaves AutoContrast and Equalize something to do."""
    return noise(7, 5).resize((width, height), Image.BICUBIC).point(lambda value: 30 + value * 2 // 3)


def test_hsv_is_within_one_of_opencvs_for_every_colour(tmp_path, every_colour):
    hsv, values = cv2.cvtColor(np.asarray(every_colour), cv2.COLOR_RGB2HSV), np.arange(256)
    for found, [(_, (turn, saturation, value))] in samples(
        tmp_path, every_colour, [vision.RandomHSV(0.5, 0.9, 0.9)], 2
    ):
        tables = (
            np.stack([(values + turn) % 180, values * saturation, values * value], 1)
            .clip(0, 255)
            .astype(np.uint8)
        )
        assert cv2.absdiff(found, cv2.cvtColor(cv2.LUT(hsv, tables[None]), cv2.COLOR_HSV2RGB)).max() <= 1


def test_hue_is_within_one_of_pillows_for_every_colour(tmp_path, every_colour):
    [(found, _)] = samples(tmp_path, every_colour, [vision.ColorJitter(hue=(-0.3, -0.3))], 1)
    assert cv2.absdiff(found, np.asarray(tv.functional.adjust_hue(every_colour, -0.3))).max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (3, 3), (83, 57)])
def test_enhancers_equal_pillows_in_the_order_drawn(tmp_path, size):
    image, orders = noise(*size), set()
    for found, draws in samples(tmp_path, image, [vision.ColorJitter(0.9, 0.9, 0.9, sharpness=2)], 30):
        expected = image
        for name, [factor] in draws:
            expected = ENHANCERS[name](expected).enhance(factor)
        assert distance(found, expected) == 0
        orders.add(tuple(dict(draws)))
    assert len(orders) > 12


@pytest.mark.parametrize("resample", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    "make", [lambda **options: vision.RandAugment(1, 17, **options), vision.TrivialAugment]
)
def test_each_operation_is_within_one_of_torchvisions(tmp_path, make, resample):
    image, seen = gradients(), set()
    for found, [(name, (amount, _, _))] in samples(
        tmp_path, image, [make(fill=(1, 2, 3), resample=resample)], 200
    ):
        magnitude = (
            -amount
            if name.startswith("Translate")
            else amount - 1
            if name in ("Brightness", "Color", "Contrast", "Sharpness")
            else amount
        )
        expected = _apply_op(image, name, magnitude, tv.InterpolationMode(resample), [1, 2, 3])
        # It takes a shear through an angle, which can move a pixel that lies exactly on the edge.
        assert (np.abs(found.astype(int) - expected).max(2) > 1).sum() <= name.startswith("Shear"), (
            name,
            amount,
        )
        seen.add(name)
    assert len(seen) == 14


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (vision.RandAugment(), tv.RandAugment()),
        (vision.TrivialAugment(), tv.TrivialAugmentWide()),
        (vision.ColorJitter(0.4, 1.5, (0.5, 0.7), 0.1), tv.ColorJitter(0.4, 1.5, (0.5, 0.7), 0.1)),
        (vision.RandomErasing(0.7), tv.Compose([tv.PILToTensor(), tv.RandomErasing(0.7), tv.ToPILImage()])),
    ],
    ids=lambda step: type(step).__name__,
)
def test_samples_are_distributed_as_torchvisions(tmp_path, ours, theirs):
    image = gradients()
    torch.manual_seed(0)

    def summary(pixels):
        return np.round(
            [
                *pixels.mean((0, 1)),
                pixels.std(),
                np.abs(pixels.astype(int) - image).mean(),
                (pixels == 0).sum(),
            ],
            1,
        )

    found = [summary(pixels) for pixels, _ in samples(tmp_path, image, [ours], 1500)]
    assert_sampled_alike(found, [summary(np.asarray(theirs(image))) for _ in range(1500)])


def test_colour_steps_keep_the_order_written(tmp_path):
    image, contrast = gradients(), vision.ColorJitter(contrast=(0.5, 0.5))
    crop, fill = vision.CenterCrop((21, 31)), vision.CenterCrop((57, 103), fill=200)
    plain = {
        crop: lambda each: each.crop((26, 18, 57, 39)),
        fill: tv.Pad((10, 0), fill=(200,) * 3),
        contrast: lambda each: ImageEnhance.Contrast(each).enhance(0.5),
    }
    for first, second in ((contrast, crop), (crop, contrast), (contrast, fill), (fill, contrast)):
        [(found, _)] = samples(tmp_path, image, [first, second], 1)
        assert distance(found, plain[second](plain[first](image))) == 0


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("fill", [0, "noise"])
def test_erasing_after_normalize_writes_zeros_or_normal_noise(tmp_path, fill, dtype):
    steps = [
        vision.Normalize(-100, 10, dtype=dtype),
        vision.RandomErasing(1, scale=(0.2, 0.3), ratio=(1, 1), fill=fill),
    ]
    for found, draws in samples(tmp_path, gradients(), steps, 5):
        left, top, width, height = map(int, dict(draws)["erase"])
        part = found[top : top + height, left : left + width].astype(float)
        assert (found < 10).sum() == part.size
        assert (part.mean(), part.std()) == pytest.approx((0, float(fill == "noise")), abs=0.08)


def test_a_step_can_have_a_probability_or_be_chosen(tmp_path):
    choice = vision.RandomChoice(
        [vision.Resize(1), [vision.Resize(9), vision.CenterCrop(2)], []], weights=[1, 3, 0]
    )
    sides = collections.Counter(
        len(found) for found, _ in samples(tmp_path, noise(5, 5), [vision.RandomApply(choice, 0.8)], 1000)
    )
    assert sides == pytest.approx({1: 200, 2: 600, 5: 200}, abs=50)
