"""detectron2: plain, then under `onecopy run` with an empty and a full cache."""

import pytest

from children import run_hooked, run_python
from sample_sets import SETS

COMMON = """
import hashlib, itertools, logging, os, signal, sys, numpy, torch
numpy.int = int  # detectron2 0.6 prints no class table without it
from detectron2.data import *
from detectron2.data.datasets import load_coco_json, register_coco_instances
from detectron2.data.samplers import RepeatFactorTrainingSampler, TrainingSampler
from detectron2.utils.env import seed_all_rng
from sample_datasets import draws, is_first_time
data, scratch = sys.argv[1:3]
for name in ("instances_train", "instances_val", "person_keypoints_train"):
    register_coco_instances(name, {}, f"{data}/coco/annotations/{name}2017.json", f"{data}/coco/train2017")
"""

RECORDS = (
    COMMON
    + """
class Printing(logging.Handler):
    def emit(self, record):
        if "Serializ" not in record.getMessage():
            print(record.name, record.levelname, record.getMessage())

logging.getLogger("detectron2").addHandler(Printing())
logging.getLogger("detectron2").setLevel(logging.INFO)

def report(names, **options):
    records = get_detection_dataset_dicts(names, **options)
    print(isinstance(records, list), len(records), hashlib.md5(repr(records).encode()).hexdigest())
    print(MetadataCatalog.get(names[0]).as_dict())
    return records

path = f"{data}/coco/annotations/instances_val2017.json"
DatasetCatalog.register("own", lambda: load_coco_json(path, open(f"{scratch}/root").read()))
report(["instances_train", "instances_val"])
report(["person_keypoints_train"], min_keypoints=10)
unfiltered = report(["instances_train"], filter_empty=False)
print(RepeatFactorTrainingSampler.repeat_factors_from_category_frequency(unfiltered, 0.5))
edited = report(["instances_train"])
edited[3]["annotations"][0]["bbox"][0] = -1
for records in (unfiltered, edited, report(["own"])):
    loader = build_detection_test_loader(records, mapper=lambda record: record, num_workers=2)
    print(hashlib.md5(repr(list(loader)).encode()).hexdigest())
"""
)


def test_records_filters_table_and_metadata_are_equal_and_nothing_is_stale(tmp_path):
    (tmp_path / "root").write_text("old")
    cold = run_hooked(RECORDS, SETS, tmp_path)[0].splitlines()
    (tmp_path / "root").write_text("new")
    plain = run_python(RECORDS, SETS, tmp_path)
    warm, notices = run_hooked(RECORDS, SETS, tmp_path)
    assert warm == plain
    assert "#instances" in plain
    assert sum(a != b for a, b in zip(cold, plain.splitlines(), strict=True)) == 2  # those of "own"
    assert sum("Kept from before" in notice for notice in notices) >= 3


GUARDS = (
    COMMON
    + """
import pickle, resource
from unittest import mock
from pycocotools.coco import COCO

def report(**options):
    records = get_detection_dataset_dicts("instances_train", **options)
    print(len(records), b"onecopy" in pickle.dumps(records), hashlib.md5(repr(records).encode()).hexdigest())

load = COCO.loadImgs
for _ in range(2):  # before there are kept records, and after
    with mock.patch.object(COCO, "loadImgs", lambda self, ids: load(self, ids[:4])):
        report()
    report()
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # as good as a full disk
report(filter_empty=False)
"""
)


def test_patched_code_pickles_and_a_full_disk_give_what_they_give_without_onecopy(tmp_path):
    output, notices = run_hooked(GUARDS, SETS, tmp_path)
    assert output == run_python(GUARDS, SETS, tmp_path)
    assert any("replaced the loading of instances_train" in notice for notice in notices)
    assert any("loading of instances_train alone, because onecopy failed" in notice for notice in notices)


STREAM = (
    COMMON
    + """
def mapper(record):
    with open(f"{scratch}/loads", "a") as file:
        file.write(".")
    if len(sys.argv) > 3 and os.path.getsize(f"{scratch}/loads") > 20_000 and is_first_time(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
    return record["image_id"], draws()

seed_all_rng(0)
records = [{"image_id": i} for i in range(700)]
options = dict(total_batch_size=1, aspect_ratio_grouping=False, num_workers=2)
loader = build_detection_train_loader(records, mapper=mapper, sampler=TrainingSampler(700, seed=1), **options)
print(hashlib.md5(repr(list(itertools.islice(loader, 20_200))).encode()).hexdigest())
"""
)


def test_worker_replaced_20000_steps_in_loads_no_sample_again(tmp_path):
    plain = run_python(STREAM, SETS, tmp_path)
    (tmp_path / "loads").unlink()
    assert run_hooked(STREAM, SETS, tmp_path, tmp_path / "killed")[0] == plain
    assert (tmp_path / "killed").exists()
    # Beyond those delivered: what was prefetched at the end, and what the dead worker had not sent.
    assert 20_200 <= (tmp_path / "loads").stat().st_size <= 20_200 + 8


TRAINING = (
    COMMON
    + """
from detectron2 import model_zoo
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage
cfg = model_zoo.get_config("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml")
cfg.merge_from_list('''
    MODEL.DEVICE cpu  MODEL.RESNETS.WIDTH_PER_GROUP 4  MODEL.RESNETS.RES2_OUT_CHANNELS 8
    MODEL.RESNETS.STEM_OUT_CHANNELS 8  MODEL.FPN.OUT_CHANNELS 8  MODEL.ROI_BOX_HEAD.FC_DIM 8
    MODEL.RESNETS.NORM BN
    MODEL.ROI_MASK_HEAD.CONV_DIM 4  MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE 16  INPUT.MIN_SIZE_TRAIN (64,96)
    SOLVER.IMS_PER_BATCH 2  DATALOADER.NUM_WORKERS 2  DATASETS.TRAIN ("instances_train",)
'''.split())
seed_all_rng(1)
torch.set_num_threads(1)
model = build_model(cfg)
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
with EventStorage():
    for batch in itertools.islice(build_detection_train_loader(cfg), 20):
        optimizer.zero_grad()
        (loss := sum(model(batch).values())).backward()
        optimizer.step()
        print(loss.item())
"""
)


@pytest.mark.smoke
def test_mask_rcnn_gives_identical_losses(tmp_path):
    plain = run_python(TRAINING, SETS, tmp_path)
    assert len(set(plain.split()) - {"nan"}) == 20
    output, notices = run_hooked(TRAINING, SETS, tmp_path)
    assert output == plain
    assert any("replaced the loading of instances_train" in notice for notice in notices)
