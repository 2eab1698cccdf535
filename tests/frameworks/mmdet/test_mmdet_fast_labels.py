"""Under `--fast`, mmdetection's rules decide which instances are kept, ignored and clipped."""

import collections

import numpy as np
import pytest
import torch
from mmdet.datasets import BaseDetDataset, MultiImageMixDataset
from mmengine.dataset import pseudo_collate
from mmengine.registry import init_default_scope
from PIL import Image

from fast_runs import fast, obstacle, taken_over

init_default_scope("mmdet")
TRIANGLE = [8, 8, 40, 8, 40, 40]
PACK = {"type": "PackDetInputs"}
FLIP = {"type": "RandomFlip", "prob": 1.0}
RESIZE = {"type": "Resize", "scale": (101, 67), "keep_ratio": True}
STRETCH = {"type": "Resize", "scale": (37, 90)}
PAD = {"type": "Pad", "size": (128, 128)}
WHOLE_CROP = {"type": "RandomCrop", "crop_size": (200, 200), "allow_negative_crop": True}
FIXED_MIXUP = {"type": "MixUp", "img_scale": (48, 48), "ratio_range": (1.0, 1.0), "flip_ratio": 1.0}


def instance(box=(8.1, 8.2, 40.3, 40.7), **more):
    return {"bbox": list(box), "bbox_label": 1, "ignore_flag": 0, "mask": [TRIANGLE], **more}


ODD_BOXES = [
    instance(),
    instance((20, 10, 20, 30)),
    instance((-6.5, -3, 12, 9)),
    instance((50, 30, 70.25, 52)),
    instance((70, 10, 80, 20), bbox_label=2),
    instance((0, 0, 0, 0), ignore_flag=2),
]
ODD_MASKS = [
    instance(mask=[TRIANGLE, [1, 1, 5, 5]]),
    instance(mask=[[8, 8, 40, 40]]),
    instance(mask=[[*TRIANGLE, 3]]),
    instance(mask=[]),
    instance(mask=[[8, 8, 40, 40, 8.01, 8]]),
    instance(mask={"size": [48, 64], "counts": [100, 30, 48 * 64 - 130]}),
    instance(mask={"size": [48, 64], "counts": [48 * 64]}),
    instance(mask={"size": [48, 64], "counts": b"PP3"}),
    instance(segmentation=[[0, 0, 9, 0, 9, 9]]),
]


class Listed(BaseDetDataset):
    def __init__(self, infos, **options):
        self.infos = infos
        super().__init__(**options)

    def load_data_list(self):
        return self.infos


@pytest.fixture
def dataset_of(tmp_path):
    path = tmp_path / "image.png"
    Image.new("RGB", (64, 48), (200, 120, 40)).save(path)

    def make(instance_lists, steps, *, with_mask=False, outer=None, **more):
        infos = [
            {"img_path": str(path), "img_id": number, "instances": instances, **more}
            for number, instances in enumerate(instance_lists)
        ]
        steps = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": with_mask}, *steps]
        if outer is None:
            return Listed(infos, pipeline=[*steps, PACK])
        return MultiImageMixDataset(Listed(infos, pipeline=steps), [*outer, PACK])

    return make


def labels_of(data):
    found = [data.img_id]
    for part in (data.gt_instances, data.ignored_instances):
        found += [part.bboxes.tensor.tolist(), part.labels.tolist()]
        found += [[np.flatnonzero(mask).tolist() for mask in part.masks]] if "masks" in part else []
    return found


def loaded(dataset, batch_size=None):
    loader = torch.utils.data.DataLoader(dataset, batch_size or len(dataset), collate_fn=pseudo_collate)
    return [labels_of(data) for batch in loader for data in batch["data_samples"]]


def check_equal(dataset):
    expected = loaded(dataset)
    with taken_over():
        assert loaded(dataset) == expected


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [FLIP, PAD],
        pytest.param([RESIZE, FLIP, PAD], marks=pytest.mark.smoke),
        [FLIP, WHOLE_CROP, RESIZE],
        [{"type": "Expand", "ratio_range": (1, 1), "prob": 1}],
        [RESIZE, {"type": "FilterAnnotations", "keep_empty": False}],
    ],
)
def test_boxes_without_area_or_outside_the_image_are_equal_to_the_bit(dataset_of, steps):
    check_equal(dataset_of([ODD_BOXES, []], steps))


@pytest.mark.parametrize(
    "steps",
    [[FLIP], [FLIP, RESIZE], [FLIP, RESIZE, STRETCH], [RESIZE, {"type": "YOLOXHSVRandomAug"}, FLIP, PAD]],
)
def test_broken_masks_are_ignored_and_empty_ones_are_kept(dataset_of, steps):
    check_equal(dataset_of([ODD_MASKS], steps, with_mask=True))


def test_a_mixups_partner_goes_through_the_inner_datasets_steps(dataset_of):
    check_equal(dataset_of([ODD_BOXES], [FLIP], outer=[FIXED_MIXUP]))


def test_a_mixup_whose_partners_may_lose_their_boxes_is_left_alone(dataset_of):
    dataset = dataset_of([ODD_BOXES], [WHOLE_CROP], outer=[FIXED_MIXUP])
    assert "partners that may lose all their boxes" in obstacle(
        lambda: torch.utils.data.DataLoader(dataset, collate_fn=pseudo_collate)
    )


@pytest.mark.parametrize("odd", [instance((40, 8, 8, 40)), instance(bbox_label=-1), instance(bbox_label=1.5)])
def test_an_instance_that_the_threads_would_misread_is_left_to_mmdetection(dataset_of, odd):
    dataset = dataset_of([*[[instance()]] * 7, [odd]], [FLIP])
    expected = loaded(dataset)
    with fast() as said:
        assert loaded(dataset) == expected
    assert "native threads" in said[0]


def test_an_instance_that_mmdetection_cannot_read_raises_as_it_would(dataset_of):
    dataset = dataset_of([*[[instance()]] * 7, [{"bbox": [1, 1, 9, 9], "bbox_label": 0}]], [FLIP])
    with fast(), pytest.raises(KeyError, match="ignore_flag"):
        loaded(dataset)


def test_a_crop_that_leaves_no_box_takes_another_sample(dataset_of):
    # The crop always keeps the first box, and the second in 1 of its 45 x 29 places.
    lists = [[instance((0, 0, 64, 48))], [instance((0, 0, 1, 1), bbox_label=2)]] * 100
    dataset = dataset_of(lists, [{"type": "RandomCrop", "crop_size": (20, 20)}])
    with taken_over():
        samples = loaded(dataset, 50)
    assert all(labels == [1 + image_id % 2] for image_id, _, labels, *_ in samples)
    assert sum(image_id % 2 for image_id, *_ in samples) < 5
    assert [image_id for image_id, *_ in samples[::2]] == list(range(0, 200, 2))


def test_a_filter_refuses_only_a_sample_that_it_empties(dataset_of):
    lists = [[instance()], [], [instance((5, 5, 5.5, 9))]] * 40
    with taken_over():
        samples = loaded(dataset_of(lists, [{"type": "FilterAnnotations"}]), 60)
    kinds = [image_id % 3 for image_id, *_ in samples]
    assert (set(kinds[::3]), set(kinds[1::3])) == ({0}, {1})
    assert collections.Counter(kinds[2::3]).keys() == {0, 1}


def test_a_mixing_dataset_crops_the_same_image_again(dataset_of):
    crop = {"type": "RandomCrop", "crop_size": (40, 40)}
    with taken_over():
        samples = loaded(dataset_of([[instance((0, 0, 18, 8))]] * 60, [], outer=[crop]))
    assert [(image_id, labels) for image_id, _, labels, *_ in samples] == [(at, [1]) for at in range(60)]
