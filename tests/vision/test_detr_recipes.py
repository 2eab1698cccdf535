"""The DETR and RT-DETR recipes beside the torchvision operations that they call, given what we drew.

Neither trainer is on a package index.
"""

from unittest.mock import patch

import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from onecopy import vision
from sample_sets import SETS
from sampled import PixelErrors, assert_sampled_alike, distance, each_sample

STD = torch.tensor([58.395, 57.12, 57.375])[:, None, None]
DISTORT, ZOOM, CROP = v2.RandomPhotometricDistort(), v2.RandomZoomOut(), v2.RandomIoUCrop()


@pytest.fixture
def photos():
    return vision.Detection(SETS / "coco/annotations/instances_train2017.json", SETS / "coco/train2017")


def opened(photos, row):
    record = photos[row]
    image = Image.open(SETS / "coco/train2017" / record["file_name"]).convert("RGB")
    kept = [each for each in record["annotations"] if not each["iscrowd"]]
    boxes = torch.tensor([each["bbox"] for each in kept], dtype=torch.float32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    boxes = v2.functional.clamp_bounding_boxes(
        tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=image.size[::-1])
    )
    return image, {"boxes": boxes, "labels": torch.tensor([each["category_id"] for each in kept])}


def assert_same_targets(photos, batch, expected):
    images, _, [target] = batch.to_detr()
    height, width = expected["boxes"].canvas_size
    centres = v2.ConvertBoundingBoxFormat("CXCYWH")(expected["boxes"]) / torch.tensor([width, height] * 2)
    assert [photos.categories[label]["id"] for label in target["labels"]] == expected["labels"].tolist()
    assert distance(target["boxes"], centres) * max(images.shape) < 0.001


def given(step, params, sample):
    with (
        patch.object(step, "make_params", return_value=params),
        patch("torch.rand", return_value=torch.zeros(1)),
    ):
        return step(*sample)


def distortion_of(draws):
    drawn = dict(draws)
    changes = [name for name, _ in draws if name in ("contrast", "saturation", "hue")]
    return {
        **{
            f"{name}_factor": drawn.get(name, [None])[0]
            for name in ("brightness", "contrast", "saturation", "hue")
        },
        "contrast_before": changes[:1] == ["contrast"],
        "channel_permutation": list(map(int, drawn["channels"])) if "channels" in drawn else None,
    }


def rt_detr_sample(sample, draws):
    sample = given(DISTORT, distortion_of(draws), sample)
    for left, top, width, height in (map(int, values) for name, values in draws if name == "reframe"):
        image, target = sample
        if left <= 0 and top <= 0 and width >= image.width and height >= image.height:
            padding = [-left, -top, width + left - image.width, height + top - image.height]
            sample = given(ZOOM, {"padding": padding}, sample)
        else:
            centres = (target["boxes"][:, :2] + target["boxes"][:, 2:]) / 2 - torch.tensor([left, top])
            inside = ((centres > 0) & (centres < torch.tensor([width, height]))).all(1)
            sample = given(
                CROP,
                {"top": top, "left": left, "height": height, "width": width, "is_within_crop_area": inside},
                sample,
            )
    flip = v2.RandomHorizontalFlip(float("flip" in dict(draws)))
    # Without the clamp it drops a box on the edge that its float32 resize has moved 0.0001 past it.
    ending = [v2.Resize((640, 640)), v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes()]
    return v2.Compose([v2.SanitizeBoundingBoxes(), flip, *ending])(*sample)


@pytest.mark.parametrize("stop_epoch", [0, 71])
def test_rt_detr_equals_torchvisions_steps(photos, stop_epoch):
    errors, sides = PixelErrors(), set()
    for batch, row, draws in each_sample(vision.recipes.rt_detr(photos, stop_epoch=stop_epoch), epochs=2):
        image, target = rt_detr_sample(opened(photos, row), draws)
        assert_same_targets(photos, batch, target)
        sides.add(side := batch.images.shape[-1])
        resized = torch.nn.functional.interpolate(v2.functional.pil_to_tensor(image)[None].float(), side)
        errors.add(batch.images * 255, resized)
    assert sides == (set(range(480, 801, 32)) if stop_epoch else {640})
    errors.check(mean=0.2, over_two=1e-4, most=3 if stop_epoch else 1)


def test_a_batch_of_rt_detr_has_one_size(photos):
    for batch in vision.recipes.rt_detr(photos, batch_size=8, size=128):
        assert batch.sizes.unique().tolist() == [batch.images.shape[-1]]


def test_rt_detr_samples_are_distributed_alike(photos):
    steps = [
        DISTORT,
        ZOOM,
        v2.RandomApply([CROP], 0.8),
        v2.SanitizeBoundingBoxes(),
        v2.RandomHorizontalFlip(),
    ]
    theirs = v2.Compose([*steps, v2.Resize((64, 64)), v2.SanitizeBoundingBoxes(), v2.PILToTensor()])
    ours = vision.recipes.rt_detr(photos, size=64, multi_scale=False)
    torch.manual_seed(0)

    def summary(image, boxes):
        return [len(boxes), *boxes.sum(0).round().tolist(), *image.float().mean((1, 2)).tolist()]

    samples = (theirs(*opened(photos, row)) for _ in range(8) for row in range(len(photos)))
    assert_sampled_alike(
        [summary(batch.images[0] * 255, batch.boxes[0]) for _ in range(16) for batch in ours],
        [summary(image, target["boxes"].data) for image, target in samples],
    )


@pytest.mark.parametrize("train", [True, False])
def test_detr_equals_torchvisions_steps(photos, train):
    once, twice = PixelErrors(), PixelErrors()
    finish = v2.Compose(
        [
            v2.PILToTensor(),
            v2.ToDtype(torch.float32, True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    for batch, row, draws in each_sample(vision.recipes.detr(photos, train=train)):
        sample, done = opened(photos, row), set()
        for name, values in draws:
            done.add(name)
            if name == "flip":
                sample = v2.RandomHorizontalFlip(1)(*sample)
            elif name == "shortest edge":
                shorter, longer = sorted(sample[0].size)
                is_last = "reframe" not in dict(draws) or "reframe" in done
                limit = (
                    round(1333 * shorter / longer)
                    if is_last and longer / shorter * values[0] > 1333
                    else values[0]
                )
                sample = v2.Resize(int(limit))(*sample)
            elif name == "reframe":
                left, top, width, height = map(int, values)
                assert 384 <= min(width, height) <= max(width, height) <= 600
                image, boxes = (
                    v2.functional.crop(each, top, left, height, width)
                    for each in (sample[0], sample[1]["boxes"])
                )
                kept = (boxes[:, 2:] > boxes[:, :2]).all(1)
                sample = (
                    image,
                    {"boxes": tv_tensors.wrap(boxes[kept], like=boxes), "labels": sample[1]["labels"][kept]},
                )
        assert_same_targets(photos, batch, sample[1])
        (twice if "reframe" in dict(draws) else once).add(batch.images[0] * STD, finish(sample[0]) * STD)
    once.check(mean=0.2, most=1)
    if train:
        twice.check(mean=0.3, most=2)


def test_detr_masks_its_padding(photos):
    batch = next(iter(vision.recipes.detr(photos, batch_size=4)))
    images, is_padding, targets = batch.to_detr()
    assert (is_padding == (images == 0).all(1)).all()
    assert [int((~each).sum()) for each in is_padding] == [int(each["size"].prod()) for each in targets]
