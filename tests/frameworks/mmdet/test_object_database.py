"""mmdetection3d's ObjectSample: plain, and under `onecopy run`."""

import pickle

import numpy as np

from children import run_hooked, run_python

SCRIPT = """
import copy, hashlib, pickle, resource, sys, numpy
numpy.long = int  # mmdetection3d 1.4 uses it
from mmdet3d.datasets.transforms import ObjectSample
from mmdet3d.structures import LiDARInstance3DBoxes, LiDARPoints
from mmengine import MMLogger
MMLogger.get_instance("quiet", log_level="ERROR")
root, classes = sys.argv[1], ["Car", "Pedestrian", "Cyclist"]

def make(**prepare):
    numpy.random.seed(0)
    groups = dict.fromkeys(classes, 30)
    return ObjectSample(dict(
        info_path=f"{root}/db.pkl", data_root=root, rate=1, prepare=prepare, classes=classes,
        sample_groups=groups
    ))

def report(transform):
    digest = hashlib.md5()
    for _ in range(14):  # past the end of each class, where its sampler shuffles again
        sample = transform(dict(
            gt_bboxes_3d=LiDARInstance3DBoxes(numpy.ones((1, 7), "f4")),
            gt_labels_3d=numpy.array([0]),
            points=LiDARPoints(numpy.ones((5, 4), "f4"), points_dim=4),
        ))
        for array in (sample["gt_bboxes_3d"].numpy(), sample["gt_labels_3d"], sample["points"].numpy()):
            digest.update(array.tobytes())
    database = transform.db_sampler
    digest.update(repr(database.db_infos).encode())
    is_one = [database.sampler_dict[name]._sampled_list is database.group_db_infos[name] for name in classes]
    print("RESULT", digest.hexdigest(), is_one)
    print("SHARED", [name for name in classes if type(database.db_infos[name]) is not list])

report(transform := make(filter_by_min_points=dict(Car=2), filter_by_difficulty=[-1]))
for info in transform.db_sampler.db_infos["Car"]:
    info["box3d_lidar"][2] += 1
report(copy.deepcopy(transform))
saved = pickle.dumps(transform)
print("RESULT", b"onecopy" in saved)
report(pickle.loads(saved))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # as good as a full disk
report(make())
"""


def lines(output, word):
    return [line.removeprefix(f"{word} ") for line in output.splitlines() if line.startswith(word)]


def test_large_classes_are_shared_and_samples_are_equal(tmp_path):
    random = np.random.default_rng(0)
    random.random((3, 4), "f4").tofile(tmp_path / "object.bin")
    database = {
        name: [
            {
                "name": np.str_(name),
                "path": "object.bin",
                "box3d_lidar": random.random(7, "f4") * np.float32([90, 90, 1, 2, 2, 2, 3]),
                "num_points_in_gt": np.int64(i % 20),
                "difficulty": np.int32(i % 15 - 1),
            }
            for i in range(count)
        ]
        for name, count in {"Car": 400, "Pedestrian": 300, "Cyclist": 40}.items()
    }
    (tmp_path / "db.pkl").write_bytes(pickle.dumps(database))
    output, notices = run_hooked(SCRIPT, tmp_path)
    assert lines(output, "RESULT") == lines(run_python(SCRIPT, tmp_path), "RESULT")
    assert lines(output, "SHARED") == ["['Car', 'Pedestrian']"] * 2 + ["[]"] * 2
    assert any("objects in mmdetection3d's object database" in notice for notice in notices)
    assert any("object database alone, because onecopy failed" in notice for notice in notices)
