"""`Batch.to_*` on batches that were made by hand, edited or moved."""

import concurrent.futures
import dataclasses
import math
import os

import numpy as np
import pytest
import torch

import onecopy
from onecopy import vision
from onecopy.vision import _frameworks
from systems import needs_linux

CONVERTERS = [vision.Batch.to_ultralytics, vision.Batch.to_detr, vision.Batch.to_torchvision]


def by_hand(**changes):
    """Returns three images of 10 x 20, of which the second has no instance and the third is padded."""
    maps = np.zeros((3, 2, 2), np.int32)
    maps[0] = [[0, 1], [2, 2]]
    maps[2, 0, 0] = 1
    boxes = [[[0, 0, 10, 5], [10, 5, 20, 10]], np.zeros((0, 4)), [[2, 1, 4, 3]]]
    fields = {
        "images": np.full((3, 3, 10, 20), 51, np.uint8),
        "sizes": np.array([[10, 20], [10, 20], [4, 8]]),
        "original_sizes": np.array([[20, 40], [10, 20], [8, 16]]),
        "image_ids": [7, "b", 9],
        "boxes": [np.array(each, np.float32) for each in boxes],
        "labels": [np.array(each, np.int64) for each in ([3, 5], [], [4])],
        "instance_maps": maps,
    }
    return vision.Batch(**fields | changes)


def crowded(count=400):
    """Returns a batch with every field, each of them large enough for torch to work on in parallel."""
    rng, images = np.random.default_rng(0), 24

    def instances(*shape):
        return [rng.random((count, *shape), np.float32) * 60 for _ in range(images)]

    return vision.Batch(
        images=rng.integers(256, size=(images, 3, 128, 128), dtype=np.uint8),
        sizes=np.array([[128, 16], [4, 128], [128, 128]] * (images // 3)),
        original_sizes=np.full((images, 2), 99),
        image_ids=list(range(images)),
        boxes=instances(4),
        labels=[rng.integers(80, size=count) for _ in range(images)],
        crowds=[each > 30 for each in instances()],
        keypoints=instances(17, 3),
        oriented_boxes=instances(4, 2),
        instance_maps=rng.integers(count + 1, size=(images, 64, 64), dtype=np.int32),
        masks=[
            rng.integers(256, size=(count, height, width // 8), dtype=np.uint8)
            for height, width in [[128, 16], [4, 128], [1, 128]] * (images // 3)
        ],
    )


def tensors_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def test_a_batch_made_by_hand_gets_ultralytics_targets():
    made = by_hand().to_ultralytics()
    assert made["cls"].tolist() == [[3], [5], [4]]
    assert made["batch_idx"].tolist() == [0, 0, 2]
    expected = [[0.25, 0.25, 0.5, 0.5], [0.75, 0.75, 0.5, 0.5], [0.15, 0.2, 0.1, 0.2]]
    np.testing.assert_allclose(made["bboxes"], expected, rtol=1e-6)
    assert made["sem_masks"].tolist() == [[[5, 3], [5, 5]], [[0, 0], [0, 0]], [[4, 4], [4, 4]]]
    assert (made["masks"].dtype, made["im_file"], made["ori_shape"][2]) == (
        torch.uint8,
        ("7", "b", "9"),
        (8, 16),
    )


def test_a_batch_made_by_hand_gets_detr_targets():
    _, is_padding, targets = by_hand().to_detr()
    assert is_padding.sum((1, 2)).tolist() == [0, 0, 200 - 32]
    assert not is_padding[2, :4, :8].any()
    assert [len(each["boxes"]) for each in targets] == [2, 0, 1]
    assert targets[1]["image_id"] == "b"
    assert {name: value.tolist() for name, value in targets[2].items()} == {
        "boxes": [[0.375, 0.5, 0.25, 0.5]],
        "labels": [4],
        "image_id": [9],
        "area": [4],
        "iscrowd": [0],
        "orig_size": [8, 16],
        "size": [4, 8],
    }


def test_an_oriented_box_has_its_longer_side_first():
    corners = np.array([[[8, 1], [12, 1], [12, 9], [8, 9]]], np.float32)
    batch = by_hand(oriented_boxes=[corners.repeat(2, 0), corners[:0], np.roll(corners, 1, 1)])
    np.testing.assert_allclose(
        batch.to_ultralytics()["bboxes"], [[0.5, 0.5, 0.4, 0.4, math.pi / 2]] * 3, 1e-6
    )


def test_an_edit_after_one_conversion_reaches_the_next():
    batch = by_hand().to("cpu")
    batch.to_ultralytics()
    batch.labels[2].numpy()[:] = 8
    batch.boxes[0] = batch.boxes[0].flip(0)
    made = batch.to_ultralytics()
    assert (made["cls"][2], made["sem_masks"][2].max(), made["bboxes"][0, 0]) == (8, 8, 0.75)


@pytest.mark.parametrize("convert", CONVERTERS)
def test_an_instance_that_was_dropped_from_one_field_only_is_refused(convert):
    batch = by_hand()
    batch.boxes[0] = batch.boxes[0][:1]
    with pytest.raises(onecopy.InputError, match=r"have \[1, 0, 1\] boxes, but \[2, 0, 1\] labels"):
        convert(batch)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"original_sizes": None}, "Give the batch original_sizes="),
        ({"instance_maps": np.ones((3, 2, 2), np.int32)}, "more instances than it has boxes"),
        (
            {"masks": [np.ones((count, 10, 20), np.uint8) for count in (2, 0, 1)]},
            "not packed. Make them bool",
        ),
    ],
)
def test_a_field_that_cannot_be_converted_is_named(changes, message):
    batch = by_hand(**changes)
    with pytest.raises(onecopy.InputError, match=message):
        batch.to_detr() if "masks" in changes else batch.to_ultralytics()


@pytest.mark.parametrize("convert", CONVERTERS)
def test_nothing_is_read_back_from_a_device(convert):
    """A tensor on "meta" has no values, so anything that would wait for a GPU raises."""
    batch = crowded(5)
    on_cpu, on_device = tensors_in(convert(batch)), tensors_in(convert(batch.to("meta")))
    assert all(each.is_meta for each in on_device)
    assert [(each.shape, each.dtype) for each in on_device] == [(each.shape, each.dtype) for each in on_cpu]


@pytest.mark.parametrize("has_oriented_boxes", [True, False])
@pytest.mark.parametrize("convert", CONVERTERS)
def test_a_device_computes_what_the_cpu_does(convert, has_oriented_boxes, monkeypatch):
    batch = crowded() if has_oriented_boxes else dataclasses.replace(crowded(), oriented_boxes=None)
    expected = tensors_in(convert(batch))
    for name in ("tensors", "samples", "detr", "torchvision", "ultralytics"):
        monkeypatch.setattr(getattr(_frameworks, name), "is_on_cpu", lambda tensor: False)
    for found, wanted in zip(tensors_in(convert(batch)), expected, strict=True):
        assert torch.equal(found, wanted)


@needs_linux("/proc")
@pytest.mark.parametrize("convert", CONVERTERS)
def test_no_converter_starts_torchs_threads(convert):
    def threads_started_by(work):
        """Each thread that calls torch gets OpenMP threads of its own, when it first needs them."""
        torch.set_num_threads(2)
        before = set(os.listdir("/proc/self/task"))
        work()
        return len(set(os.listdir("/proc/self/task")) - before)

    batch, threads = crowded(), torch.get_num_threads()
    try:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            assert pool.submit(threads_started_by, lambda: convert(batch)).result() == 0
            assert pool.submit(threads_started_by, lambda: torch.ones(100_000) * 2).result() == 1
    finally:
        torch.set_num_threads(threads)
