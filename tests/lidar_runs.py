"""For the tests of `--fast` on lidar: small sets, mmdetection3d's stock loaders, and how to compare them."""

import itertools
import pickle
import runpy

import numpy as np
import torch
from scipy.spatial import KDTree

from fast_runs import leaves_of
from sample_sets import ARE_REAL
from support import DATA, ROOT

_scenes = runpy.run_path(str(ROOT / "benchmarks/lidar_scenes.py"))
_loaders = runpy.run_path(str(ROOT / "benchmarks/lidar_loaders.py"))
MIM, CONFIGS = _loaders["MIM"], _loaders["CONFIGS"]
FRAMES = 12
TOLERANCE = 1e-4  # metres

torch.set_num_threads(1)


def write_sets(root):
    """Writes both sets, with so few points that a plain run is quick."""
    real = DATA if ARE_REAL else None
    _scenes["write_nuscenes"](root / "nuscenes", real, frames=FRAMES, objects=1000, thinning=30)
    _scenes["write_kitti"](root / "kitti", real, frames=FRAMES, objects=1000, thinning=6)
    return root


def keep_objects(root, counts, skipped=0):
    """Leaves so many objects of each class, or of the classes in turn. All pass the stock filters."""
    for path in root.glob("*/*_dbinfos_train.pkl"):
        database = pickle.loads(path.read_bytes())
        for (name, objects), count in zip(database.items(), itertools.cycle(np.ravel(counts))):
            good = [each for each in objects if each["num_points_in_gt"] >= 10 and each["difficulty"] >= 0]
            database[name] = good[skipped : skipped + count]
            assert database[name], name
        path.write_bytes(pickle.dumps(database))
    return root


def loader_of(name, split, root, *, steps=None, dataset=None, wrapped=True, seed=0, **options):
    """Returns a stock loader, with one worker. `steps` has new arguments by type, or None to drop a step."""
    settings = _loaders["stock_settings"](name, split, root) | {"num_workers": 1} | options
    settings["persistent_workers"] &= settings["num_workers"] > 0
    inner, steps = settings["dataset"].get("dataset", settings["dataset"]), steps or {}
    inner["pipeline"] = [
        step | changes for step in inner["pipeline"] if (changes := steps.get(step["type"], {})) is not None
    ]
    inner |= dataset or {}
    torch.manual_seed(seed)
    return _loaders["build_loader"](settings if wrapped else settings | {"dataset": inner}, seed)


def fixed_loader_of(name, split, root, steps=None, **options):
    """Returns a loader that leaves nothing to chance, if the database has one object of each class."""
    fixed = {
        "LoadPointsFromMultiSweeps": {"test_mode": True},
        "ObjectNoise": {"translation_std": [0, 0, 0], "rot_range": [0.4, 0.4]},
        "GlobalRotScaleTrans": {"rot_range": [-0.3, -0.3], "scale_ratio_range": [1.04, 1.04]},
        "RandomFlip3D": {"flip_ratio_bev_horizontal": 1.0, "flip_ratio_bev_vertical": 0.0},
        "PointShuffle": None,
    }
    options = {"dataset": {"filter_empty_gt": False}, "wrapped": False, **options}
    options["sampler"] = {"type": "DefaultSampler", "shuffle": False}
    return loader_of(name, split, root, steps=fixed | (steps or {}), **options)


def samples_of(batch):
    return zip(batch["inputs"]["points"], batch["data_samples"], strict=True)


def assert_same(ours, theirs, tolerance=TOLERANCE):
    """Checks every type, key and value. Only the floats of arrays may differ, by `tolerance`."""
    ours, theirs = leaves_of(ours), leaves_of(theirs)
    assert ours.keys() == theirs.keys()
    for place, own in ours.items():
        expected = theirs[place]
        assert type(own) is type(expected), place
        if isinstance(own, np.ndarray | torch.Tensor):
            assert (own.dtype, own.shape) == (expected.dtype, expected.shape), place
            np.testing.assert_allclose(own, expected, rtol=0, atol=tolerance, err_msg=place)
        elif isinstance(own, float):
            np.testing.assert_equal(own, expected, place)  # for which NaN equals NaN
        else:
            assert own == expected, place


def assert_same_in_any_order(ours, theirs):
    assert ours.shape == theirs.shape
    for one, other in ((ours, theirs), (theirs, ours)):
        assert KDTree(one.numpy()).query(other.numpy(), p=np.inf)[0].max() <= TOLERANCE
