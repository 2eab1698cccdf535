"""Masks beside pycocotools', and keypoints and crowds."""

import json
import re

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from shapely import Polygon, box

import onecopy
from onecopy import vision
from sample_coco import noise, write_coco
from sample_sets import SETS
from sampled import distance, with_params

pytestmark = pytest.mark.filterwarnings("ignore:onecopy.*masks with no area", "ignore:__array__")
WIDTH, HEIGHT = 41, 30
TRIANGLE = [[5, 5, 35, 8, 20, 28]]
coordinates = st.one_of(
    st.integers(-20, 60), st.integers(-200, 600).map(lambda n: n / 10), st.floats(-300, 300)
)
polygons = st.lists(st.tuples(coordinates, coordinates), min_size=3, max_size=7).map(
    lambda p: [*np.ravel(p).tolist()]
)
sizes = st.tuples(st.integers(1, 100), st.integers(1, 100))


def pipeline_of(folder, annotations, transforms=(), categories=({"id": 1},), **options):
    noise(WIDTH, HEIGHT).save(folder / "a.png")
    image = {"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}
    common = {"image_id": 1, "category_id": 1, "bbox": [0, 0, WIDTH, HEIGHT]}
    path = write_coco(folder, [image], [common | each for each in annotations], categories)
    return vision.Pipeline(vision.Detection(path, folder), transforms, output="numpy", **options)


def painted(parts, height=HEIGHT, width=WIDTH):
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(parts, height, width)))


@settings(max_examples=80)
@given(st.lists(st.lists(polygons, min_size=1, max_size=3), min_size=5, max_size=5))
def test_any_polygons_give_pycocotools_pixels(tmp_path, segmentations):
    [batch] = pipeline_of(tmp_path, [{"segmentation": each} for each in segmentations], masks="bits")
    expected = [mask for mask in map(painted, segmentations) if mask.any()]
    assert np.array_equal(batch.masks[0], np.reshape(expected, (-1, HEIGHT, WIDTH)))
    assert len(batch.boxes[0]) == len(expected)


@given(sizes, sizes, st.sampled_from(["pillow", "opencv"]), st.integers(0, 99))
def test_both_kinds_of_runs_are_resized_as_each_library_does(tmp_path, crop, size, interpolation, seed):
    mask = (np.random.default_rng(seed).random((HEIGHT, WIDTH)) < seed / 100).astype(np.uint8)
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=0))
    plain = np.diff(changes, prepend=0, append=mask.size).tolist()
    packed = coco_mask.encode(np.asfortranarray(mask))["counts"].decode()
    annotations = [
        {"segmentation": {"size": [HEIGHT, WIDTH], "counts": counts}} for counts in (plain, packed)
    ]
    transforms = [
        vision.RandomCrop(crop),
        vision.Resize(size),
        vision.RandomFlip(1),
        vision.RandomExpand((1, 2), prob=1),
    ]
    pipeline = pipeline_of(
        tmp_path, annotations, transforms, masks="bits", interpolation=interpolation, seed=seed
    )
    [(batch, [params])] = with_params(pipeline)
    _, left, top, width, height = params["steps"][0]
    mask = mask[top : top + height, left : left + width]
    if interpolation == "pillow":
        mask = np.array(Image.fromarray(mask).resize(size[::-1], Image.Resampling.NEAREST))
    else:
        mask = cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST)
    _, left, top, width, height = params["steps"][-1]
    mask = np.pad(mask[:, ::-1], [(-top, height + top - size[0]), (-left, width + left - size[1])])
    assert np.array_equal(batch.masks[0], np.array([mask, mask])[: 2 * mask.any()])


def test_masks_and_crowds_equal_pycocotools():
    path = SETS / "coco/annotations/instances_train2017.json"
    coco, crowds = COCO(path), 0
    dataset = vision.Detection(path, SETS / "coco/train2017")
    for batch in vision.Pipeline(dataset, masks="bits", crowds=True, batch_size=4, output="numpy"):
        for image_id, masks, flags in zip(batch.image_ids, batch.masks, batch.crowds, strict=True):
            expected = [
                (mask, a["iscrowd"]) for a in coco.imgToAnns[image_id] if (mask := coco.annToMask(a)).any()
            ]
            assert flags.tolist() == [flag for _, flag in expected]
            assert all(np.array_equal(ours, mask) for ours, (mask, _) in zip(masks, expected, strict=True))
            crowds += flags.sum()
    assert crowds == 5


def test_a_crop_clips_polygons_and_quietly_drops_what_it_leaves_out(tmp_path, recwarn):
    pipeline = pipeline_of(
        tmp_path,
        [{"segmentation": TRIANGLE, "bbox": [5, 5, 30, 23]}],
        [vision.RandomCrop(7)],
        masks="polygons",
    )
    kept = 0
    for _, [params] in with_params(pipeline, 100):
        [batch] = pipeline
        [(_, left, top, *_)] = params["steps"]
        expected = Polygon(np.reshape(TRIANGLE, (-1, 2)) - (left, top)) & box(0, 0, 7, 7)
        ours = [Polygon(parts[0].reshape(-1, 2)) for parts in batch.polygons[0]]
        assert len(ours) == len(batch.boxes[0]) == (expected.area > 0)
        assert all(polygon.hausdorff_distance(expected) < 1e-9 for polygon in ours)
        kept += len(ours)
    assert 0 < pipeline.stats()["cropped_out"] == 100 - kept < 100
    assert not recwarn


def test_a_mask_with_no_area_is_counted_and_a_huge_one_is_quick(tmp_path):
    shapes = [[[1, 1, 5, 5]], [[-1e300, -1e300, 1e300, -1e300, 0, 1e300]]]
    pipeline = pipeline_of(tmp_path, [{"segmentation": each} for each in shapes], masks="bits")
    with pytest.warns(RuntimeWarning, match=r"masks with no area.*stats\(\)\['empty_masks'\]"):
        [batch] = pipeline
    assert (batch.masks[0].shape, batch.masks[0].all(), pipeline.stats()["empty_masks"]) == (
        (1, HEIGHT, WIDTH),
        True,
        1,
    )


@pytest.mark.parametrize(
    "names", [["nose", "left_eye", "right_eye"], ["Tail", "LEar", "REar"], ["l", "paw l", "paw R"]]
)
def test_a_flip_swaps_left_and_right_keypoints(tmp_path, names):
    categories = [{"id": 1, "keypoints": names}, {"id": 2}]
    annotations = [
        {"keypoints": [20, 1, 2, 9, 5, 1, 7, 7, 0]},
        {"keypoints": [0, 0, 2] * 3},
        {"category_id": 2},
    ]
    transforms = [vision.CenterCrop((30, 39)), vision.Resize((60, 78)), vision.RandomFlip(1)]
    [batch] = pipeline_of(tmp_path, annotations, transforms, categories, keypoints=True)
    assert batch.keypoints[0][0].tolist() == [[39, 3, 2], [0, 0, 0], [61, 11, 1]]
    assert distance(batch.keypoints[0][1:], np.zeros((2, 3, 3))) == 0


@pytest.mark.parametrize(
    ("annotation", "options", "message"),
    [
        ({}, {"masks": "bits"}, "segmentation: expected polygons or RLE, found none"),
        ({"segmentation": []}, {"masks": "bits"}, "leave out masks="),
        (
            {"segmentation": [[1, 2, 3, "a"]]},
            {"masks": "bits"},
            "expected lists of x, y pairs, found an item that is no finite number",
        ),
        (
            {"segmentation": [[1, 2, 3, None, 5, 6]]},
            {"masks": "bits"},
            "found an item that is no finite number",
        ),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, {"masks": "bits"}, "found a list of 7 numbers"),
        (
            {"segmentation": {"size": [41, 30], "counts": [1230]}},
            {"masks": "bits"},
            "size: expected [30, 41], found [41, 30]",
        ),
        (
            {"segmentation": {"size": [30, 41], "counts": [9, 9]}},
            {"masks": "bits"},
            "expected runs of 1230 pixels in all, found 18",
        ),
        (
            {"segmentation": {"size": [30, 41], "counts": "~"}},
            {"masks": "bits"},
            'counts: expected RLE, found "~"',
        ),
        ({"segmentation": {"size": [30, 41], "counts": [1230]}}, {"masks": "polygons"}, 'Pass masks="bits"'),
        ({"keypoints": [1, 2, 2]}, {"keypoints": ["a", "b"]}, "keypoints: expected 6 numbers, found 3"),
        ({"iscrowd": 1, "bbox": None}, {"crowds": True}, "bbox: expected a list of 4 numbers"),
    ],
)
def test_bad_label_is_named_before_the_first_batch(tmp_path, annotation, options, message):
    with pytest.raises(onecopy.Error, match=rf"coco.json: \$.annotations\[0\]\..*{re.escape(message)}"):
        pipeline_of(tmp_path, [annotation], **options)
    sound = {"bbox": [1, 1, 5, 5]}  # since crowds alone are refused
    assert len(pipeline_of(tmp_path, [annotation, sound])) == 1


def test_keypoints_need_names(tmp_path):
    with pytest.raises(onecopy.Error, match='no category lists its "keypoints"'):
        pipeline_of(tmp_path, [], keypoints=True)


def test_torchvisions_mask_and_keypoint_models_train_on_a_batch():
    from torchvision.models import detection

    path = SETS / "coco/annotations/person_keypoints_train2017.json"
    assert len(json.loads(path.read_text())["categories"][0]["keypoints"]) == 17
    pipeline = vision.Pipeline(
        vision.Detection(path, SETS / "coco/train2017"), [vision.ResizeShortestEdge(64)], batch_size=2,
        masks="bits", keypoints=True, skip_empty=True, first_label=1, then=vision.Batch.to_torchvision,
    )  # fmt: skip
    backbone = torch.nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    anchors = detection.rpn.AnchorGenerator(((16, 32),))
    for kind, loss in ((detection.MaskRCNN, "loss_mask"), (detection.KeypointRCNN, "loss_keypoint")):
        model = kind(backbone, 2, min_size=64, rpn_anchor_generator=anchors, box_batch_size_per_image=8)
        assert 0 < model(*next(iter(pipeline)))[loss].item() < 100
