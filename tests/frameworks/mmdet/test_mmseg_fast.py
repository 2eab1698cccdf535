"""`--fast` beside mmsegmentation's own loaders, from its stock configs."""

import shutil

import numpy as np
import pytest
from mmseg.datasets import ADE20KDataset, transforms
from PIL import Image

from fast_runs import (
    assert_same_but_for_images,
    check_distribution,
    check_evaluation,
    fast,
    obstacle,
    summary,
    taken_over,
)
from gpu_runs import check_table
from mutants.campaign import check_a_few
from mutants.of_mmseg import LOAD, PACK, loader_of, stock_pipeline, subjects, write_small_copy
from onecopy._fast.iterator import NativeIterator

pytestmark = pytest.mark.timeout(600)
RESIZE = {"type": "Resize", "scale": (200, 120), "keep_ratio": True}
FLIP = {"type": "RandomFlip", "prob": 1.0}
CROP = {"type": "RandomCrop", "crop_size": 64, "cat_max_ratio": 0.75}


def inputs_of(batch):
    return batch["inputs"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_small_copy(tmp_path_factory.mktemp("ade20k"))


@pytest.fixture
def copied(small, tmp_path):
    return shutil.copytree(small, tmp_path / "copy")


def summaries_of(batch):
    for image, sample in zip(batch["inputs"], batch["data_samples"], strict=True):
        labels = sample.gt_sem_seg.data
        counts = labels.ravel().bincount(minlength=256) / labels.numel()
        more = [
            counts[:255].max(),
            counts[255],
            counts[2],
            (counts > 0).sum(),
            sample.flip,
            *sample.scale_factor,
        ]
        yield summary(image, more=[*more, labels[..., :8].float().mean()])


@pytest.mark.parametrize(
    ("resize", "mistakes"),
    [
        ({"type": "RandomResize", "scale": (400, 100), "ratio_range": (0.5, 2.0)}, [{"cat_max_ratio": 0.5}]),
        (
            {
                "type": "RandomChoiceResize",
                "scales": [50, 75, 130],
                "resize_type": "ResizeShortestEdge",
                "max_size": 180,
            },
            [],
        ),
    ],
    ids=["as PSPNet", "as Mask2Former"],
)
def test_training_samples_are_distributed_alike(small, resize, mistakes):
    if "scale" in resize:
        resize = {**resize, "keep_ratio": True}

    def make(**crop):
        rest = [CROP | crop, FLIP | {"prob": 0.5}, {"type": "PhotoMetricDistortion"}]
        return loader_of([*LOAD, resize, *rest, PACK], small, batch_size=3, repeats=100)

    check_distribution(make, summaries_of, mistakes)


@pytest.mark.parametrize(
    "config",
    [
        *(f"_base_/datasets/{name}.py" for name in ("ade20k", "cityscapes", "pascal_voc12_aug")),
        "mask2former/mask2former_r50_8xb2-160k_ade20k-512x512.py",
    ],
)
def test_stock_training_pipelines_need_no_workers(config):
    with taken_over():
        batches = iter(loader_of(stock_pipeline(config, "train")))
        assert isinstance(batches, NativeIterator)
        batch = next(batches)
    assert batch["inputs"][0].shape[1:] == batch["data_samples"][0].gt_sem_seg.shape


@pytest.mark.parametrize("workers", [0, 1])
def test_validation_has_the_files_own_labels(workers):
    pipeline = stock_pipeline("_base_/datasets/ade20k.py", "test")
    check_evaluation(lambda: loader_of(pipeline, workers=workers, test_mode=True), inputs_of)


def test_images_without_labels_are_equal(small):
    check_evaluation(lambda: loader_of([LOAD[0], RESIZE, PACK], small, test_mode=True), inputs_of)


@pytest.mark.smoke
@pytest.mark.parametrize("reduce_zero_label", [False, True])
def test_labels_are_renumbered_and_moved_alike(small, reduce_zero_label):
    classes = ADE20KDataset.METAINFO["classes"]
    options = {"reduce_zero_label": reduce_zero_label, "metainfo": {"classes": classes[17::-1]}}
    steps = [*LOAD, RESIZE, FLIP, {"type": "Pad", "size": (190, 128), "pad_val": 7}, PACK]
    check_evaluation(lambda: loader_of(steps, small, batch_size=3, **options), inputs_of)


@pytest.mark.parametrize(
    "resize",
    [
        RESIZE | {"keep_ratio": False},
        {"type": "ResizeShortestEdge", "scale": 77, "max_size": 1000},
        {"type": "ResizeShortestEdge", "scale": (300, 93), "max_size": 131},
    ],
)
def test_a_batch_of_several_sizes_is_equal(small, resize):
    check_evaluation(lambda: loader_of([*LOAD, resize, PACK], small, batch_size=3), inputs_of)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def with_palette(labels, **options):
    image = Image.fromarray(labels)
    image.putpalette(bytes(range(256))[::-1] * 3)
    return image, options


MASKS = {
    "palette": (True, with_palette),
    "palette of 4 bits": (True, lambda labels: with_palette(labels % 16, bits=4)),
    "palette with transparency": (True, lambda labels: with_palette(labels, transparency=1)),
    "1 bit": (True, lambda labels: (Image.fromarray(labels > 2), {})),
    "16 bits": (True, lambda labels: (Image.fromarray(labels.astype(np.uint16)), {})),
    "EXIF": (True, lambda labels: (Image.fromarray(labels), {"exif": turned(3)})),
    "16 bits past 255": (False, lambda labels: (Image.fromarray(labels.astype(np.uint16) + 300), {})),
    "grey as RGB": (False, lambda labels: (Image.fromarray(labels).convert("RGB"), {})),
    "alpha": (False, lambda labels: (Image.fromarray(labels).convert("LA"), {})),
    "a JPEG inside": (False, lambda labels: (Image.fromarray(labels), {"format": "JPEG"})),
    "another size": (False, lambda labels: (Image.fromarray(labels[::2, ::2]), {})),
}


def assert_alike(make, *, is_native):
    theirs = list(make())
    with fast() as said:
        ours = list(make())
    assert "runs on native threads" in said[0]
    assert (len(said) == 1) == is_native, said
    for own, expected in zip(ours, theirs, strict=True):
        assert_same_but_for_images(own, expected, inputs_of(own))
        assert (own["inputs"][0].int() - expected["inputs"][0]).abs().max() <= 1


@pytest.mark.filterwarnings("ignore:Please pay attention")
@pytest.mark.parametrize("form", MASKS)
def test_a_mask_is_read_as_mmsegmentation_reads_it(copied, form):
    is_native, rewrite = MASKS[form]
    file = sorted(copied.glob("annotations/*"))[1]
    image, options = rewrite(np.array(Image.open(file)))
    image.save(file, **options)
    assert_alike(
        lambda: loader_of([*LOAD, RESIZE, PACK], copied, reduce_zero_label=False), is_native=is_native
    )


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_photo_is_turned_and_its_mask_is_not(copied, orientation):
    file = sorted(copied.glob("images/*"))[1]
    Image.open(file).rotate(90 if orientation == 6 else 180, expand=True).save(file, exif=turned(orientation))
    assert_alike(lambda: loader_of([*LOAD, RESIZE, PACK], copied), is_native=True)


def test_a_record_with_a_rule_of_its_own_keeps_it(small):
    def make():
        loader = loader_of([*LOAD, RESIZE, PACK], small, serialize_data=False)
        loader.dataset.data_list[1]["label_map"] = {0: 9, 2: 0}
        return loader

    assert_alike(make, is_native=False)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([CROP | {"ignore_index": 0}], "ignore_index=0"),
        ([FLIP | {"swap_seg_labels": [(1, 2)]}], "swap_seg_labels=[(1, 2)]"),
        ([{"type": "Pad", "size": (9, 9), "pad_val": {"img": 0, "seg": 0}}], "pad_val="),
        ([{"type": "Pad", "size": (200, 200)}, CROP], "Pad before it"),
        ([{"type": "PhotoMetricDistortion", "saturation_range": (1, 2)}], "saturation_range=(1, 2)"),
        ([{"type": "RandomChoiceResize", "scales": [1, 2], "keep_ratio": True}], "scale=1"),
        ([{"type": "RandomRotate", "prob": 0.5, "degree": 9}], "RandomRotate"),
    ],
)
def test_what_is_in_the_way_is_named(small, steps, words):
    assert words in obstacle(lambda: loader_of([*LOAD, *steps, PACK], small))


def test_a_patched_flip_is_not_passed_over(small, monkeypatch):
    monkeypatch.setattr(transforms.RandomFlip, "_flip_seg_map", lambda self, labels, direction: labels)
    assert "patches" in obstacle(lambda: loader_of([*LOAD, FLIP, PACK], small))


@pytest.mark.smoke
def test_a_few_mutants_are_caught(tmp_path):
    check_a_few(subjects(tmp_path)["flip and pad"])


@pytest.mark.smoke
def test_images_are_rendered_on_the_gpu(small):
    steps = [*LOAD, RESIZE, CROP, FLIP, {"type": "PhotoMetricDistortion"}, PACK]
    check_table(lambda: loader_of(steps, small, batch_size=3, repeats=4), inputs_of)
