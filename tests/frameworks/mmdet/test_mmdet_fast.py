"""`--fast` beside mmdetection's own loaders, from its stock configs, and under its own tools/train.py."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import mmdet
import pytest
import torch
from mmdet.datasets import CocoDataset
from mmdet.datasets.transforms import RandomFlip
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS, init_default_scope
from mmengine.runner import Runner
from mmengine.utils.dl_utils import set_multi_processing

from children import ONECOPY
from fast_runs import check_distribution, check_evaluation, fast, obstacle, summary, taken_over
from gpu_runs import assert_same, check_table, places_on_gpu, seeded_batches
from mutants.campaign import check_a_few
from mutants.of_mmdet import subjects
from onecopy._fast.iterator import NativeIterator
from onecopy._integrations.openmmlab.mmengine_arrays import Deferred
from onecopy._integrations.stored_records import StoredRecords
from onecopy.vision._engine import Driver
from sample_sets import SETS
from stand_in_torch import installed

pytestmark = pytest.mark.timeout(600)
MIM = Path(mmdet.__file__).with_name(".mim")
CONFIGS = {
    "Faster R-CNN": "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py",
    "Mask R-CNN": "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py",
    "YOLOv3": "yolo/yolov3_d53_8xb8-ms-608-273e_coco.py",
    "YOLOX": "yolox/yolox_s_8xb8-300e_coco.py",
    "RTMDet": "rtmdet/rtmdet_s_8xb32-300e_coco.py",
    "SSD": "ssd/ssd300_coco.py",
    "DETR": "detr/detr_r50_8xb2-150e_coco.py",
    "DINO": "dino/dino-4scale_r50_8xb2-12e_coco.py",
}
init_default_scope("mmdet")
set_multi_processing(opencv_num_threads=0)


def loader_of(name, kind="train", change=None, wrap=None):
    config = Config.fromfile(MIM / "configs" / CONFIGS[name])
    options = config[f"{kind}_dataloader"]
    options.update(num_workers=2, batch_size=min(options.batch_size, 4), pin_memory=False)
    options.dataset.get("dataset", options.dataset).update(data_root=f"{SETS}/coco/")
    if change:
        change(options.dataset, config)
    if wrap:
        options.dataset = {**wrap, "dataset": options.dataset}
    return Runner.build_dataloader(options, seed=1)


def setting(step, **arguments):
    return lambda dataset, _: next(each for each in dataset.pipeline if each.type == step).update(arguments)


def summaries_of(batch):
    for image, data in zip(batch["inputs"], batch["data_samples"], strict=True):
        own = data.gt_instances
        more = [
            len(data.ignored_instances),
            data.get("flip", 0),
            *data.get("scale_factor", ()),
            *data.img_shape,
        ]
        more += [own.masks.masks[:, ::4, ::4].sum()] if "masks" in own else []
        yield summary(image, own.bboxes.tensor, own.labels, more)


MISTAKES = {
    "Faster R-CNN": setting("RandomFlip", prob=0.35),
    "YOLOv3": setting("Expand", ratio_range=(1, 4)),
    "YOLOX": setting("RandomAffine", scaling_ratio_range=(0.5, 1.5)),
    "RTMDet": setting("RandomResize", ratio_range=(0.1, 2.0)),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_training_samples_are_distributed_alike(name):
    mistakes = [{"change": MISTAKES[name]}] if name in MISTAKES else []
    check_distribution(lambda **changes: loader_of(name, **changes), summaries_of, mistakes)


SWITCHES = {
    "YOLOX": lambda dataset, _: dataset.update(skip_type_keys=["Mosaic", "RandomAffine", "MixUp"]),
    "RTMDet": lambda dataset, config: dataset.update(pipeline=config.train_pipeline_stage2),
}


@pytest.mark.parametrize("name", SWITCHES)
def test_the_last_epochs_samples_are_distributed_alike(name):
    check_distribution(lambda: loader_of(name, change=SWITCHES[name]), summaries_of)


@pytest.mark.parametrize("name", CONFIGS)
def test_validation_batches_are_equal(name):
    check_evaluation(lambda: loader_of(name, "val"), lambda batch: batch["inputs"])


@pytest.mark.parametrize(
    "wrap", [{"type": "RepeatDataset", "times": 2}, {"type": "ClassBalancedDataset", "oversample_thr": 0.1}]
)
def test_wrappers_give_the_same_images_in_the_same_order(wrap):
    def ids():
        return [
            [data.img_id for data in batch["data_samples"]]
            for batch in loader_of("Faster R-CNN", change=setting("Resize", scale=(32, 32)), wrap=wrap)
        ]

    expected = ids()
    with taken_over():
        assert ids() == expected


def fixed_dataset(*more_keys, **options):
    """It has labels and masks as in training, but nothing is random."""

    def change(dataset, _):
        setting("Resize", scale=(96, 96))(dataset, None)
        setting("RandomFlip", prob=1.0)(dataset, None)
        keys = (
            "img_id",
            "img_path",
            "ori_shape",
            "img_shape",
            "scale_factor",
            "flip",
            "sample_idx",
            *more_keys,
        )
        setting("PackDetInputs", meta_keys=keys)(dataset, None)
        dataset.update(options)

    return loader_of("Mask R-CNN", change=change).dataset


def in_fours(dataset, workers=2, collate_fn=pseudo_collate):
    return torch.utils.data.DataLoader(dataset, 4, num_workers=workers, collate_fn=collate_fn)


@pytest.mark.parametrize("more_keys", [(), ("instances",)])
@pytest.mark.parametrize("holder", ["store", "arrays", "list"])
def test_whole_batches_of_several_datasets_are_equal(holder, more_keys):
    dataset = fixed_dataset(*more_keys, indices=14, serialize_data=holder != "list")
    if holder == "store":
        stored = StoredRecords.of(map(dataset.get_data_info, range(14)))
        dataset.data_bytes, dataset.data_address = Deferred.pair(stored)
    joined = torch.utils.data.ConcatDataset([dataset, dataset])
    check_evaluation(lambda: in_fours(joined), lambda batch: batch["inputs"])
    with taken_over():
        assert isinstance(iter(in_fours(joined)), NativeIterator)


def test_python_for_each_sample_runs_in_the_workers():
    with taken_over():
        assert not isinstance(iter(loader_of("Faster R-CNN", "val")), NativeIterator)
        assert not isinstance(iter(in_fours(fixed_dataset(), collate_fn=list)), NativeIterator)


@pytest.mark.parametrize("workers", [0, 2])
def test_an_edit_arrives_when_it_would_in_a_plain_run(workers):
    def seen():
        dataset = fixed_dataset(indices=28, serialize_data=False)
        loader = in_fours(dataset, workers)
        batches = iter(loader)
        next(batches)
        dataset.data_list[-1]["img_id"] = -1
        for instance in dataset.data_list[-1]["instances"]:
            instance["bbox_label"] = 79
        dataset.pipeline.transforms[-1].meta_keys = ("img_id",)
        last = [list(each)[-1]["data_samples"][-1] for each in (batches, loader)]
        return [(data.img_id, data.gt_instances.labels.tolist(), len(data.metainfo)) for data in last]

    expected = seen()
    assert (expected[0] == expected[1]) == (workers == 0)
    with taken_over():
        assert seen() == expected


@DATASETS.register_module()
class OnlyRecords(CocoDataset):
    def load_data_list(self):
        return super().load_data_list()[:9]


@DATASETS.register_module()
class OwnLoading(CocoDataset):
    def prepare_data(self, index):
        return super().prepare_data(index)


@pytest.mark.smoke
def test_a_dataset_of_ones_own_works_where_it_only_supplies_records():
    def of_class(name):
        return loader_of("Faster R-CNN", "val", lambda dataset, _: dataset.update(type=name))

    with taken_over():
        assert len(list(of_class("OnlyRecords"))) == 9
    assert "it runs OwnLoading.prepare_data" in obstacle(lambda: of_class("OwnLoading"))


def test_what_is_in_the_way_is_named(monkeypatch):
    def with_step(dataset, _):
        dataset.pipeline.insert(2, {"type": "RandomShift"})

    assert "transforms.RandomShift, which" in obstacle(lambda: loader_of("Faster R-CNN", change=with_step))
    assert "its Resize has backend='pillow'" in obstacle(
        lambda: loader_of("Faster R-CNN", change=setting("Resize", backend="pillow"))
    )

    def distorted_first(dataset, _):
        dataset.pipeline.insert(2, {"type": "PhotoMetricDistortion"})

    assert "its Resize has PhotoMetricDistortion before it" in obstacle(
        lambda: loader_of("Faster R-CNN", change=distorted_first)
    )
    monkeypatch.setattr(RandomFlip, "_flip", lambda self, results: None)
    assert "it runs RandomFlip.<lambda>" in obstacle(lambda: loader_of("Faster R-CNN"))


def test_cached_steps_are_left_alone_where_new_workers_would_often_not_mix():
    dataset = loader_of("RTMDet", change=lambda dataset, _: dataset.update(indices=20)).dataset
    assert "leave 8 of each epoch's 20 samples unmixed" in obstacle(lambda: in_fours(dataset))
    with taken_over():
        next(iter(in_fours(dataset, workers=0)))


def test_a_patched_method_that_draws_is_noticed_after_a_verdict_was_kept(monkeypatch):
    with taken_over():
        iter(loader_of("Faster R-CNN"))
    monkeypatch.setattr(vars(RandomFlip.__base__)["_choose_direction"], "func", lambda self: None)
    assert "overrides or patches" in obstacle(lambda: loader_of("Faster R-CNN"))


@pytest.mark.parametrize("name", [pytest.param("mask_rcnn", marks=pytest.mark.smoke), "yolox"])
def test_mutants_are_caught_and_harmless_rewrites_are_not(tmp_path, name):
    check_a_few(subjects(tmp_path)[name], count=3)


SMALL_MODELS = {
    "YOLOX": """
model = dict(backbone=dict(widen_factor=0.0625), neck=dict(in_channels=[16, 32, 64], out_channels=16),
             bbox_head=dict(in_channels=16, feat_channels=16))
custom_hooks = [dict(type="YOLOXModeSwitchHook", num_last_epochs=0)]
train_dataloader = dict(dataset=dict(dataset=dict(data_root=ROOT, indices=8)))
""",
    "RTMDet": """
model = dict(backbone=dict(widen_factor=0.0625, init_cfg=None, norm_cfg=BN),
             neck=dict(in_channels=[16, 32, 64], out_channels=16, norm_cfg=BN),
             bbox_head=dict(in_channels=16, feat_channels=16, norm_cfg=BN))
custom_hooks = [dict(type="PipelineSwitchHook", switch_epoch=1,
                     switch_pipeline={{_base_.train_pipeline_stage2}})]
train_dataloader = dict(dataset=dict(data_root=ROOT, indices=8))
""",
}
AROUND = """
_base_ = "{config}"
ROOT, BN = "{root}/", dict(type="BN")
{model}
train_dataloader.update(batch_size=4, num_workers=2)
val_dataloader = dict(num_workers=2, dataset=dict(data_root=ROOT, indices=8))
val_evaluator = dict(ann_file=ROOT + "annotations/instances_val2017.json")
train_cfg = dict(max_epochs=2, val_interval=2, dynamic_intervals=None)
param_scheduler = None
custom_imports = dict(imports=["watching"])
custom_hooks.append(dict(type="Watching"))
default_hooks = dict(checkpoint=dict(interval=1))
"""
WATCHING = """
import json
from mmengine.hooks import Hook
from mmengine.dataset import pseudo_collate
from mmengine.registry import HOOKS

@HOOKS.register_module()
class Watching(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch):
        seen = [[data.img_id, len(data.gt_instances)] for data in data_batch["data_samples"]]
        print("SEEN", json.dumps([runner.epoch, seen]))
"""


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_entry_point_trains_switches_validates_and_resumes(tmp_path, name):
    text = AROUND.format(config=MIM / "configs" / CONFIGS[name], root=SETS / "coco", model=SMALL_MODELS[name])
    (tmp_path / "config.py").write_text(text)
    (tmp_path / "watching.py").write_text(WATCHING)

    def train(*more):
        command = [
            *ONECOPY,
            "run",
            "--fast",
            sys.executable,
            MIM / "tools/train.py",
            "config.py",
            "--work-dir",
            ".",
            "--cfg-options",
            "randomness.seed=1",
            *more,
        ]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            # On busy cores, OpenMP's waiting threads stretch the model's backward pass to minutes.
            env={**os.environ, "PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        assert (result.stderr.count("native threads"), "without --fast" in result.stderr) == (2, False), (
            result.stderr
        )
        return [json.loads(line[5:]) for line in result.stdout.splitlines() if line.startswith("SEEN")]

    steps, resumed = train(), train("--resume", "epoch_1.pth")
    assert [epoch for epoch, _ in steps] == [0, 0, 1, 1]
    assert [[each[0] for each in seen] for _, seen in resumed] == [
        [each[0] for each in seen] for _, seen in steps[2:]
    ]
    with open(SETS / "coco/annotations/instances_train2017.json") as file:
        owners = [annotation["image_id"] for annotation in json.load(file)["annotations"]]
    has_partners = [any(count > owners.count(image_id) for image_id, count in seen) for _, seen in steps]
    assert (any(has_partners[:2]), any(has_partners[2:])) == (True, False)


@pytest.mark.parametrize("name", [pytest.param("Mask R-CNN", marks=pytest.mark.smoke), "YOLOX"])
def test_images_are_rendered_on_the_gpu(name):
    check_table(lambda: loader_of(name), lambda batch: batch["inputs"], count=1)


def test_parts_of_a_batch_are_on_one_device_although_one_came_from_the_cpu():
    def make():
        stock = loader_of("SSD")
        both = torch.utils.data.ConcatDataset([stock.dataset, stock.dataset])
        order = [[0, len(stock.dataset) + 1]] * 6
        return torch.utils.data.DataLoader(
            both, batch_sampler=order, num_workers=1, collate_fn=pseudo_collate
        )

    with taken_over():
        expected = seeded_batches(make)
    submit, turns = Driver.submit, itertools.count()

    def sparing(driver, *arguments):
        submit(driver, *arguments[:-1], None if next(turns) == 5 else arguments[-1])

    with installed(), fast(ONECOPY_GPU="1"), patch.object(Driver, "submit", sparing):
        found = seeded_batches(make)
        assert [len(places_on_gpu(batch)) for batch in found] == [2, 2, 0, 2, 2, 2]
        assert_same(found, expected)
