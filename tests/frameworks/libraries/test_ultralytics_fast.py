"""`--fast` beside Ultralytics' own loaders, and under its own command."""

import csv
import itertools
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import matplotlib
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torch.utils.data._utils.pin_memory import pin_memory
from ultralytics.cfg import get_cfg
from ultralytics.data import base, build_dataloader, build_yolo_dataset
from ultralytics.utils import USER_CONFIG_DIR

from accelerators import stand_in
from children import ONECOPY
from fast_runs import (
    assert_same_but_for_images,
    check_distribution,
    check_evaluation,
    fast,
    obstacle,
    summaries,
    summary,
    taken_over,
)
from gpu_runs import check_table, why_on_cpu
from onecopy._cache import entry_sets
from onecopy._integrations.record_lists import share_records
from onecopy._integrations.ultralytics import ram_cache
from onecopy._integrations.ultralytics.table import Ultralytics
from sample_photos import settle
from yolo_photos import write_yolo_photos


@pytest.fixture
def loaders(tmp_path):
    def of_task(task, mode="train", **settings):
        data = write_yolo_photos(tmp_path, task)
        settle()

        def make(workers=1, **changes):
            cfg = get_cfg(overrides={"task": task, "imgsz": 192, **settings, **changes})
            dataset = build_yolo_dataset(cfg, str(tmp_path / "images"), 8, data, mode, rect=mode == "val")
            return build_dataloader(dataset, 8, workers, shuffle=mode == "train" and not cfg.rect)

        return make

    return of_task


def summaries_of(batch):
    for at, image in enumerate(batch["img"]):
        own = batch["batch_idx"] == at
        more = [batch[name][at].float().mean() for name in ("masks", "sem_masks") if name in batch]
        if "keypoints" in batch:
            points = batch["keypoints"][own]
            more += (points * points[..., 2:]).sum(0).ravel().tolist()
        yield summary(
            image, batch["bboxes"][own, :4], batch["cls"][own], [*more, batch["bboxes"][own, -1].sum()]
        )


MIXING = {"mixup": 0.3, "cutmix": 0.3, "degrees": 10, "shear": 2, "flipud": 0.3, "bgr": 0.2, "mosaic": 0.8}


@pytest.mark.parametrize(
    ("task", "settings", "mistakes"),
    [
        ("detect", {}, [{"scale": 0.1}, {"hsv_v": 0.8}, {"mosaic": 0.5}]),
        ("detect", MIXING, []),
        ("detect", {"rect": True}, []),
        ("segment", {"copy_paste": 0.5}, [{"copy_paste": 0}]),
        ("segment", {"copy_paste": 0.5, "copy_paste_mode": "mixup"}, []),
        ("pose", {}, []),
        ("obb", {}, []),
    ],
    ids=str,
)
def test_training_samples_are_distributed_alike(loaders, task, settings, mistakes):
    check_distribution(loaders(task, **settings), summaries_of, mistakes)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_validation_batches_are_equal(loaders, task, workers):
    make = loaders(task, "val", imgsz=320)
    check_evaluation(lambda: make(workers), lambda batch: batch["img"])


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        *itertools.product(["detect", "segment", "pose", "obb"], [{}, {"rect": True}]),
        *itertools.product(["detect", "pose"], [{"mode": "val", "imgsz": 320}]),
    ],
    ids=str,
)
def test_a_pinned_batch_is_what_collating_and_pinning_its_samples_gives(loaders, task, settings, monkeypatch):
    dataset, batch_maker, expected = loaders(task, **settings)(0).dataset, Ultralytics.batch_maker, []

    def noting(translation, collate_fn):
        def make(indices, rendered, pins):
            samples = [translation._labels.sample(index, rendered, at) for at, index in enumerate(indices)]
            expected.append(pin_memory(collate_fn(samples)))
            return batch_maker(translation, collate_fn)(indices, rendered, pins)

        return make

    monkeypatch.setattr(Ultralytics, "batch_maker", noting)
    with stand_in(), taken_over():
        for batch in DataLoader(dataset, 8, num_workers=1, collate_fn=dataset.collate_fn, pin_memory=True):
            assert list(batch) == list(expected[-1])
            assert_same_but_for_images(batch, expected[-1], [])
            for name, value in batch.items():
                if isinstance(value, torch.Tensor):
                    assert value.is_pinned() or not value.numel()
                    assert torch.equal(value, expected[-1][name])


def shifted(dataset):
    """Edits the classes, the names and the order in place."""
    for label in dataset.labels:
        label["cls"] += 1
    dataset.labels.reverse()
    dataset.im_files.reverse()


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_snapshot_gives_its_own_samples_whatever_is_edited_later(loaders, is_shared):
    dataset = loaders("segment", "val")(0).dataset
    if is_shared:
        dataset.labels, dataset.im_files = (
            share_records(each).proxy for each in (dataset.labels, dataset.im_files)
        )
    translation, expected = Ultralytics(dataset), dataset[3]
    snapshot, fingerprint = translation.snapshot(), translation.record_fingerprint(3)
    assert translation.record_fingerprint(3) == fingerprint != translation.record_fingerprint(4)
    dataset.labels[3]["segments"][0][0] += 0.125
    assert translation.record_fingerprint(3) != fingerprint
    shifted(dataset)
    dataset.transforms.transforms[-1].normalize = False
    assert_same_but_for_images(snapshot.dataset[3], expected, [])


def test_edits_in_the_middle_of_an_epoch_count_from_the_next(loaders):
    def classes_by_file():
        dataset, found = loaders_of_task(0).dataset, []
        dataset.rect = False
        loader = DataLoader(dataset, 8, num_workers=1, collate_fn=dataset.collate_fn)
        for _ in range(2):
            for step, batch in enumerate(loader):
                found.append((batch["im_file"], batch["cls"].tolist()))
                if step == 0:
                    shifted(dataset)
        return found

    loaders_of_task = loaders("detect", "val")
    expected = classes_by_file()
    with taken_over():
        assert classes_by_file() == expected


def test_images_that_are_not_those_of_the_labels_are_left_to_it(loaders):
    dataset = loaders("detect")(0).dataset
    loader = DataLoader(dataset, 8, collate_fn=dataset.collate_fn)
    with taken_over():
        next(iter(loader))
    dataset.im_files.reverse()
    assert "for the label of" in obstacle(lambda: loader)


def test_closing_the_mosaic_takes_effect(loaders):
    make = loaders("detect")

    def closed():
        loader = make()
        next(iter(loader))
        loader.dataset.close_mosaic(hyp=get_cfg())
        loader.reset()
        return loader

    check_distribution(closed, summaries_of)


def test_its_albumentations_step_runs_as_often_and_on_bgr(loaders):
    import albumentations

    class OnlyBlue(albumentations.ImageOnlyTransform):
        def apply(self, image, **_):
            return (image * [1, 0, 0]).astype("uint8")

    step = OnlyBlue(p=0.3)
    make = loaders("detect", hsv_h=0, hsv_s=0, hsv_v=0)

    def with_step():
        loader = make()
        [own] = [
            each for each in loader.dataset.transforms.transforms if type(each).__name__ == "Albumentations"
        ]
        own.transform = albumentations.Compose([step])
        loader.reset()
        return loader

    check_distribution(with_step, summaries_of)


@pytest.fixture
def ram_cache_hook():
    stock = {name: getattr(base.BaseDataset, name) for name in ("check_cache_ram", "cache_images")}
    with patch.multiple(base.BaseDataset, **stock):
        ram_cache.hook_dataset(base)
        yield


class OwnWrapper(torch.utils.data.Dataset):
    def __init__(self, inner):
        self.load, self.length = inner.__getitem__, len(inner)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.load(index)


@pytest.mark.parametrize(
    ("wrap", "is_native"),
    [
        (lambda dataset: Subset(dataset, range(20)), True),
        (lambda dataset: ConcatDataset([dataset, dataset]), False),
        (OwnWrapper, False),
    ],
)
def test_cache_ram_gives_one_of_the_two_caches_within_a_wrapper(ram_cache_hook, tmp_path, wrap, is_native):
    data = write_yolo_photos(tmp_path, "detect")
    with fast() as said:
        cfg = get_cfg(overrides={"imgsz": 64, "cache": "ram"})
        dataset = build_yolo_dataset(cfg, str(tmp_path / "images"), 8, data)
        next(iter(DataLoader(wrap(dataset), 8, collate_fn=dataset.collate_fn)))
    assert ("pixel cache" in said[0]) == is_native
    assert (dataset.ims[len(dataset) // 2] is None) == is_native


def test_cache_ram_becomes_the_pixel_cache_unless_the_loader_is_left_alone(ram_cache_hook, loaders, cache):
    make = loaders("segment", cache="ram")
    with taken_over() as said:
        loader = make()
        summaries(loader, summaries_of, 100)
    assert "pixel cache" in said[0]
    assert sum(each.size for each in entry_sets.sets_in(cache, "pixels")) > 50 * 192 * 100 * 3
    assert sum(image is not None for image in loader.dataset.ims) < 25
    with fast() as said:
        left = make(overlap_mask=False)
        next(iter(left))
    assert "its Format has overlap_mask=False" in said[0]
    assert left.dataset.cache == "ram"
    shutil.rmtree(Path(left.dataset.img_path))
    assert len(next(iter(left))["img"]) == 8


def test_a_patched_loading_is_named(loaders, monkeypatch):
    stock = base.BaseDataset.load_image
    monkeypatch.setattr(base.BaseDataset, "load_image", lambda self, index: stock(self, index))
    assert "overrides or patches the library's code" in obstacle(loaders("detect"))


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_entry_point_trains_closes_the_mosaic_and_validates(loaders, tmp_path, task):
    loaders(task)
    shutil.copyfile(
        Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / "Arial.ttf"
    )
    model = "yolo11n-seg.yaml" if task == "segment" else "yolo11n.yaml"
    settings = f"data=data.yaml model={model} imgsz=64 epochs=2 close_mosaic=1 cache=ram project={tmp_path}"
    command = [
        Path(sys.executable).with_name("yolo"),
        task,
        "train",
        *settings.split(),
        "amp=False",
        "plots=False",
        "pretrained=False",
    ]
    result = subprocess.run(
        [*ONECOPY, "run", "--fast", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "for each rank), with the machine's pixel cache" in result.stderr
    assert "without --fast" not in result.stderr
    assert "left some" not in result.stderr
    with open(tmp_path / "train/results.csv") as file:
        assert [torch.tensor(float(row["val/box_loss"])).isfinite() for row in csv.DictReader(file)] == [
            True
        ] * 2


def test_images_are_rendered_on_the_gpu(loaders):
    check_table(loaders("segment", **MIXING), lambda batch: [batch["img"]], count=2)


@pytest.mark.smoke
def test_validation_is_rendered_on_the_gpu_unless_it_may_be_for_an_export(loaders):
    make = loaders("detect", "val")
    check_table(make, lambda batch: [batch["img"]], count=2)
    assert "Ultralytics' exporter" in why_on_cpu(lambda: make(workers=0))
