"""The three grades of fault in docs/formats.md."""

import warnings

import numpy as np
import pytest

import onecopy
from onecopy import vision
from sample_coco import write_coco
from sample_formats import BOX, batches, instances, write_image

IMAGE = {"id": 1, "file_name": "a.png", "width": 40, "height": 20}
RING = [10, 5, 30, 5, 30, 15, 10, 15]
SOUND = {"image_id": 1, "category_id": 1, "bbox": [10, 5, 20, 10], "segmentation": [RING]}


def dataset_of(folder, annotations, images=(IMAGE,)):
    write_image(folder / "a.png")
    return vision.Detection(write_coco(folder, images, annotations))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("image", "annotation"),
    [
        ({"width": "40", "height": "20"}, {}),
        ({"width": -1, "height": -1}, {}),
        ({"width": 40.0, "height": None}, {}),
        ({}, {"bbox": ["10", "5.0", " 20", 10], "iscrowd": "0", "category_id": "1", "image_id": "1"}),
        ({}, {"bbox": None}),
        ({}, {"bbox": [], "segmentation": RING}),
        ({}, {"bbox": None, "segmentation": {"size": [20, 40], "counts": [205] + [10, 10] * 19 + [10, 205]}}),
    ],
)
def test_what_has_one_plain_meaning_is_read(tmp_path, image, annotation):
    [batch] = batches(dataset_of(tmp_path, [SOUND | annotation], [IMAGE | image]), masks="bits")
    assert (batch.boxes[0].tolist(), batch.masks[0].sum()) == ([BOX], 200)


@pytest.mark.parametrize(
    "fault", [{"bbox": [float("inf")] * 4}, {"category_id": 9}, {"segmentation": [[1]]}, {"segmentation": []}]
)
def test_what_spoils_an_instance_raises_or_is_dropped_and_counted(tmp_path, fault):
    dataset = dataset_of(tmp_path, [SOUND | fault, SOUND])
    with pytest.raises(onecopy.InputError, match=r"\$\.annotations\[0\].* on_error='skip'"):
        vision.Pipeline(dataset, masks="bits")
    with pytest.warns(RuntimeWarning, match=r"skipped 1 of 2 annotations.*\$\.annotations\[0\]") as said:
        [batch] = pipeline = vision.Pipeline(dataset, masks="bits", on_error="skip")
    assert (batch.boxes[0].tolist(), pipeline.stats()["bad_annotations"], len(said)) == ([BOX], 1, 1)


def test_what_spoils_an_image_raises_or_is_dropped_and_counted(tmp_path):
    write_image(tmp_path / "a.png")
    dataset = vision.Detection(write_coco(tmp_path, [{"id": 2}, IMAGE], [SOUND]), tmp_path)
    with pytest.warns(RuntimeWarning, match="1 of 2 images"):
        [batch] = pipeline = vision.Pipeline(dataset, on_error="skip")
    assert (batch.image_ids, pipeline.stats()["bad_images"]) == ([1], 1)
    with pytest.raises(onecopy.InputError, match="none of its 1 images can be used"):
        vision.Pipeline(vision.Detection(write_coco(tmp_path, [{"id": 2}]), tmp_path), on_error="skip")


def test_boxes_in_fractions_are_refused(tmp_path):
    with pytest.raises(onecopy.InputError, match="If they are fractions"):
        vision.Pipeline(dataset_of(tmp_path, [SOUND | {"bbox": [0.2, 0.2, 0.5, 0.5]}]))


def test_a_mask_that_a_resize_loses_is_not_the_files_fault(tmp_path):
    dataset = dataset_of(tmp_path, [SOUND | {"segmentation": [[9, 9, 11, 9, 11, 11, 9, 11]]}])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        [batch] = pipeline = vision.Pipeline(dataset, [vision.Resize((2, 4))], masks="bits")
    assert (len(batch.boxes[0]), pipeline.stats()["too_small"], pipeline.stats()["empty_masks"]) == (0, 1, 0)


def test_swapped_sides_are_an_error_that_says_so(tmp_path):
    with pytest.raises(onecopy.ImageError, match="swap the record's width and height"):
        batches(dataset_of(tmp_path, [SOUND], [IMAGE | {"width": 20, "height": 40}]))


def test_edits_to_an_objects_indexes_count(tmp_path):
    write_image(tmp_path / "a.png")
    annotations = [SOUND | {"id": number, "image_id": number} for number in range(4)]
    coco = onecopy.COCO(write_coco(tmp_path, [IMAGE | {"id": number} for number in range(4)], annotations))
    del coco.imgs[3], coco.anns[2]
    coco.imgToAnns[0].clear()
    assert instances(vision.Detection(coco, tmp_path)) == [[], [(0, BOX)], []]


def test_records_are_read_as_torchvision_writes_them_or_warned_of(tmp_path):
    write_image(tmp_path / "a.png")
    assert instances(vision.Records([{"file_name": "a.png", "boxes": [BOX], "labels": [3]}], tmp_path)) == [
        [(3, BOX)]
    ]
    with pytest.warns(RuntimeWarning, match="'gt_bboxes', which the pipeline does not read"):
        vision.Records([{"file_name": "a.png", "gt_bboxes": [BOX]}], tmp_path)


def test_what_is_found_does_not_depend_on_the_threads(tmp_path):
    odd = {5000: {"image_id": 0}, 9000: {"bbox": []}, 17_000: {"category_id": 9}, 19_000: {"iscrowd": 1}}
    annotations = [
        {**SOUND, "segmentation": [], "image_id": 1 + row // 8000, **odd.get(row, {})}
        for row in range(20_000)
    ]
    dataset = dataset_of(tmp_path, annotations, [IMAGE | {"id": number} for number in range(1, 5)])

    def found(threads):
        with pytest.raises(onecopy.InputError, match=r"annotations\[9000\]"):
            vision.Pipeline(dataset, threads=threads)
        with pytest.warns(RuntimeWarning) as said:
            count = len(vision.Pipeline(dataset, threads=threads, on_error="skip", skip_empty=True))
        totals, faults = dataset._native.validate_for_check(
            dataset._contents.labels_to_inspect(), np.zeros((0, 2), np.int32), 3, threads
        )
        return count, totals.usable_boxes, totals.crowds, faults, [str(each.message) for each in said]

    assert found(1)[:3] == (3, {0: 19_996}, 1)
    assert found(1) == found(4)
