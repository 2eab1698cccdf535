"""`--fast` on lidar loaders that no stock config has: other settings, odd records, and forks."""

import inspect
import pickle
import shutil
import textwrap

import numpy as np
import pytest
import torch
from mmdet3d.datasets import Det3DDataset, transforms
from mmdet3d.datasets.transforms.dbsampler import BatchSampler, DataBaseSampler
from mmdet3d.structures import BasePoints
from mmengine.dataset import ConcatDataset, pseudo_collate
from torch.utils.data import DataLoader

from fast_runs import fast, obstacle, taken_over
from lidar_runs import assert_same, fixed_loader_of, keep_objects, loader_of, write_sets

pytestmark = pytest.mark.timeout(600)
LISTED = {"filter_empty_gt": False, "serialize_data": False}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_sets(tmp_path_factory.mktemp("lidar"))


@pytest.fixture(scope="module")
def single(root, tmp_path_factory):
    """Its databases leave no choice."""
    return keep_objects(shutil.copytree(root, tmp_path_factory.mktemp("single") / "data"), 1)


def step_of(loader, kind):
    return next(each for each in loader.dataset.pipeline.transforms if type(each) is kind)


def check_equal(loader, hook=taken_over):
    size = loader.batch_size
    samples = [loader.dataset[index] for index in range(len(loader.dataset))]
    theirs = [loader.collate_fn(samples[at : at + size]) for at in range(0, len(samples), size)]
    with hook():
        ours = list(loader)
    assert_same(ours, theirs)
    return ours


def loading(columns):
    return {"LoadPointsFromFile": {"use_dim": columns}, "ObjectSample": None}


@pytest.mark.parametrize(
    ("name", "steps", "dataset"),
    [
        ("PointPillars", loading(3), {}),
        ("PointPillars", loading([0, 1, 2, 3, 2, 0]), {"indices": [5, 2, 2]}),
        (
            "CenterPoint",
            loading([0, 1, 2, 4, 3])
            | {"LoadPointsFromMultiSweeps": {"use_dim": [0, 1, 2, 4, 3], "sweeps_num": 3, "test_mode": True}},
            {"with_velocity": False},
        ),
        ("KITTI's base", {"ObjectNoise": {"translation_std": 0, "rot_range": 0, "global_rot_range": 0}}, {}),
    ],
)
def test_other_settings_give_the_frameworks_samples(single, name, steps, dataset):
    check_equal(fixed_loader_of(name, "train", single, steps, dataset=LISTED | dataset))


def test_one_number_stands_for_a_range_of_the_objects_noise(root):
    def first_batch(**noise):
        with taken_over():
            return next(iter(loader_of("KITTI's base", "train", root, steps={"ObjectNoise": noise})))

    assert_same(
        first_batch(translation_std=0.5, rot_range=0.3),
        first_batch(translation_std=[0.5] * 3, rot_range=[-0.3, 0.3]),
        tolerance=0,
    )


def test_odd_records_give_the_frameworks_samples(single, tmp_path):
    loader = fixed_loader_of("CenterPoint", "train", single, dataset=LISTED)
    records = loader.dataset.data_list
    boxes = [each["ann_info"]["gt_bboxes_3d"] for each in records]
    records[1].pop("lidar_sweeps", None)
    records[2]["lidar_sweeps"] = []
    boxes[0].tensor[0, 3] *= -1
    boxes[4].tensor[:, 3:6] = 0
    boxes[5].tensor[:, 7:] = torch.nan
    records[6]["ann_info"]["gt_labels_3d"] = records[6]["ann_info"]["gt_labels_3d"].astype(np.int32)
    records[7]["ann_info"] = {key: value[:0] for key, value in records[7]["ann_info"].items()}
    for row, count in ((8, 0), (9, 1)):
        np.full((count, 5), 2, np.float32).tofile(path := tmp_path / f"{row}.bin")
        records[row]["lidar_points"]["lidar_path"] = str(path)
        records[row]["lidar_sweeps"] = []
    boxes[10].tensor[:, 6] += 40
    assert all(len(boxes[row]) for row in (0, 4, 5, 6, 10))
    with fast() as said:
        iter(loader)
    assert "native threads" in said[0]
    check_equal(loader, fast)


def points_of(samples):
    return [each["inputs"]["points"] for each in samples]


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 0},
        {"num_workers": 1},
        {"num_workers": 1, "collate_fn": points_of},
        {"num_workers": 0, "collate_fn": points_of},
    ],
    ids=str,
)
def test_joined_datasets_with_other_steps_keep_their_own(single, options):
    parts = [fixed_loader_of("PointPillars", split, single).dataset for split in ("train", "val")]
    joined = ConcatDataset(parts, ignore_keys=list(parts[0].metainfo))
    check_equal(DataLoader(joined, batch_size=5, **{"collate_fn": pseudo_collate} | options))


def test_batches_may_be_kept_and_edited(single):
    loader = fixed_loader_of("PointPillars", "train", single)
    kept = check_equal(loader)
    expected = pickle.loads(pickle.dumps(kept))
    with fast():
        for _ in range(3):
            for batch, same in zip(loader, expected, strict=True):
                assert_same(batch, same, tolerance=0)
                for points, data in zip(batch["inputs"]["points"], batch["data_samples"], strict=True):
                    points.zero_()
                    data.gt_instances_3d.bboxes_3d.tensor.zero_()
                    data.gt_instances_3d.labels_3d.zero_()
                    data.transformation_3d_flow.clear()
    assert_same(kept, expected, tolerance=0)


def test_relative_paths_follow_the_working_directory(single, tmp_path, monkeypatch):
    other = shutil.copytree(single / "kitti", tmp_path / "kitti")
    for path in other.rglob("*.bin"):
        np.fromfile(path, np.float32)[4:].tofile(path)
    monkeypatch.chdir(single)
    loader = fixed_loader_of("PointPillars", "train", ".", persistent_workers=False)
    check_equal(loader)
    monkeypatch.chdir(tmp_path)
    check_equal(loader)


@pytest.mark.parametrize(
    ("workers", "persistent", "timeout"), [(0, False, 0), (1, False, 0), (1, True, 0), (1, True, 100)]
)
def test_object_files_that_change_between_epochs_are_read_again(
    single, tmp_path, workers, persistent, timeout
):
    copied = shutil.copytree(single / "kitti", tmp_path / "kitti")
    options = {"num_workers": workers, "persistent_workers": persistent, "timeout": timeout}
    loader = fixed_loader_of("PointPillars", "train", tmp_path, **options)
    check_equal(loader)
    for path in copied.glob("kitti_gt_database/*.bin"):
        (np.fromfile(path, np.float32) / 2).tofile(path)
    check_equal(loader, fast if persistent else taken_over)  # workers that last get no second line


@pytest.mark.parametrize(
    ("order", "reason"),
    [
        ([0, 1, 5, 6, 2], "its ObjectSample comes after its PointsRangeFilter"),
        ([0, 1, 3, 3], "its RandomFlip3D comes twice"),
        ([0, 6, 1], "its ObjectRangeFilter has no LoadAnnotations3D before it"),
        ([0, 1, 5, 2, -2], "PointSample, which onecopy does not know"),
    ],
)
def test_a_refusal_names_its_one_cause(root, order, reason):
    loader = loader_of("PointPillars", "train", root, wrapped=False, num_workers=0)
    *steps, pack = loader.dataset.pipeline.transforms
    steps += [transforms.PointSample(100), pack]
    loader.dataset.pipeline.transforms = [steps[at] for at in [*order, -1]]
    assert reason in obstacle(lambda: loader)


def test_a_cursor_that_favours_some_objects_is_left_alone(root):
    loader = loader_of("PointPillars", "train", root, wrapped=False, num_workers=0)
    step_of(loader, transforms.ObjectSample).db_sampler.sampler_dict["Car"]._indices //= 2
    assert "objects of the class Car come more than once" in obstacle(lambda: loader)


def forked(function, old, new):
    """Returns it as if its file had been edited, so that only its results can give it away."""
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    names = {}
    exec(
        compile(source.replace(old, new), function.__code__.co_filename, "exec"), function.__globals__, names
    )
    return names[function.__name__]


@pytest.mark.parametrize(
    ("owner", "method", "old", "new"),
    [
        (
            BatchSampler,
            "_reset",
            "np.random.shuffle(self._indices)",
            "self._indices = np.roll(self._indices, 1)",
        ),
        (DataBaseSampler, "sample_all", "[:3])", "[:3] + (info.get('num_points_in_gt', 0) > 5))"),
        (Det3DDataset, "prepare_data", "labels_3d) == 0", "labels_3d) < 0"),
        (BasePoints, "in_range_3d", "< point_range", "<= point_range"),
        (
            transforms.ObjectSample,
            "transform",
            "[sampled_points, points]",
            "[sampled_points, points[:100000]]",
        ),
    ],
    ids=["no shuffle", "another key of an object", "empty frames kept", "edges kept", "large clouds cut"],
)
def test_a_fork_that_differs_only_now_and_then_is_left_alone(root, monkeypatch, owner, method, old, new):
    monkeypatch.setattr(owner, method, forked(getattr(owner, method), old, new))
    line = obstacle(lambda: loader_of("PointPillars", "train", root, num_workers=0))
    assert "as onecopy" in line or "does not load as" in line
