"""`--fast` beside the loaders of timm and of RF-DETR."""

import random
import shutil

import pytest
import torch
from rfdetr.datasets.coco import CocoDetection, make_coco_transforms_square_div_64
from rfdetr.training.module_data import GradAccumAlignedDataset
from rfdetr.utilities.tensors import collate_fn
from timm.data import FastCollateMixup, create_dataset, create_loader
from timm.data.loader import fast_collate
from torch.utils.data import DataLoader

from accelerators import stand_in
from fast_runs import check_distribution, check_evaluation, obstacle, summary, taken_over
from onecopy._fast.comparison import difference
from onecopy._integrations.rfdetr.table import RfDetr
from onecopy._integrations.torchvision.table import TimmFolder
from sample_sets import SETS

pytestmark = pytest.mark.filterwarnings("ignore:RF-DETR has changed")


@pytest.fixture
def timm_loader(tmp_path):
    for at, path in enumerate(sorted((SETS / "coco/train2017").iterdir())):
        (tmp_path / str(at % 3)).mkdir(exist_ok=True)
        shutil.copyfile(path, tmp_path / f"{at % 3}/{path.name}")

    def make(**options):
        return create_loader(
            create_dataset("", str(tmp_path)),
            (3, 64, 64),
            10,
            num_workers=2,
            device=torch.device("cpu"),
            **options,
        )

    return make


@pytest.mark.parametrize(
    ("options", "mistakes"),
    [
        ({"interpolation": "random"}, [{"color_jitter": 0.8}]),
        (
            {
                "auto_augment": "rand-m9-mstd0.5-inc1",
                "re_prob": 0.25,
                "re_mode": "pixel",
                "use_prefetcher": False,
            },
            [],
        ),
        (
            {
                "collate_fn": FastCollateMixup(0.8, 1, mode="elem", num_classes=3),
                "use_multi_epochs_loader": True,
            },
            [],
        ),
    ],
    ids=["its defaults", "DeiT's", "mixing"],
)
def test_timms_samples_are_distributed_alike(timm_loader, options, mistakes):
    def summaries(batch):
        return [summary(image, more=label.ravel()) for image, label in zip(*batch, strict=True)]

    check_distribution(
        lambda **changes: timm_loader(is_training=True, **options, **changes), summaries, mistakes
    )


@pytest.mark.parametrize("use_prefetcher", [True, False])
@pytest.mark.smoke
def test_timms_validation_batches_are_equal(timm_loader, use_prefetcher):
    options = {"interpolation": "bicubic", "use_prefetcher": use_prefetcher}
    check_evaluation(lambda: timm_loader(**options), lambda batch: batch[0], 1 / 255 / 0.224)


def test_a_pinned_batch_of_timms_is_torchs_although_its_samples_are_shuffled_meanwhile(timm_loader):
    def epoch():
        dataset = timm_loader().dataset
        batches = iter(DataLoader(dataset, 10, num_workers=1, collate_fn=fast_collate, pin_memory=True))
        random.Random(0).shuffle(dataset.reader.samples)
        return list(batches)

    with stand_in():
        expected = epoch()
        with taken_over() as said:
            found = epoch()
        assert all(each.is_pinned() for batch in found for each in batch)
    assert "in its workers" not in said[0]
    assert not difference(found, expected, 1)


@pytest.mark.parametrize("change", ["target_transform", "a label of None", "a label of 0.5"])
def test_labels_that_need_python_get_no_batch_maker(timm_loader, change):
    dataset = timm_loader().dataset
    assert TimmFolder(dataset).batch_maker(fast_collate)
    if change == "target_transform":
        dataset.target_transform = abs
    else:
        dataset.reader.samples[5] = dataset.reader.samples[5][0], None if "None" in change else 0.5
    assert TimmFolder(dataset).batch_maker(fast_collate) is None


def test_timms_seed_comes_from_the_generator_of_its_crop(timm_loader):
    translation, seeds = TimmFolder(timm_loader(is_training=True).dataset), []
    for seed in (1, 1, 2):
        random.seed(seed)
        seeds.append(translation.draw_seed())
    assert seeds[0] == seeds[1] != seeds[2]


def test_another_policy_of_timms_is_named(timm_loader):
    assert "its RandAugment has another list" in obstacle(
        lambda: timm_loader(is_training=True, auto_augment="rand-m9").loader
    )


def rf_detr_loader(split, resolution=128):
    steps = make_coco_transforms_square_div_64(
        split, resolution, multi_scale=True, skip_random_resize=True, num_windows=2
    )
    dataset = CocoDetection(
        SETS / "coco/train2017",
        SETS / "coco/annotations/instances_train2017.json",
        steps,
        remap_category_ids=True,
    )
    if split == "train":
        dataset = GradAccumAlignedDataset(dataset, 16)
    return torch.utils.data.DataLoader(
        dataset, 4, shuffle=split == "train", collate_fn=collate_fn, num_workers=2
    )


def test_rf_detrs_samples_are_distributed_alike():
    def summaries(batch):
        pairs = zip(batch[0].tensors, batch[1], strict=True)
        return [
            summary(image, own["boxes"], own["labels"], [own["area"].sum().round()]) for image, own in pairs
        ]

    check_distribution(lambda **changes: rf_detr_loader("train", **changes), summaries, [{"resolution": 160}])


@pytest.mark.smoke
def test_rf_detrs_validation_batches_are_equal():
    check_evaluation(lambda: rf_detr_loader("val"), lambda batch: batch[0].tensors, 1 / 255 / 0.224)


def test_an_edited_box_changes_rf_detrs_fingerprint_of_that_record_only():
    dataset = rf_detr_loader("val").dataset
    translation = RfDetr(dataset)
    before = [translation.record_fingerprint(index) for index in range(3)]
    dataset.coco.imgToAnns[dataset.ids[1]][0]["bbox"][0] += 1
    assert [translation.record_fingerprint(index) == before[index] for index in range(3)] == [
        True,
        False,
        True,
    ]
