"""`--fast` beside mmdetection3d's own loaders, from its stock configs."""

import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from mmdet3d.datasets import transforms
from mmdet3d.datasets.transforms import data_augment_utils
from mmdet3d.datasets.transforms.dbsampler import BatchSampler, DataBaseSampler
from mmdet3d.engine.hooks.disable_object_sample_hook import DisableObjectSampleHook
from mmdet3d.structures import LiDARInstance3DBoxes
from mmdet3d.structures.ops import box_np_ops
from mmengine import MMLogger

from children import ONECOPY, run_hooked
from fast_runs import SAMPLES, fast, leaves_of, obstacle, summaries, taken_over
from lidar_runs import (
    CONFIGS,
    FRAMES,
    MIM,
    assert_same,
    assert_same_in_any_order,
    fixed_loader_of,
    keep_objects,
    loader_of,
    samples_of,
    write_sets,
)
from onecopy._fast import drivers
from onecopy._fast.iterator import NativeIterator
from onecopy._fast.points import _databases
from sampled import answering, assert_sampled_alike

pytestmark = pytest.mark.timeout(600)
BOTH_SETS = ["CenterPoint", "PointPillars"]
BY_CLASS = slice(2, 12)  # the columns of summaries_of that count each class's boxes


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_sets(tmp_path_factory.mktemp("lidar"))


@pytest.fixture
def copied(root, tmp_path):
    return shutil.copytree(root, tmp_path / "data")


def first_batches(loader, count=2):
    return list(itertools.islice(loader, count))


def kinds_in(batch):
    """Returns the type at each place of a batch, and the dtype of each array. Lists may differ in length."""
    return {
        (place.translate(dict.fromkeys(b"0123456789")), type(leaf), str(getattr(leaf, "dtype", "")))
        for place, leaf in leaves_of(batch).items()
    }


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("name", CONFIGS)
def test_the_stock_loaders_need_no_workers(root, name, split):
    [expected] = first_batches(loader_of(name, split, root, num_workers=0), 1)
    with taken_over():
        loader = loader_of(name, split, root)
        batches = iter(loader)
        assert isinstance(batches, NativeIterator)
        epoch = list(batches)
    assert len(epoch) == len(loader)
    assert kinds_in(epoch[0]) == kinds_in(expected)


def test_a_dataset_of_the_first_frames_is_taken(root):
    with taken_over():
        [batch] = loader_of("PointPillars", "train", root, dataset={"indices": 3})
    assert sorted(data.sample_idx for data in batch["data_samples"]) == [0, 0, 1, 1, 2, 2]


def check_equal(make, **options):
    theirs = list(make(num_workers=0))
    with taken_over():
        ours = list(make(**options))
    assert len(ours) == len(theirs) > 0
    assert_same(ours, theirs)
    return ours


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("CenterPoint", marks=pytest.mark.smoke),
        "PointPillars",
        "PointPillars, nuScenes",
        "KITTI's base",
    ],
)
def test_with_fixed_draws_training_samples_are_equal(copied, name):
    keep_objects(copied, 1)
    check_equal(lambda **options: fixed_loader_of(name, "train", copied, **options))


@pytest.mark.parametrize(("horizontal", "vertical", "workers"), [(0.0, 0.0, 0), (0.0, 1.0, 1), (1.0, 1.0, 1)])
def test_each_mirror_moves_boxes_and_velocities_alike(copied, horizontal, vertical, workers):
    keep_objects(copied, 1, skipped=int(1 + horizontal + vertical))
    steps = {"RandomFlip3D": {"flip_ratio_bev_horizontal": horizontal, "flip_ratio_bev_vertical": vertical}}
    check_equal(
        lambda **options: fixed_loader_of("CenterPoint", "train", copied, steps, **options),
        num_workers=workers,
    )


@pytest.mark.parametrize("name", [*BOTH_SETS, "PointPillars, nuScenes"])
def test_validation_samples_are_equal(root, name):
    ours = check_equal(lambda **options: fixed_loader_of(name, "val", root, **options))
    assert len(ours[0]["data_samples"][0].eval_ann_info["gt_bboxes_3d"]) > 0


def test_the_metadata_names_the_draws_that_moved_the_points(copied):
    keep_objects(copied, 1)
    steps = {
        "GlobalRotScaleTrans": {"translation_std": [0.5, 1, 0.2]},
        "RandomFlip3D": {},
        "PointShuffle": {},
    }
    with taken_over():
        loader = fixed_loader_of("CenterPoint", "train", copied, steps)
        samples = [sample for batch in loader for sample in samples_of(batch)]
    assert len({data.pcd_rotation_angle for _, data in samples}) == FRAMES
    for index, (points, data) in enumerate(samples):
        mirrors = [0.0 if each else 0.9 for each in (data.pcd_horizontal_flip, data.pcd_vertical_flip)]
        draws = [data.pcd_rotation_angle, data.pcd_scale_factor, data.pcd_trans, *mirrors]
        with answering(draws, "numpy.random.uniform", "numpy.random.normal", "numpy.random.rand"):
            expected = loader.dataset[index]
        assert_same(data, expected["data_samples"])
        assert_same_in_any_order(points, expected["inputs"]["points"])


def summaries_of(batch):
    """Yields what each sample is compared by. The first points tell whether they were shuffled."""
    for points, data in samples_of(batch):
        boxes, points = data.gt_instances_3d.bboxes_3d.tensor.numpy(), points.numpy()
        labels = data.gt_instances_3d.labels_3d.numpy()
        counts = [len(points), len(labels), *np.bincount(labels, minlength=10)]
        draws = [data.pcd_rotation_angle, data.pcd_scale_factor, data.pcd_horizontal_flip]
        means = [*points.mean(0), *points[:20].mean(0), *points[-20:].mean(0), *boxes.mean(0)]
        yield [*counts, data.sample_idx, *draws, data.pcd_vertical_flip, *np.round(means, 3)]


def training_summaries(name, root, **options):
    """Each epoch has a new order, as in a run. Under one order the framework's cursors would cycle."""
    loader = loader_of(name, "train", root, **options)

    def batches():
        for epoch in itertools.count():
            loader.sampler.set_epoch(epoch)
            yield from loader

    return summaries(batches(), summaries_of)


def dropping_both(self, name, count, boxes):
    """Stands for sample_class_v2, but a candidate that was dropped still blocks the others."""
    candidates = self.sampler_dict[name].sample(count)
    every = np.concatenate([boxes, [each["box3d_lidar"] for each in candidates]])
    corners = box_np_ops.center_to_corner_box2d(every[:, :2], every[:, 3:5], every[:, 6])
    collides = data_augment_utils.box_collision_test(corners, corners)
    np.fill_diagonal(collides, False)
    return list(itertools.compress(candidates, ~collides[len(boxes) :].any(axis=1)))


def never_running_out(self, count):
    """Stands for the cursor, but always gives as many as are wanted."""
    return np.random.permutation(self._example_num)[:count]


@pytest.mark.parametrize(
    ("name", "objects", "mistake"),
    [
        ("CenterPoint", None, None),
        ("CenterPoint", [3, 8, 13, 19, 23, 29, 9, 5, 7, 11], (BatchSampler, "_sample", never_running_out)),
        ("PointPillars", None, (DataBaseSampler, "sample_class_v2", dropping_both)),
        ("PointPillars", [20, 35, 55, 1], (BatchSampler, "_sample", never_running_out)),
        ("KITTI's base", None, None),
    ],
    ids=["nuScenes", "nuScenes, few objects", "KITTI", "KITTI, few objects", "ObjectNoise"],
)
def test_training_samples_are_distributed_alike(copied, name, objects, mistake):
    if objects:
        keep_objects(copied, objects)
    theirs = training_summaries(name, copied, num_workers=0)
    with taken_over():
        ours = training_summaries(name, copied)
    assert_sampled_alike(ours, theirs)
    if mistake and SAMPLES >= 2000:
        with patch.object(*mistake):
            wrong = training_summaries(name, copied, num_workers=0)
        with pytest.raises(AssertionError):
            assert_sampled_alike(np.array(ours)[:, BY_CLASS], np.array(wrong)[:, BY_CLASS])


def test_each_class_is_pasted_as_often_when_all_cursors_run_out_together(copied):
    """The framework's cursors then move in step. Ours do not, so the sums over classes vary less."""
    keep_objects(copied, 20)
    theirs = np.array(training_summaries("PointPillars", copied, num_workers=0))
    with taken_over():
        ours = np.array(training_summaries("PointPillars", copied))
    assert_sampled_alike(ours[:, BY_CLASS], theirs[:, BY_CLASS])
    assert ours[:, :2].mean(0) == pytest.approx(theirs[:, :2].mean(0), rel=0.02)


def test_validation_leaves_out_each_sweep_as_often(root):
    def left_out(batch):
        [points] = batch["inputs"]["points"]
        ages = np.round(points[:, 4].unique_consecutive().numpy() / 0.05).astype(int).tolist()
        [missing] = set(range(11)) - set(ages)
        return [[missing, *ages]]

    def make(**options):
        return loader_of("CenterPoint", "val", root, dataset={"indices": [0, 4] * 50}, **options)

    theirs = summaries(make(num_workers=0), left_out, 1000)
    with taken_over():
        assert_sampled_alike(summaries(make(), left_out, 1000), theirs)


@pytest.mark.parametrize("name", BOTH_SETS)
@pytest.mark.parametrize(("workers", "persistent"), [(1, True), (1, False), (0, False)])
def test_the_hook_turns_pasting_off_from_its_epoch(copied, name, workers, persistent):
    keep_objects(copied, 1)

    def epochs(**options):
        loader = fixed_loader_of(name, "train", copied, wrapped=True, **options)
        hook, logger = DisableObjectSampleHook(disable_after_epoch=1), MMLogger.get_current_instance()
        for epoch in range(3):
            hook.before_train_epoch(
                SimpleNamespace(epoch=epoch, train_dataloader=loader, model=0, logger=logger)
            )
            yield first_batches(loader)

    theirs = list(epochs(num_workers=0))
    with taken_over():
        assert_same(list(epochs(num_workers=workers, persistent_workers=persistent)), theirs)
    boxes = [sum(len(data.gt_instances_3d) for data in epoch[0]["data_samples"]) for epoch in theirs]
    assert boxes[0] > boxes[1] == boxes[2]


@pytest.mark.parametrize(
    ("owner", "attribute", "replacement"),
    [
        (DataBaseSampler, "sample_class_v2", dropping_both),
        (BatchSampler, "_sample", never_running_out),
        (transforms.ObjectSample, "remove_points_in_boxes", staticmethod(lambda points, boxes: points)),
        (transforms.LoadPointsFromMultiSweeps, "_remove_close", lambda self, points: points),
        (transforms.PointShuffle, "transform", lambda self, results: results),
        (LiDARInstance3DBoxes, "limit_yaw", lambda self, offset, period: None),
        (data_augment_utils, "box_collision_test", lambda a, b: np.zeros((len(a), len(b)), bool)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_patched_step_is_not_passed_over(root, monkeypatch, owner, attribute, replacement):
    def make():
        return loader_of("CenterPoint", "train", root, num_workers=0)

    make().dataset[0]
    with taken_over():  # which leaves a verdict in the cache
        first_batches(make(), 1)
    monkeypatch.setattr(owner, attribute, replacement)
    obstacle(make)


@pytest.mark.parametrize("name", ["CenterPoint", "KITTI's base"])
def test_batches_depend_on_the_seed_and_not_on_threads_or_on_what_was_read(root, monkeypatch, name):
    def second_epoch(threads, workers, read_of_first, skipped=0, seed=0):
        monkeypatch.setattr(drivers, "default_threads", lambda: threads)
        loader = loader_of(name, "train", root, num_workers=workers, batch_size=3, seed=seed)
        first_batches(loader, read_of_first)
        loader.sampler.set_epoch(1)
        return list(itertools.islice(loader, skipped, 8))  # mmengine resumes by skipping batches

    loader_of(name, "train", root).dataset[0]
    with taken_over():
        expected = second_epoch(threads=1, workers=1, read_of_first=1000)
        assert_same(second_epoch(threads=5, workers=3, read_of_first=1), expected, tolerance=0)
        assert_same(second_epoch(threads=2, workers=1, read_of_first=4, skipped=5), expected[5:], tolerance=0)
        other = second_epoch(threads=1, workers=1, read_of_first=1, seed=1)
    assert not torch.equal(other[0]["inputs"]["points"][0][:9], expected[0]["inputs"]["points"][0][:9])


@pytest.mark.parametrize("name", BOTH_SETS)
def test_samples_do_not_open_the_object_files(copied, name):
    with taken_over():
        expected = list(loader_of(name, "train", copied, batch_size=1))
        batches = iter(loader_of(name, "train", copied, batch_size=1))
        first = next(batches)
        for folder in copied.glob("*/*_gt_database"):
            shutil.rmtree(folder)
        assert_same([first, *batches], expected, tolerance=0)


RANK = """
import os, pathlib, sys
from lidar_runs import loader_of
batches = iter(loader_of("PointPillars", "train", pathlib.Path(sys.argv[1])))
next(batches)
print(*{line.split()[4] for line in open("/proc/self/maps") if os.environ["ONECOPY_CACHE"] in line})
"""


def test_two_ranks_map_one_copy_of_the_objects_points(root, cache):
    database = pickle.loads((root / "kitti/kitti_dbinfos_train.pkl").read_bytes())
    car = max(
        (each for each in database["Car"] if each["difficulty"] >= 0),
        key=lambda each: each["num_points_in_gt"],
    )
    points = (root / "kitti" / car["path"]).read_bytes()

    def mapped_inodes(rank):
        variables = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
        output, said = run_hooked(RANK, root, flags=["--fast"], env=variables)
        assert not any("No table" in line for line in said), said
        return output.splitlines()[-1].split()

    ranks = [mapped_inodes(rank) for rank in "01"]
    [copy] = [path for path in cache.root.iterdir() if path.is_file() and points in path.read_bytes()]
    assert all(str(copy.stat().st_ino) in inodes for inodes in ranks)


def with_value(value, column):
    def damage(path, columns):
        points = np.fromfile(path, np.float32).reshape(-1, columns)
        points[::3, column] = value
        points.tofile(path)

    return damage


def cut_by(count_bytes):
    return lambda path, columns: os.truncate(path, path.stat().st_size - count_bytes(columns))


DAMAGE = {
    "missing": lambda path, columns: path.unlink(),
    "empty": lambda path, columns: os.truncate(path, 0),
    "cut within a number": cut_by(lambda columns: 2),
    "cut within a point": cut_by(lambda columns: 8),
    "cut between points": cut_by(lambda columns: 4 * columns),
    "NaN in x": with_value(np.nan, 0),
    "NaN in intensity": with_value(np.nan, 3),
    "infinite z": with_value(np.inf, 2),
}


def outcomes(loader):
    """Returns each batch, or in its place the type and the message of its error, without a worker's trace."""
    batches, found = iter(loader), []
    for _ in range(len(loader)):
        try:
            found.append(next(batches))
        except Exception as error:
            found.append((type(error).__name__, str(error).strip().splitlines()[-1].split("Error: ")[-1]))
    return found


def check_outcomes(name, split, root):
    """Returns the line that `--fast` gives the loader, and the types of the errors."""
    theirs = outcomes(fixed_loader_of(name, split, root, batch_size=1, num_workers=0))
    with fast() as said:
        ours = outcomes(fixed_loader_of(name, split, root, batch_size=1))
    assert_same(ours, theirs)
    return said[0], [each[0] for each in ours if isinstance(each, tuple)]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("name", "split", "pattern"),
    [
        ("CenterPoint", "train", "nuscenes/samples/LIDAR_TOP/{:06}.pcd.bin"),
        ("CenterPoint", "val", "nuscenes/samples/LIDAR_TOP/{:06}.pcd.bin"),
        ("CenterPoint", "train", "nuscenes/sweeps/LIDAR_TOP/{:06}-4.pcd.bin"),
        ("CenterPoint", "val", "nuscenes/sweeps/LIDAR_TOP/{:06}-4.pcd.bin"),
        ("KITTI's base", "train", "kitti/training/velodyne_reduced/{:06}.bin"),
        ("PointPillars", "val", "kitti/training/velodyne_reduced/{:06}.bin"),
    ],
)
def test_a_damaged_frame_or_sweep_does_what_it_does_in_the_framework(copied, name, split, pattern):
    keep_objects(copied, 1)
    for frame, damage in enumerate(DAMAGE.values(), 4):
        damage(copied / pattern.format(frame), 4 if "kitti" in pattern else 5)
    line, errors = check_outcomes(name, split, copied)
    assert "runs on native threads" in line
    assert errors[0] == "FileNotFoundError"
    assert errors[-2:] == ["ValueError"] * 2


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_object_does_what_it_does_in_the_framework(copied, damage):
    keep_objects(copied, 1)
    [cyclist] = pickle.loads((copied / "kitti/kitti_dbinfos_train.pkl").read_bytes())["Cyclist"]
    with patch.dict(_databases), taken_over():  # an earlier run stores the file while it is whole
        first_batches(fixed_loader_of("PointPillars", "train", copied), 1)
    DAMAGE[damage](copied / "kitti" / cyclist["path"], 4)
    line, errors = check_outcomes("PointPillars", "train", copied)
    assert bool(errors) == (damage == "missing" or "within" in damage)
    assert (cyclist["path"] if errors else "runs on native threads") in line


TINY = """
_base_ = "{config}"
size = [1.08, 1.24, 4]
model = dict(
    data_preprocessor=dict(voxel_layer=dict(voxel_size=size)),
    voxel_encoder=dict(feat_channels=[8], voxel_size=size),
    middle_encoder=dict(in_channels=8, output_shape=[64, 64]),
    backbone=dict(in_channels=8, layer_nums=[1, 1, 1], out_channels=[8, 8, 8]),
    neck=dict(in_channels=[8, 8, 8], out_channels=[8, 8, 8]),
    bbox_head=dict(in_channels=24, feat_channels=24),
)
train_cfg = dict(max_epochs=2, val_interval=2)
val_evaluator = dict(_delete_=True, type="DumpResults", out_file_path="results.pkl")  # KittiMetric needs CUDA
custom_imports = dict(imports=["watching"])
custom_hooks = [dict(type="DisableObjectSampleHook", disable_after_epoch=1), dict(type="Watching")]
randomness = dict(seed=1)
"""
WATCHING = """
import json, numpy
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
numpy.long = int  # mmdetection3d 1.4 still names it

@HOOKS.register_module()
class Watching(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        boxes = min(len(data.gt_instances_3d) for data in data_batch["data_samples"])
        print("SEEN", json.dumps([runner.epoch, boxes, float(outputs["loss"])]))
"""


def test_the_entry_point_trains_stops_pasting_and_validates(copied):
    folder = copied.parent  # so the config's own paths lead to the sets
    (folder / "config.py").write_text(TINY.format(config=MIM / "configs" / CONFIGS["PointPillars"]))
    (folder / "watching.py").write_text(WATCHING)
    result = subprocess.run(
        [*ONECOPY, "run", "--fast", sys.executable, MIM / "tools/train.py", "config.py", "--work-dir", "."],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("native threads") == 2, result.stderr
    assert "No table" not in result.stderr
    steps = [json.loads(line[5:]) for line in result.stdout.splitlines() if line.startswith("SEEN")]
    epochs, boxes, losses = zip(*steps, strict=True)
    assert epochs == (0,) * 4 + (1,) * 4
    assert min(boxes[:4]) > 9 >= max(boxes[4:])  # which no frame has of its own
    assert np.isfinite(losses).all()
    assert len(pickle.loads((folder / "results.pkl").read_bytes())) == FRAMES
