"""The YOLOX and RTMDet recipes beside mmdetection's own transforms, which are given what we drew."""

from pathlib import Path
from unittest.mock import patch

import mmdet
import numpy as np
import pytest
from mmdet.engine.hooks import PipelineSwitchHook, YOLOXModeSwitchHook
from mmdet.registry import DATASETS, TRANSFORMS
from mmdet.utils import register_all_modules
from mmengine import Config

from onecopy import vision
from sample_sets import SETS
from sampled import PixelErrors, answering, assert_sampled_alike, distance, each_sample

CONFIGS = {"yolox": "yolox/yolox_s_8xb8-300e_coco.py", "rtmdet": "rtmdet/rtmdet_s_8xb32-300e_coco.py"}
RANDOM = [f"numpy.random.{name}" for name in ("uniform", "randint", "random_sample")]


def config_of(name):
    register_all_modules()
    return Config.fromfile(Path(mmdet.__file__).with_name(".mim") / "configs" / CONFIGS[name])


def dataset_of(options):
    inner = options.get("dataset", options)
    inner.update(data_root=str(SETS / "coco"))
    inner.update(ann_file="annotations/instances_train2017.json", data_prefix={"img": "train2017/"})
    return DATASETS.build(options)


def recipe_of(name, theirs, **options):
    records = vision.Records(map(theirs.get_data_info, range(len(theirs))))
    return getattr(vision.recipes, name)(records, **options)


class Replay:
    """Takes a sample through their steps. Each method gives one kind of step our draws."""

    def __init__(self, dataset, steps):
        self.dataset = dataset
        self.steps = [TRANSFORMS.build(step) for step in steps if not step.type.startswith("Load")]
        self.loading = [
            TRANSFORMS.build({"type": "LoadImageFromFile"}),
            TRANSFORMS.build({"type": "LoadAnnotations"}),
        ]

    def __call__(self, row, draws, until=None):
        results, draws = self.loading[1](self.loading[0](self.dataset.get_data_info(row))), list(draws)
        for step in self.steps[:until]:
            give = getattr(self, type(step).__name__, None)
            results = give(step, results, draws) if give else step(results)
        return results

    def take(self, draws, name):
        """Also drops the draws before it."""
        while (draw := draws.pop(0))[0] != name:
            pass
        return draw[1]

    def mosaic(self, step, results, partners, draws):
        centre = [(each + 0.5) / 640 for each in self.take(draws, "mosaic")]
        with answering([0, *centre], *RANDOM):
            return step({**results, "mix_results": partners})

    def Mosaic(self, step, results, draws):
        return self.mosaic(
            step, results, [self(self.take(draws, "partner")[0], [], 0) for _ in range(3)], draws
        )

    def CachedMosaic(self, step, results, draws):
        step.results_cache = [self(self.take(draws, "partner")[0], [], 0) for _ in range(3)] * 2
        with patch.object(step, "get_indexes", return_value=[0, 1, 2]):
            return self.mosaic(step, results, None, draws)

    def RandomAffine(self, step, results, draws):
        with answering(self.take(draws, "affine")[2:], *RANDOM):
            return step(results)

    def MixUp(self, step, results, draws):
        row, own = self.take(draws, "partner")
        left, top = self.take(draws, "offset")
        [factor] = dict(own)["factor"]
        offsets = [int(top), int(left)] if int(640 * factor) > 640 else []
        with answering([factor, int("flip" in dict(own)), *offsets], *RANDOM):
            return step({**results, "mix_results": [self(row, [], 0)]})

    def CachedMixUp(self, step, results, draws):
        row, own = self.take(draws, "partner")
        is_flipped = own[-1][0] == "flip"
        step.results_cache = [self(row, own, self.steps.index(step))]
        with patch.object(step, "get_indexes", return_value=0), answering([0, 1, int(is_flipped)], *RANDOM):
            return step(results)

    def RandomResize(self, step, results, draws):
        low, high = step.ratio_range
        with answering([(self.take(draws, "factor")[0] - low) / (high - low)], *RANDOM):
            return step(results)

    def RandomCrop(self, step, results, draws):
        left, top, _, _ = self.take(draws, "reframe")
        with answering([int(top), int(left)], *RANDOM):
            return step(results)

    def YOLOXHSVRandomAug(self, step, results, draws):
        gains = np.array(self.take(draws, "added hsv"), np.int16)
        with patch.object(step, "_get_hsv_gains", return_value=gains):
            return step(results)

    def RandomFlip(self, step, results, draws):
        with patch.object(
            step, "_choose_direction", return_value="horizontal" if draws[0][0] == "flip" else None
        ):
            return step(results)


def compare(ours, replay):
    errors = PixelErrors()
    for batch, row, draws in each_sample(ours):
        found, expected = batch.to_mmdet(), replay(row, draws)
        for name in ("gt_instances", "ignored_instances"):
            own, theirs = getattr(found["data_samples"][0], name), getattr(expected["data_samples"], name)
            assert own.labels.tolist() == theirs.labels.tolist()
            assert distance(own.bboxes, theirs.bboxes.tensor) < 0.001
        errors.add(found["inputs"][0], expected["inputs"])
    return errors


def test_yolox_equals_mmdetections():
    options = config_of("yolox").train_dataloader.dataset
    theirs = dataset_of(options.dataset)
    # OpenCV 4 rounds a warp's coordinates to 1/32 of a pixel, which OpenCV 5 and we do not.
    compare(recipe_of("yolox", theirs), Replay(theirs, options.pipeline)).check(
        mean=0.3, over_two=0.01, most=32
    )


def test_last_epochs_of_yolox_equal_mmdetections():
    options = config_of("yolox").train_dataloader.dataset
    theirs, left_out = dataset_of(options.dataset), YOLOXModeSwitchHook().skip_type_keys
    replay = Replay(theirs, [step for step in options.pipeline if step.type not in left_out])
    compare(recipe_of("yolox", theirs, epochs=16), replay).check(mean=0.3, over_two=0.01, most=32)


def test_rtmdet_equals_mmdetections():
    options = config_of("rtmdet").train_dataloader.dataset
    theirs = dataset_of(options)
    compare(recipe_of("rtmdet", theirs), Replay(theirs, options.pipeline)).check(
        mean=0.3, over_two=0.01, most=32
    )


def test_last_epochs_of_rtmdet_equal_mmdetections():
    config = config_of("rtmdet")
    [hook] = [each for each in config.custom_hooks if each.type == PipelineSwitchHook.__name__]
    theirs = dataset_of(config.train_dataloader.dataset)
    ours = recipe_of("rtmdet", theirs, epochs=config.max_epochs - hook.switch_epoch)
    compare(ours, Replay(theirs, hook.switch_pipeline)).check(mean=0.3, over_two=0.01, most=32)


@pytest.mark.parametrize("name", CONFIGS)
def test_evaluation_equals_mmdetections(name):
    theirs = dataset_of(config_of(name).val_dataloader.dataset)
    for batch, expected in zip(recipe_of(name, theirs, train=False), theirs, strict=True):
        found = batch.to_mmdet()
        assert distance(found["inputs"][0], expected["inputs"]) <= 1
        assert distance(found["data_samples"][0].scale_factor, expected["data_samples"].scale_factor) < 1e-9


@pytest.mark.parametrize("name", CONFIGS)
def test_samples_are_distributed_alike(name):
    options, warm_up = config_of(name).train_dataloader.dataset, 50
    # The comparison needs independent samples. RTMDet's caches hold a random few images for long, which makes
    # its samples alike for a hundred on end. Here they hold the latest, of which the mosaic's are all 50.
    for step in options.pipeline:
        if step.type.startswith("Cached"):
            step.update(random_pop=False, max_cached_images=warm_up if step.type == "CachedMosaic" else 20)
    theirs = dataset_of(options)
    ours = recipe_of(name, getattr(theirs, "dataset", theirs), then=vision.Batch.to_mmdet)
    np.random.seed(0)

    def summary(image, boxes):
        return [
            len(boxes),
            *(boxes[:, 2:] - boxes[:, :2]).sum(0).tolist(),
            float(image[:, ::8, ::8].float().mean()),
        ]

    samples = (theirs[i % len(theirs)] for i in range(warm_up + 300))
    expected = [summary(each["inputs"], each["data_samples"].gt_instances.bboxes.tensor) for each in samples]
    found = [
        summary(each["inputs"][0], each["data_samples"][0].gt_instances.bboxes)
        for _ in range(12)
        for each in ours
    ]
    assert_sampled_alike(found, expected[warm_up:])
