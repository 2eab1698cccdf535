"""`--fast` gives Ultralytics' own values on odd data, or leaves the sample or the loader to it."""

import random

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, PngImagePlugin
from torch.utils.data import DataLoader
from ultralytics.data.augment import MixUp
from ultralytics.utils.instance import Instances

from fast_runs import assert_same_but_for_images, check_evaluation, fast, obstacle, taken_over
from mutants.campaign import check_a_few
from mutants.of_ultralytics import subjects
from onecopy import _core, vision
from onecopy.vision._frameworks.ultralytics import UltralyticsAffine
from sample_photos import photo, settle
from yolo_shapes import STILL, dataset_of, step_of, write_shapes

TASKS = ["detect", "segment", "pose", "obb"]


def loader_of(dataset, workers=0, size=3):
    return DataLoader(dataset, size, num_workers=workers, collate_fn=dataset.collate_fn)


@pytest.mark.parametrize("rect", [False, True])
@pytest.mark.parametrize(
    ("task", "workers"), [pytest.param("pose", 1, marks=pytest.mark.smoke), *((task, 0) for task in TASKS)]
)
def test_ground_truth_is_its_own_to_the_bit_where_boxes_overhang_or_have_no_area(
    tmp_path, task, workers, rect
):
    dataset = dataset_of(write_shapes(tmp_path, task), task, "val", rect=rect)
    next(label for label in dataset.labels if len(label["cls"]))["bboxes"][0, 2] = 0
    check_evaluation(lambda: loader_of(dataset, workers), lambda batch: batch["img"])


def test_validation_in_place_of_workers_leaves_the_trainers_generator_alone(tmp_path):
    dataset = dataset_of(write_shapes(tmp_path, "detect"), "detect", "val")
    before = random.getstate()
    with taken_over():
        assert len(list(loader_of(dataset, 1))) == 3
    assert random.getstate() == before


def assert_same_training_sample(ours, theirs):
    """Each is a batch of one. The masks of equally large instances may be numbered in either order."""
    assert list(ours) == list(theirs)
    own, expected = (batch["bboxes"][:, :2].sum(1).argsort() for batch in (ours, theirs))
    torch.testing.assert_close(ours["bboxes"][own], theirs["bboxes"][expected], rtol=0, atol=1e-4)
    assert ours["cls"][own].tolist() == theirs["cls"][expected].tolist()
    torch.testing.assert_close(ours["img"], theirs["img"], rtol=0, atol=2)
    if "keypoints" in theirs:
        visible = (batch["keypoints"] * (batch["keypoints"][..., 2:] > 0) for batch in (ours, theirs))
        torch.testing.assert_close(*visible, rtol=0, atol=1e-4)
    if "masks" in theirs:
        assert ((ours["masks"] > 0) != (theirs["masks"] > 0)).sum() <= 2
        assert ((ours["sem_masks"] != theirs["sem_masks"]) & (theirs["masks"] > 0)).sum() <= 2


@pytest.mark.parametrize("task", ["detect", pytest.param("segment", marks=pytest.mark.smoke), "pose", "obb"])
def test_a_training_sample_has_its_values_where_no_draw_matters(tmp_path, task):
    dataset = dataset_of(write_shapes(tmp_path, task), task, **{**STILL, "fliplr": 1.0, "flipud": 1.0})
    step_of(dataset, "RandomPerspective").scale = (1.37, 1.37)
    theirs = list(loader_of(dataset, size=1))
    with taken_over():
        ours = list(loader_of(dataset, 1, size=1))
    for pair in zip(ours, theirs, strict=True):
        assert_same_training_sample(*pair)


@pytest.mark.smoke
def test_mutants_are_caught_and_rewrites_stay_native(tmp_path):
    check_a_few(subjects(tmp_path)["warp"], 4)


def test_images_lie_as_opencv_reads_them(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'
    in_text = PngImagePlugin.PngInfo()
    in_text.add_text("Raw profile type exif", f"\nexif\n{len(exif.tobytes())}\n{exif.tobytes().hex()}")
    plain = {"1a.jpg": {"exif": exif}, "1b.png": {"exif": exif}}
    disputed = {"1c.jpg": {"xmp": xmp}, "4a.png": {"pnginfo": in_text}, "7a.webp": {"exif": exif}}
    write_shapes(tmp_path, "detect")
    for files, is_native in (plain, True), (disputed, False):
        for name, saving in files.items():
            photo(96, 80).save(tmp_path / "images" / name, **saving)
        settle()
        dataset = dataset_of(tmp_path, "detect", "val")
        theirs = list(loader_of(dataset))
        with fast() as said:
            ours = list(loader_of(dataset))
        assert "runs on native threads" in said[0]
        assert any("its orientation is not in plain EXIF" in line for line in said) != is_native
        for own, expected in zip(ours, theirs, strict=True):
            assert_same_but_for_images(own, expected, own["img"])
            torch.testing.assert_close(own["img"], expected["img"], rtol=0, atol=1)


def with_sidecar(dataset):
    np.save(dataset.npy_files[4], np.zeros((8, 8, 3), np.uint8))


def with_sidecars_elsewhere(dataset):
    dataset.npy_files = [path.parent.parent / path.name for path in dataset.npy_files]
    with_sidecar(dataset)


def with_an_image_of_its_own(dataset):
    dataset.ims[4], dataset.im_hw0[4], dataset.im_hw[4] = np.zeros((96, 96, 3), np.uint8), (96, 96), (96, 96)


def with_partners_from_elsewhere(dataset):
    other = dataset_of(dataset.npy_files[0].parent.parent, "detect")
    dataset.transforms.insert(1, MixUp(other, step_of(dataset, "RandomPerspective"), p=0.5))


def with_one_outline(dataset):
    label = dataset.labels[0]
    label["segments"] = [np.array([(0.1, 0.1), (0.5, 0.2), (0.3, 0.6)], np.float32)] * len(label["cls"])


def without_its_warp(dataset):
    dataset.transforms.transforms.pop(0)


def with_grey_images(dataset):
    dataset.cv2_flag = 0


OBSTACLES = {
    with_sidecar: "4.npy in place of the image",
    with_sidecars_elsewhere: "0.npy, which lies beside none of its images",
    with_an_image_of_its_own: "it holds images that are not those of its files",
    with_partners_from_elsewhere: "its MixUp has another dataset to take partners from",
    with_one_outline: "only some of its boxes have outlines",
    without_its_warp: "no RandomPerspective",
    with_grey_images: "cv2_flag=0",
}


@pytest.mark.parametrize("edit", OBSTACLES, ids=lambda edit: edit.__name__)
def test_an_edit_that_the_threads_cannot_follow_is_named(tmp_path, edit):
    dataset = dataset_of(write_shapes(tmp_path, "detect"), "detect", **{**STILL, "fliplr": 0.5})
    with taken_over():
        next(iter(loader_of(dataset)))
    edit(dataset)
    with fast() as said:
        iter(loader_of(dataset))
    assert "No table takes it" in said[0]
    assert OBSTACLES[edit] in said[0]


def test_a_ram_cache_that_was_filled_before_is_followed_unless_it_was_edited(tmp_path):
    dataset = dataset_of(write_shapes(tmp_path, "detect"), "detect", "val", cache="ram")
    with taken_over():
        next(iter(loader_of(dataset)))
    dataset.ims = [255 - dataset.ims[row] for row in range(len(dataset))]
    assert "images that are not those of its files" in obstacle(lambda: loader_of(dataset))


def test_a_patched_method_of_instances_leaves_the_loader_to_it(tmp_path, monkeypatch):
    dataset = dataset_of(write_shapes(tmp_path, "detect"), "detect", **STILL)
    with taken_over():
        next(iter(loader_of(dataset)))
    monkeypatch.setattr(Instances, "clip", lambda *arguments, **options: None)
    assert "overrides or patches the library's code" in obstacle(lambda: loader_of(dataset))


@pytest.mark.parametrize("degrees", [0, 45])
def test_a_box_with_no_area_is_left_to_it_only_where_a_turn_would_give_it_one(tmp_path, degrees):
    dataset = dataset_of(write_shapes(tmp_path, "detect"), "detect", **STILL, degrees=degrees)
    dataset.labels[1] |= {"cls": np.ones((1, 1), np.float32), "bboxes": np.float32([(0.5, 0.5, 0, 0.8)])}
    with fast() as said:
        counts = [
            len(batch["cls"])
            for batch in DataLoader(dataset, 1, sampler=[1] * 20, collate_fn=dataset.collate_fn)
        ]
    assert "runs on native threads" in said[0]
    assert any(counts) == any("a box has no area" in line for line in said) == bool(degrees)


@pytest.mark.parametrize(
    ("manner", "outline", "box"),
    [
        ("ULTRALYTICS", [0, 10, 10, 4, 20, 12, 16, 40], [0, 4, 20, 32]),
        ("ULTRALYTICS_BY_POINTS", [0, 10, 10, 4, 20, 12, 16, 40], [0, 4, 20, 12]),
        ("ULTRALYTICS_BY_INNER_POINTS", [0, 10, 10, 4, 20, 12, 16, 40], [10, 4, 20, 12]),
        ("ULTRALYTICS_BY_POINTS", [-5, 10, 10, -4, 40, 12, 16, 20, 12, 15], [0, 0, 32, 20]),
        ("ULTRALYTICS_BY_INNER_POINTS", [-5, 10, 10, -4, 40, 12, 16, 20, 12, 15], [12, 15, 16, 20]),
    ],
)
def test_older_releases_fit_a_box_to_the_points_in_view(tmp_path, manner, outline, box):
    photo(32, 32).save(tmp_path / "a.png")
    record = {
        "file_name": str(tmp_path / "a.png"),
        "annotations": [{"segmentation": [outline], "category_id": 0}],
    }
    warp = UltralyticsAffine(tight_boxes=True).in_manner(_core.AffineManner[manner])
    [batch] = vision.Pipeline(vision.Records([record]), transforms=[warp], batch_size=1)
    assert batch.boxes[0].tolist() == [box]
