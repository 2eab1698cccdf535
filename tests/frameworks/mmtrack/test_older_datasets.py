"""mmdetection 2, mmtracking 0 and mmdetection3d 1.0 print the same under `onecopy run` as without it."""

import pickle

import numpy as np
import pytest

from children import run_hooked, run_python
from sample_sets import SETS
from sample_videos import write_videos

SCRIPT = """
import contextlib, hashlib, pickle, random, sys, numpy
from multiprocessing.reduction import ForkingPickler
from mmdet.datasets import ClassBalancedDataset, CocoDataset, build_dataloader
from mmtrack.datasets import ImagenetVIDDataset
data, videos = sys.argv[1:]

def report(value):
    print("RESULT", hashlib.md5(repr(value).encode()).hexdigest())

selsa = dict(num_ref_imgs=2, frame_range=9, filter_key_img=True, method="bilateral_uniform")
vid = ImagenetVIDDataset(ann_file=videos, classes=["a", "b"], pipeline=[], ref_img_sampler=selsa)
many = CocoDataset(videos, [], classes=["b"])
real = CocoDataset(f"{data}/coco/annotations/instances_val2017.json", [], test_mode=True)
random.seed(0)
for dataset in (vid, many, real, ClassBalancedDataset(many, 0.9), pickle.loads(pickle.dumps(vid))):
    report([len(dataset), [dataset[i] for i in range(0, len(dataset), 7)], getattr(dataset, "flag", None)])
report([vid.data_infos, many.img_ids, vid.coco.imgs])
truth = [(info["bboxes"], info["labels"]) for info in map(real.get_ann_info, range(len(real)))]
guesses = [[numpy.c_[boxes + 2, labels / 99][labels == k] for k in range(80)] for boxes, labels in truth]
print("RESULT", real.evaluate(guesses))
loader = build_dataloader(vid, 2, 2, dist=False, seed=1)
loader.collate_fn = list
numpy.random.seed(0)
report([batch for _, batch in zip(range(20), loader)])
print("PICKLED", len(ForkingPickler.dumps([vid.data_infos, vid.coco, many.data_infos, many.coco])))
"""


@pytest.mark.smoke
def test_samples_and_scores_are_equal_and_data_infos_are_shared(tmp_path):
    path = write_videos(tmp_path, [40] * 300)
    output, notices = run_hooked(SCRIPT, SETS, path)
    ours, theirs = (
        [line for line in text.splitlines() if line.startswith("RESULT")]
        for text in (output, run_python(SCRIPT, SETS, path))
    )
    assert ours == theirs
    assert len(ours) == 8
    assert int(output.split()[-1]) < 30_000
    assert any("replaced CocoVID" in notice for notice in notices)


def test_nuscenes_infos_of_mmdetection3d_are_equal_and_shared(tmp_path):
    code = """
        import sys
        from multiprocessing.reduction import ForkingPickler
        from mmdet3d.datasets import NuScenesDataset
        dataset = NuScenesDataset(sys.argv[1], [], classes=["car"])
        print([dataset.get_data_info(i) for i in range(len(dataset))], dataset.get_cat_ids(0))
        print(len(ForkingPickler.dumps(dataset.data_infos)))
    """
    calibration = [1.0, 0.0, 1.8]
    infos = [
        {
            **{"token": str(i), "timestamp": -i, "lidar_path": "a.bin", "lidar2ego_translation": calibration},
            **{"sweeps": [{"sensor2ego_translation": calibration}], "num_lidar_pts": np.array([0, 1])},
            **{"gt_boxes": np.full((2, 7), i / 3), "gt_names": np.array(["car"] * 2)},
            "gt_velocity": np.full((2, 2), np.nan),
        }
        for i in range(300)
    ]
    path = tmp_path / "infos.pkl"
    path.write_bytes(pickle.dumps({"infos": infos, "metadata": {"version": "v1.0-mini"}}))
    ours, theirs = (text.rsplit(maxsplit=1) for text in (run_hooked(code, path)[0], run_python(code, path)))
    assert ours[0] == theirs[0]
    assert int(ours[1]) < 1000 < int(theirs[1])
