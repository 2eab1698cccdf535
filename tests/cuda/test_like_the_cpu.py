"""`render_on_device` gives the CPU's bytes. These need no stand-in, so a card can run them too."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onecopy
from gpu_runs import IS_ON_CARD, ON_GPU, assert_same
from onecopy import vision
from onecopy.vision._engine.gpu import opened
from onecopy.vision._transforms import Transform
from sample_formats import stripes, write_semantic
from sample_photos import draw_photos, photo
from sample_scenes import VERSION, write_scenes
from sample_videos import write_moving_boxes

pytestmark = pytest.mark.usefixtures("gpu")
NORMALIZE = vision.Normalize((123.675, 116.28, 103.53), (58.4, 57.1, 57.4))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    draw_photos(folder / "photos", side=100)
    for number in range(12):
        (folder / f"classes/{number % 3}").mkdir(parents=True, exist_ok=True)
        photo(90 + 3 * number, 110 - number, number).save(folder / f"classes/{number % 3}/{number}.jpg")
    return folder


def photos(folder):
    return vision.Detection(folder / "photos/coco.json", folder / "photos")


def classes(folder):
    return vision.ImageFolder(folder / "classes")


def videos(folder):
    (own := folder / "videos").mkdir(exist_ok=True)
    return vision.Video(write_moving_boxes(own), own)


def label_maps(folder):
    if not (folder / "semantic").exists():
        write_semantic(folder / "semantic", [stripes(), stripes(2)])
    return vision.Segmentation(folder / "semantic")


def cameras(folder):
    if not (folder / "scenes").exists():
        write_scenes(folder / "scenes")
    tables = onecopy.NuScenes(VERSION, str(folder / "scenes"), verbose=False)
    return vision.Cameras(tables, channels=["CAM_FRONT"])


def check(make):
    """`make` takes a pipeline's further options. Returns the pipeline that rendered on the GPU."""
    expected, pipeline = list(make()), make(**ON_GPU)
    before = opened(0, decodes=False).counts["batches"]
    for wanted, batch in zip(expected, pipeline, strict=True):
        assert batch.images.is_cuda
        assert_same(vars(batch), vars(wanted))
    figures = pipeline.stats()["gpu"]
    assert not figures["problem"]
    assert not figures["out_of_memory"]
    assert figures["batches"] - before >= len(expected) > 0
    return pipeline


def check_steps(dataset, steps, **options):
    options = {"batch_size": 4, "shuffle": True, "threads": 2, **options}
    return check(functools.partial(vision.Pipeline, dataset, steps, **options))


RECIPES = {
    "detr": (photos, {"batch_size": 1}),
    "imagenet": (classes, {"size": 48}),
    "mask_rcnn": (photos, {"batch_size": 1, "normalize": True}),
    "nuscenes_cameras": (cameras, {"batch_size": 1}),
    "rf_detr": (photos, {"resolution": 64}),
    "rt_detr": (photos, {"size": 128}),
    "rtmdet": (photos, {"size": 64}),
    "selsa": (videos, {"batch_size": 1}),
    "semantic": (label_maps, {"scale": (64, 128), "crop": 48}),
    "timm": (classes, {"size": 48, "randaugment": 9, "erasing": 0.5, "mixup": 0.8, "cutmix": 1.0}),
    "ultralytics": (photos, {"imgsz": 64, "task": "segment", "mixup": 0.5, "copy_paste": 0.5, "degrees": 10}),
    "yolov3": (photos, {"batch_size": 1}),
    "yolox": (photos, {"size": 64}),
}


@pytest.mark.parametrize("train", [True, False], ids=["training", "evaluation"])
@pytest.mark.parametrize("name", vision.recipes.__all__)
def test_every_recipe_gives_the_cpus_batches(folder, name, train):
    dataset, options = RECIPES[name]
    options = {"batch_size": 2, "threads": 1, "train": train, **options}
    dataset = dataset(folder)
    if options["batch_size"] == 1:  # its images are large
        options["sampler"] = [0]
    check(functools.partial(getattr(vision.recipes, name), dataset, **options))


STEPS = [
    vision.CenterCrop((70, 130), fill=(1, 2, 3)),
    vision.ColorJitter(0.4, 0.4, 0.4, 0.1, sharpness=0.5),
    vision.CopyPaste(1.0),
    vision.CutMix(),
    vision.FilterBoxes(5),
    vision.LargeScaleJitter(64),
    vision.Letterbox((60, 90), resample="bicubic"),
    vision.MixUp(1.0),
    vision.Mosaic(40),
    NORMALIZE,
    vision.Pad(32),
    vision.PhotometricDistortion(),
    vision.RandAugment(3, style="timm", resample="bicubic"),
    vision.RandomAffine(30, translate=0.2, scale=(0.5, 1.5), shear=10, perspective=0.001),
    vision.RandomApply([vision.Resize(33)]),
    vision.RandomChoice([[vision.Resize(31, resample="nearest")], [vision.CenterCrop(20)]]),
    vision.RandomCrop(20, up_to=60),
    vision.RandomErasing(0.8, fill=(9, 8, 7)),
    vision.RandomExpand((1, 2), fill=(4, 5, 6)),
    vision.RandomFlip(),
    vision.RandomHSV(0.2),
    vision.RandomIoUCrop(),
    vision.RandomResizedCrop(40, resample="bicubic"),
    vision.RandomRotate90(),
    vision.RandomVerticalFlip(),
    vision.Resize((30, 50), up_to=(120, 140)),
    vision.ResizeLongestEdge(75),
    vision.ResizeShortestEdge([17, 61]),
    vision.TrivialAugment(resample="bilinear"),
]
LAST = vision.Normalize | vision.Pad | vision.PhotometricDistortion


def test_every_step_is_listed():
    kinds = {kind for kind in map(vars(vision).get, vision.__all__) if isinstance(kind, type)}
    steps = {kind for kind in kinds if issubclass(kind, Transform)} | {vision.Normalize, vision.Pad}
    assert steps == set(map(type, STEPS))


@pytest.mark.parametrize("interpolation", ["pillow", "opencv"])
@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_every_step_gives_the_cpus_batches(folder, step, interpolation):
    check_steps(photos(folder), [step], interpolation=interpolation, masks="bits")


@settings(max_examples=400 if IS_ON_CARD else 20)
@given(
    steps=st.lists(st.sampled_from([each for each in STEPS if not isinstance(each, LAST)]), max_size=3),
    last=st.sampled_from([[], [NORMALIZE], [vision.PhotometricDistortion(), NORMALIZE, vision.Pad(8)]]),
    interpolation=st.sampled_from(["pillow", "opencv"]),
    seed=st.integers(0, 1000),
    channels_last=st.booleans(),
    bgr=st.booleans(),
)
def test_generated_pipelines_give_the_cpus_batches(folder, steps, last, **options):
    check_steps(photos(folder), [*steps, *last], masks="polygons", shuffle=False, sampler=range(4), **options)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("layout", [{}, {"channels_last": True, "bgr": True}], ids=["planes", "pixels"])
def test_every_format_has_the_cpus_numbers_padding_and_strides(folder, dtype, layout):
    normalize = vision.Normalize((123.675, 116.28, 103.53), (58.4, 57.1, 57.4), dtype=dtype)
    erasing = vision.RandomErasing(0.8, fill="noise")
    check_steps(
        photos(folder), [vision.ResizeShortestEdge([31, 45]), normalize, erasing, vision.Pad(16)], **layout
    )


def test_a_video_has_its_axis_of_frames(folder):
    check_steps(videos(folder), [vision.Resize((30, 40)), vision.RandomFlip()], channels_last=True)


def test_a_python_step_gets_arrays_and_the_steps_after_it_run_on_the_gpu(folder):
    def negative(sample, rng):
        assert type(sample.image) is np.ndarray
        sample.image = 255 - sample.image

    check_steps(
        photos(folder), [vision.Resize(50), negative, vision.Mosaic(30), vision.RandomHSV(), NORMALIZE]
    )


@pytest.mark.parametrize(
    "steps", [[vision.RandomResizedCrop(40)], [vision.ResizeLongestEdge(60), vision.Mosaic(50)]]
)
def test_the_pixel_cache_changes_nothing_cold_or_warm(folder, steps):
    def make(**options):
        return vision.Pipeline(photos(folder), steps, batch_size=4, cache_pixels=bool(options), **options)

    assert check(make).stats()["pixel_cache"]["misses"]
    assert check(make).stats()["pixel_cache"]["hit_rate"] == 1


@pytest.mark.filterwarnings("ignore:onecopy. (skipped|epoch)")
def test_a_batch_closes_up_around_its_failed_samples(tmp_path):
    dataset = vision.Detection(draw_photos(tmp_path, side=100), tmp_path)
    for name in ("0.jpg", "6.jpg", "7.jpg"):
        (tmp_path / name).write_bytes(b"no image")
    options = {"on_error": "skip", "shuffle": False}
    assert check_steps(dataset, [vision.RandomResizedCrop(40), NORMALIZE], **options).stats()["skipped"] == 3
