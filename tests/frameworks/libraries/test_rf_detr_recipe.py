"""The RF-DETR recipe beside its own dataset, whose random functions answer with what we drew."""

import pytest
import torch
from rfdetr.datasets.coco import CocoDetection, make_coco_transforms_square_div_64

from onecopy import vision
from sample_sets import SETS
from sampled import PixelErrors, answering, assert_sampled_alike, distance, each_sample

pytestmark = pytest.mark.filterwarnings("ignore:RF-DETR has changed")
FILES = SETS / "coco/annotations/instances_train2017.json", SETS / "coco/train2017"
STD = torch.tensor([58.395, 57.12, 57.375])[:, None, None]


def both(train):
    """As RF-DETR Small trains."""
    transforms = make_coco_transforms_square_div_64(
        "train" if train else "val",
        512,
        multi_scale=True,
        expanded_scales=True,
        skip_random_resize=True,
        num_windows=2,
    )
    return vision.recipes.rf_detr(vision.Detection(*FILES), train=train), CocoDetection(
        *FILES[::-1], transforms
    )


def answers_of(draws):
    drawn, answers = dict(draws), [0]
    if "reframe" in drawn:
        [shorter], (width, height, _) = (
            drawn["shortest edge"],
            next(values for name, values in draws if name == "resize"),
        )
        left, top, side, _ = drawn["reframe"]
        answers = [1, (shorter - 400) // 100, side, *[top] * (height > side), *[left] * (width > side)]
    return map(torch.tensor, [*answers, float("flip" not in drawn)])


@pytest.mark.parametrize("train", [True, False])
def test_images_and_targets_equal_rf_detrs(train):
    (ours, theirs), once, twice = both(train), PixelErrors(), PixelErrors()
    for batch, _, draws in each_sample(ours, epochs=2):
        with answering(answers_of(draws) if train else [], "torch.rand", "torch.randint"):
            image, expected = theirs[theirs.ids.index(batch.image_ids[0])]
        images, _, [target] = batch.to_detr()
        assert [ours.categories[label]["id"] for label in target["labels"]] == expected["labels"].tolist()
        assert distance(target["boxes"], expected["boxes"]) * image.shape[1] < 0.001
        for name in ("image_id", "orig_size", "size"):
            assert target[name].tolist() == expected[name].tolist()
        (twice if "reframe" in dict(draws) else once).add(images[0] * STD, image * STD)
    once.check(mean=0.2, most=1)
    if train:
        twice.check(mean=0.3, most=2)


def test_samples_are_distributed_alike():
    ours, theirs = both(True)
    torch.manual_seed(0)

    def summary(target):
        return [len(target["boxes"]), *target["boxes"].sum(0).mul(100).round().tolist()]

    assert_sampled_alike(
        [summary(batch.to_detr()[2][0]) for _ in range(10) for batch in ours],
        [summary(theirs[i][1]) for _ in range(10) for i in range(len(theirs))],
    )
