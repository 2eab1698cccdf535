"""`--fast` beside the loaders of timm and of RF-DETR."""

import random
import re
import shutil

import pytest
import torch
from PIL import PngImagePlugin
from rfdetr.datasets import _torchvision as own
from rfdetr.datasets.coco import CocoDetection, make_coco_transforms_square_div_64
from rfdetr.datasets.transforms import Normalize
from rfdetr.training.module_data import GradAccumAlignedDataset, _worker_init_fn
from rfdetr.utilities.tensors import collate_fn, make_collate_fn
from timm.data import FastCollateMixup, create_dataset, create_loader
from timm.data.loader import fast_collate
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import onecopy
from accelerators import stand_in
from fast_runs import check_distribution, check_evaluation, fast, obstacle, summary, taken_over
from gpu_runs import check_table, why_on_cpu
from mutants import of_rfdetr, of_timm
from mutants.campaign import check_a_few
from onecopy._integrations.torchvision.table import TimmFolder
from rf_detr_sets import coco_of, turned
from sample_sets import SETS
from stand_in_torch import GpuTensor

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


def test_timms_seeded_sampler_keeps_each_epochs_order(timm_loader):
    def labels():
        loader, epochs = timm_loader(is_training=True, sampler_seed=7), []
        for epoch in (3, 4, 3):
            loader.sampler.set_epoch(epoch)
            epochs.append([batch[1].tolist() for batch in loader])
        return epochs

    expected = labels()
    with taken_over():
        assert labels() == expected
    assert expected[0] != expected[1]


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
    torch.testing.assert_close(found, expected, rtol=0, atol=1)
    assert [(type(each), each[1].tolist()) for each in found] == [
        (type(each), each[1].tolist()) for each in expected
    ]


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
            summary(image, target["boxes"], target["labels"], [target["area"].sum().round()])
            for image, target in pairs
        ]

    check_distribution(lambda **changes: rf_detr_loader("train", **changes), summaries, [{"resolution": 160}])


def assert_same_samples(ours, theirs, **tolerances):
    """Without tolerances, the targets must be equal to the bit."""
    assert len(ours) == len(theirs) > 0
    for (image, target), (expected_image, expected) in zip(ours, theirs, strict=True):
        assert list(target) == list(expected)
        torch.testing.assert_close(target, expected, **{"rtol": 0, "atol": 0, **tolerances})
        torch.testing.assert_close(image, expected_image, rtol=0, atol=2.01 / 255 / 0.224)


def samples_of(dataset):
    return [sample for batch in DataLoader(dataset, 4, collate_fn=list) for sample in batch]


def finished(*steps):
    return own.Compose([*steps, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), Normalize()])


PLAIN_FILES = {f"{number}.jpg": ((61 + 7 * number, 83 - 9 * number), {}) for number in range(4)}


@pytest.mark.smoke
@pytest.mark.parametrize(
    "resize", [own.Resize((112, 112)), own.RandomResize([50], max_size=63)], ids=["square", "shortest edge"]
)
def test_rf_detrs_ground_truth_is_its_own_to_the_bit(tmp_path, resize):
    stock = rf_detr_loader("val").dataset
    stock._transforms = finished(resize)
    for dataset in stock, coco_of(tmp_path, finished(resize), PLAIN_FILES):
        theirs = samples_of(dataset)
        with taken_over():
            assert_same_samples(samples_of(dataset), theirs)


def test_rf_detrs_images_are_turned_as_it_turns_them(tmp_path):
    exif = turned(6)
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="8"/></x:xmpmeta>'
    in_text = PngImagePlugin.PngInfo()
    in_text.add_text("Raw profile type exif", f"\nexif\n{len(exif.tobytes())}\n{exif.tobytes().hex()}")
    savings = {
        **{f"exif.{ending}": {"exif": exif} for ending in ("jpg", "png", "webp")},
        **{f"xmp.{ending}": {"xmp": xmp} for ending in ("jpg", "webp")},
        "text.png": {"pnginfo": in_text},
    }
    files = {**PLAIN_FILES, **{name: ((90, 50), saving) for name, saving in savings.items()}}
    dataset = coco_of(tmp_path, finished(own.Resize((32, 32))), files)
    theirs = samples_of(dataset)
    with fast() as said:
        assert_same_samples(samples_of(dataset), theirs)
    assert "runs on native threads" in said[0]


@pytest.mark.parametrize("flips", [0, 1])
@pytest.mark.parametrize("crops", [False, True])
def test_a_crop_makes_each_area_that_of_its_box_even_if_it_keeps_the_whole_image(tmp_path, crops, flips):
    resize = own.RandomSizedCrop((64, 64), (48, 48)) if crops else own.Resize((48, 48))
    steps = finished(resize, own.RandomHorizontalFlip(flips))
    dataset = coco_of(tmp_path, steps, {"a.png": ((64, 64), {})})
    theirs = samples_of(dataset)
    with taken_over():
        assert_same_samples(samples_of(dataset), theirs, rtol=1e-3, atol=1e-6)


def test_with_a_draft_the_original_size_is_that_at_which_rf_detr_decodes(tmp_path):
    files = {"a.jpg": ((131, 70), {}), "b.jpg": ((301, 299), {}), "c.png": ((131, 70), {}), **PLAIN_FILES}
    dataset = coco_of(
        tmp_path, finished(own.Resize((32, 32)), own.RandomHorizontalFlip()), files, draft_size=32
    )
    theirs = [target["orig_size"].tolist() for _, target in samples_of(dataset)]
    with taken_over():
        assert [target["orig_size"].tolist() for _, target in samples_of(dataset)] == theirs


@pytest.mark.parametrize("change", [{"category_id": 99}, {"bbox": [1, 2, 3]}, {"area": None}])
def test_an_annotation_that_rf_detr_refuses_raises_its_error(tmp_path, change):
    dataset = coco_of(tmp_path, finished(own.Resize((32, 32))), PLAIN_FILES)
    dataset.coco.imgToAnns[dataset.ids[1]][2].update(change)
    with pytest.raises((KeyError, TypeError, ValueError)) as expected:
        samples_of(dataset)
    with fast() as said, pytest.raises(expected.type, match=re.escape(str(expected.value))):
        samples_of(dataset)
    assert "runs on native threads" in said[0]


def test_without_workers_an_edited_box_counts_from_the_next_batch(tmp_path):
    dataset = coco_of(tmp_path, finished(own.Resize((32, 32))), PLAIN_FILES)
    with taken_over():
        batches = iter(DataLoader(dataset, 1, collate_fn=list))
        next(batches)
        dataset.coco.imgToAnns[dataset.ids[1]][0]["bbox"][0] += 1
        assert_same_samples(next(batches), [dataset[1]])


@pytest.mark.parametrize(
    ("library", "name"), [(of_timm, "train"), (of_rfdetr, "val")], ids=["timm", "RF-DETR"]
)
def test_mutants_are_caught_and_rewrites_are_not(tmp_path, library, name):
    check_a_few(library.subjects(tmp_path)[name])


@pytest.mark.smoke
def test_timms_images_are_rendered_on_the_gpu(timm_loader):
    options = {"is_training": True, "auto_augment": "rand-m9-mstd0.5-inc1"}
    check_table(lambda: timm_loader(**options).loader, lambda batch: batch[:1])
    mixing = FastCollateMixup(0.8, 1, num_classes=3)
    assert "FastCollateMixup" in why_on_cpu(lambda: timm_loader(collate_fn=mixing, **options).loader)


class TensorsOnStandIn(torch.overrides.TorchFunctionMode):
    """RF-DETR's collate_fn makes its batch on the device of its first image."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if getattr((options or {}).get("device"), "type", None) != "cuda":
            return function(*arguments, **options or {})
        return function(*arguments, **options | {"device": "cpu"}).as_subclass(GpuTensor)


@pytest.mark.parametrize("is_stored", [False, True], ids=["pycocotools", "stored"])
@pytest.mark.smoke
def test_rf_detrs_images_are_rendered_on_the_gpu_from_the_labels_that_workers_would_have(is_stored):
    def batches():
        dataset = rf_detr_loader("val").dataset
        if is_stored:
            dataset.coco = onecopy.COCO(SETS / "coco/annotations/instances_train2017.json")
        options = {"collate_fn": make_collate_fn(48), "worker_init_fn": _worker_init_fn, "pin_memory": True}
        iterator = iter(DataLoader(dataset, 4, num_workers=1, **options))
        for annotation in dataset.coco.loadAnns(dataset.coco.getAnnIds(dataset.ids[:12])):
            annotation["area"] = 1
        for _ in range(3):
            with TensorsOnStandIn():
                batch = next(iterator)
            yield batch

    with stand_in():
        check_table(batches, lambda batch: batch[0].decompose())
