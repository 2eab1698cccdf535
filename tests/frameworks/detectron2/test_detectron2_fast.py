"""`--fast` beside detectron2's own loaders, from its stock configs."""

import numpy as np
import pytest
import torch
from detectron2 import model_zoo
from detectron2.config import instantiate
from detectron2.data import (
    DatasetCatalog,
    DatasetFromList,
    DatasetMapper,
    MapDataset,
    ToIterableDataset,
    build_detection_test_loader,
    build_detection_train_loader,
    detection_utils,
)
from detectron2.data import transforms as augmentations
from detectron2.data.build import trivial_batch_collator
from detectron2.data.datasets import register_coco_instances
from detectron2.data.datasets.builtin_meta import _get_builtin_metadata
from detectron2.structures import BitMasks

from accelerators import stand_in
from fast_runs import check_distribution, check_evaluation, obstacle, summary, taken_over
from gpu_runs import check_table, why_on_cpu
from onecopy._fast.iterator import NativeIterator
from onecopy._integrations.stored_records import StoredRecords
from sample_sets import SETS

pytestmark = pytest.mark.timeout(600)
np.int = int  # detectron2 0.6 still names it
MASK_RCNN = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml"
for kind, metadata in (("instances", {}), ("person_keypoints", _get_builtin_metadata("coco_person"))):
    if f"fast {kind}" not in DatasetCatalog:
        register_coco_instances(
            f"fast {kind}",
            metadata,
            f"{SETS}/coco/annotations/{kind}_train2017.json",
            f"{SETS}/coco/train2017",
        )


def config_of(file=MASK_RCNN, kind="instances", settings=()):
    cfg = model_zoo.get_config(file)
    cfg.merge_from_list(
        [
            "DATASETS.TRAIN",
            (f"fast {kind}",),
            "SOLVER.IMS_PER_BATCH",
            2,
            "DATALOADER.NUM_WORKERS",
            2,
            *settings,
        ]
    )
    return cfg


def summaries_of(batch):
    for sample in batch:
        own, more = sample["instances"], [sample["height"], sample["width"]]
        if own.has("gt_masks"):
            is_bits = isinstance(own.gt_masks, BitMasks)
            more.append(
                own.gt_masks.tensor[:, ::4, ::4].sum() if is_bits else own.gt_masks.area().sum().round()
            )
        if own.has("gt_keypoints"):
            more += own.gt_keypoints.tensor[:, 5:7].sum(0).ravel().round().tolist()
        yield summary(sample["image"], own.gt_boxes.tensor, own.gt_classes, more)


SMALL = ["INPUT.MIN_SIZE_TRAIN", (200, 260), "INPUT.MIN_SIZE_TRAIN_SAMPLING", "range"]
CONFIGS = {
    "Mask R-CNN": {},
    "bit masks, as PointRend": {"settings": [*SMALL, "INPUT.MASK_FORMAT", "bitmask"]},
    "repeat factors, as LVIS": {
        "settings": [
            *SMALL,
            "DATALOADER.SAMPLER_TRAIN",
            "RepeatFactorTrainingSampler",
            "DATALOADER.REPEAT_THRESHOLD",
            0.1,
        ]
    },
    "crops": {
        "settings": [
            *SMALL,
            "INPUT.CROP.ENABLED",
            True,
            "INPUT.CROP.SIZE",
            [0.5, 0.7],
            "DATALOADER.ASPECT_RATIO_GROUPING",
            False,
        ]
    },
    "keypoints": {
        "file": "COCO-Keypoints/keypoint_rcnn_R_50_FPN_1x.yaml",
        "kind": "person_keypoints",
        "settings": SMALL,
    },
}


@pytest.mark.parametrize("name", CONFIGS)
def test_training_samples_are_distributed_alike(name):
    mistakes = [{"settings": ["INPUT.MIN_SIZE_TRAIN", (640, 800)]}] if name == "Mask R-CNN" else []
    check_distribution(
        lambda **changes: build_detection_train_loader(config_of(**CONFIGS[name], **changes)),
        summaries_of,
        mistakes,
    )


def test_a_lazy_config_with_large_scale_jitter_is_distributed_alike():
    def make():
        train = model_zoo.get_config("new_baselines/mask_rcnn_R_50_FPN_100ep_LSJ.py").dataloader.train
        train.dataset.names, train.total_batch_size, train.num_workers = "fast instances", 2, 2
        scale, crop, _ = train.mapper.augmentations
        scale.target_height, scale.target_width, crop.crop_size = 256, 256, (256, 256)
        return instantiate(train)

    check_distribution(make, summaries_of)


def test_other_augmentations_are_distributed_alike():
    steps = [
        augmentations.RandomApply(augmentations.RandomCrop("absolute_range", (200, 400))),
        augmentations.Resize((100, 120)),
        augmentations.RandomFlip(0.3, horizontal=False, vertical=True),
    ]
    check_distribution(
        lambda: build_detection_train_loader(
            config_of(), mapper=DatasetMapper(config_of(), augmentations=steps)
        ),
        summaries_of,
    )


@pytest.mark.parametrize("groups", [True, False])
def test_the_images_come_in_the_samplers_order(groups):
    def ids():
        np.random.seed(0)
        settings = [*SMALL, "DATALOADER.ASPECT_RATIO_GROUPING", groups, "SEED", 1]
        batches = build_detection_train_loader(config_of(settings=settings))
        return [
            [sample["image_id"] for sample in batch] for batch, _ in zip(batches, range(40), strict=False)
        ]

    expected = ids()
    with taken_over():
        assert ids() == expected


@pytest.mark.parametrize("drop_last", [True, False])
def test_a_stream_that_ends_gives_its_workers_last_batches(drop_last):
    dataset = fixed_dataset(DatasetCatalog.get("fast instances")[:21])
    stream = ToIterableDataset(dataset, torch.utils.data.SequentialSampler(dataset))
    check_evaluation(
        lambda: in_fours(stream, drop_last=drop_last), lambda batch: [sample["image"] for sample in batch]
    )


@pytest.mark.smoke
def test_validation_batches_are_equal():
    check_evaluation(
        lambda: build_detection_test_loader(config_of(), "fast instances"), lambda batch: [batch[0]["image"]]
    )


def fixed_dataset(records, **options):
    """It has labels and polygons as in training, but nothing is random."""
    mapper = DatasetMapper(config_of(), augmentations=[augmentations.Resize((100, 120))])
    return MapDataset(DatasetFromList(records, **options), mapper)


def in_fours(dataset, workers=2, **options):
    return torch.utils.data.DataLoader(
        dataset, 4, num_workers=workers, collate_fn=trivial_batch_collator, **options
    )


@pytest.mark.parametrize("holder", ["store", "arrays", "list"])
def test_whole_batches_of_several_datasets_are_equal(holder):
    records = DatasetCatalog.get("fast instances")[:14]
    del records[1]["annotations"], records[2]["width"], records[2]["height"]
    records[4].update(annotations=[], own=(1, [2]))
    for annotation in records[5]["annotations"]:
        annotation["iscrowd"] = 1
    held = StoredRecords.of(records) if holder == "store" else records
    joined = torch.utils.data.ConcatDataset([fixed_dataset(held, serialize=holder == "arrays")] * 2)
    check_evaluation(lambda: in_fours(joined), lambda batch: [sample["image"] for sample in batch])
    with taken_over():
        assert isinstance(iter(in_fours(joined)), NativeIterator)


def test_what_torch_would_pin_is_pinned():
    records = [{**record, "own": torch.ones(2)} for record in DatasetCatalog.get("fast instances")[:4]]
    with stand_in(), taken_over():
        [batch] = in_fours(fixed_dataset(records), pin_memory=True)
        assert all(sample["image"].is_pinned() and sample["own"].is_pinned() for sample in batch)


@pytest.mark.parametrize("workers", [0, 2])
def test_an_edit_arrives_when_it_would_in_a_plain_run(workers):
    def seen():
        records = DatasetCatalog.get("fast instances")[:28]
        loader = in_fours(fixed_dataset(records, serialize=False), workers)
        batches = iter(loader)
        next(batches)
        records[-1]["image_id"] = -1
        for annotation in records[-1]["annotations"]:
            annotation["category_id"] = 79
        last = [list(each)[-1][-1] for each in (batches, loader)]
        return [(sample["image_id"], sample["instances"].gt_classes.tolist()) for sample in last]

    expected = seen()
    assert (expected[0] == expected[1]) == (workers == 0)
    with taken_over():
        assert seen() == expected


def test_what_is_in_the_way_is_named(monkeypatch):
    def with_mapper(mapper):
        return obstacle(lambda: build_detection_test_loader(config_of(), "fast instances", mapper=mapper))

    assert "the mapper dict" in with_mapper(dict)
    assert "RandomBrightness, which" in with_mapper(
        DatasetMapper(config_of(), False, augmentations=[augmentations.RandomBrightness(1, 2)])
    )
    monkeypatch.setattr(detection_utils, "read_image", lambda name, format: np.zeros((8, 8, 3), np.uint8))
    assert "overrides or patches" in with_mapper(DatasetMapper(config_of(), False))


@pytest.mark.smoke
def test_training_images_are_rendered_on_the_gpu_and_no_others():
    cfg = config_of(settings=SMALL)
    check_table(lambda: build_detection_train_loader(cfg), lambda batch: [each["image"] for each in batch])
    assert "test-time augmentation" in why_on_cpu(lambda: build_detection_test_loader(cfg, "fast instances"))
