"""An Albumentations Compose as a step of the pipeline."""

import albumentations as A
import cv2
import numpy as np
import pytest
from torch.utils.data import Subset

import onecopy
from onecopy import vision
from sample_sets import SETS
from sampled import distance


def opened(kind="instances"):
    dataset = vision.Detection(SETS / f"coco/annotations/{kind}_train2017.json", SETS / "coco/train2017")
    # With an odd side, the two round a centre crop differently.
    even = [at for at, image in enumerate(dataset) if image["width"] % 2 == image["height"] % 2 == 0]
    return Subset(dataset, even[:8])


def run(dataset, steps, **options):
    return list(vision.Pipeline(dataset, steps, output="numpy", **options))


@pytest.mark.parametrize("form", ["pascal_voc", "coco", "yolo", "albumentations"])
@pytest.mark.parametrize("label_fields", [None, ["category", "other"]])
def test_labels_follow_as_they_do_our_own_steps(form, label_fields):
    compose = A.Compose(
        [A.CenterCrop(200, 240), A.VerticalFlip(p=1)],
        bbox_params=A.BboxParams(form, label_fields=label_fields),
    )
    own = [vision.CenterCrop((200, 240)), vision.RandomVerticalFlip(1)]
    options = {"masks": "bits", "crowds": True, "interpolation": "opencv"}
    for found, expected in zip(
        run(opened(), [compose], **options), run(opened(), own, **options), strict=True
    ):
        assert distance(found.images, expected.images) == distance(found.masks[0], expected.masks[0]) == 0
        assert found.labels[0].tolist() == expected.labels[0].tolist()
        assert distance(found.boxes[0], expected.boxes[0]) < 0.001


def test_keypoints_follow():
    compose = A.Compose([A.CenterCrop(200, 200)], A.BboxParams("coco"), A.KeypointParams("xy"))
    found, expected = (
        run(opened("person_keypoints"), [vision.Resize(420), step], keypoints=True)
        for step in (compose, vision.CenterCrop(200))
    )
    for ours, theirs in zip(found, expected, strict=True):
        # Albumentations' image begins at the centre of its first pixel, and it drops points before that.
        is_kept = (theirs.keypoints[0][..., :2] >= 0.5).all(axis=-1, keepdims=True)
        assert distance(ours.keypoints[0], theirs.keypoints[0] * is_kept) < 0.001
    assert 0 < np.concatenate([each.keypoints[0][..., 2] > 0 for each in found]).mean() < 0.8


@pytest.mark.parametrize(
    "step",
    [
        A.HorizontalFlip(),
        A.OneOf([A.Blur(), A.VerticalFlip()]),
        A.Transpose(),
        A.SquareSymmetry(),
        A.Rotate(border_mode=cv2.BORDER_REFLECT_101),
    ],
)
def test_a_mirror_image_is_refused_if_keypoints_have_a_left_and_a_right(step):
    compose = A.Compose([step, A.Affine(scale=(0.9, 1))], A.BboxParams("coco"), A.KeypointParams("xy"))
    with pytest.raises(onecopy.InputError, match=r"does not swap left and right.*vision\.RandomFlip"):
        run(opened("person_keypoints"), [compose], keypoints=True)


def test_a_flip_may_move_keypoints_that_have_no_sides():
    compose = A.Compose([A.HorizontalFlip(p=1)], A.BboxParams("coco"), A.KeypointParams("xy"))
    names = [f"point {at}" for at in range(17)]
    found, expected = (
        run(opened("person_keypoints"), [step], keypoints=names) for step in (compose, vision.RandomFlip(1))
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert distance(ours.keypoints[0], theirs.keypoints[0]) < 0.001


def test_matrices_are_absent_only_if_it_moves_pixels():
    still, moved = (
        run(opened(), [A.Compose([step], A.BboxParams("coco"))])[0] for step in (A.Blur(), A.Rotate())
    )
    assert (still.matrices.tolist(), moved.matrices) == ([np.eye(3).tolist()], None)


def test_label_maps_follow():
    dataset = vision.Segmentation(SETS / "semantic/ade20k/images", SETS / "semantic/ade20k/annotations")
    found, expected = (
        run(dataset, steps) for steps in (A.Compose([A.HorizontalFlip(p=1)]), [vision.RandomFlip(1)])
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert distance(ours.label_maps, theirs.label_maps) == 0


def test_its_draws_depend_on_the_sample_and_not_on_threads():
    compose = A.Compose([A.OneOf([A.GaussNoise(), A.Blur()], p=1), A.RandomBrightnessContrast(p=1)], seed=5)
    state = compose.random_generator.bit_generator.state

    def content(**options):
        batches = run(opened(), [vision.Resize(64), compose], sampler=[0] * 40, masks="polygons", **options)
        return [batch.images.tobytes() for batch in batches]

    alone = content(threads=1)
    assert alone == content(threads=6) != content(seed=1)
    assert (len(set(alone)), compose.random_generator.bit_generator.state) == (40, state)


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (A.Compose([A.OneOf([A.Blur(), A.Rotate()])]), {}, "Give its Compose bbox_params"),
        (A.Compose([A.Rotate()], A.BboxParams("coco")), {"masks": "polygons"}, "cannot move polygons"),
        (A.Blur(), {}, "Put it in a Compose"),
        (A.Compose([A.Normalize()]), {}, "float32 .* Normalize and the conversion to tensors come after it"),
    ],
)
def test_what_would_misplace_labels_is_refused(step, options, message):
    with pytest.raises(onecopy.InputError, match=message):
        run(opened(), [step], **options)
