"""mmengine, mmdetection 3 and mmdetection3d: plain, and under `onecopy run`, cold and warm."""

import json
import shutil

from children import communicated, run_hooked, run_python, start_python
from sample_sets import SETS
from support import DATA, needs_data

COMMON = """
import copy, json, pickle, sys, numpy, torch
from fingerprints import fingerprint
from multiprocessing.reduction import ForkingPickler
from mmengine import DefaultScope, MMLogger
from mmengine.dataset import ClassBalancedDataset, ConcatDataset
MMLogger.get_instance("quiet", log_level="ERROR")
data, scratch = sys.argv[1:3]

def report(name, dataset):
    records = [dataset.get_data_info(i) for i in [*range(len(dataset)), *[-1] * (len(dataset) > 1)]]
    skipped = ("pipeline", "data_bytes", "data_address", "dataset", "datasets")
    attributes = sorted(item for item in vars(dataset).items() if item[0] not in skipped)
    print("RESULT", name, len(dataset), fingerprint([records, attributes]))
"""

DATASETS = (
    COMMON
    + """
from mmdet import datasets
DefaultScope.get_instance("test", scope_name="mmdet")
train = dict(ann_file=f"{data}/coco/annotations/instances_train2017.json", data_prefix=dict(img="i/"))

class Pets(datasets.CocoDataset):
    METAINFO = dict(classes=("dog", "cat", "person"))

class Overriding(datasets.CocoDataset):
    def parse_data_info(self, raw):
        return {**super().parse_data_info(raw), "note": open(f"{scratch}/note").read()}

class ReadsBytes(datasets.CocoDataset):
    def get_data_info(self, i):
        start = 0 if i == 0 else self.data_address[i - 1].item()
        return pickle.loads(memoryview(self.data_bytes[start : self.data_address[i].item()]))

coco = datasets.CocoDataset(**train)
report("coco", coco)
report("filtered", Pets(**train, filter_cfg=dict(filter_empty_gt=True, min_size=400)))
report("indices", datasets.CocoDataset(**train, indices=[5, -1, 5]))
report("lazy", datasets.CocoDataset(**train, lazy_init=True, test_mode=True))
report("unserialized", datasets.CocoDataset(**train, serialize_data=False))
report("overriding", Overriding(**train))
report("bytes", ReadsBytes(**train))
for indices in (0, 3, -3, [], [4, 1, -2]):
    report(f"subset{indices}", coco.get_subset(indices))
twin = pickle.loads(pickle.dumps(copy.deepcopy(coco)))
twin.get_subset_(-7)
report("twin", twin)
arrays = datasets.CocoDataset(**train)
content, ends = arrays.data_bytes, arrays.data_address
first = pickle.loads(content[: ends[0]].tobytes())
print("RESULT arrays", type(content), content.dtype, ends.dtype, ends.shape, content.nbytes == ends[-1])
print("RESULT first", first)
arrays.data_address = ends[:9]
report("shortened", arrays)
saved = pickle.dumps(coco)
print("RESULT saved", b"onecopy" in saved)
print("RESULT early", hasattr(datasets.CocoDataset(**train, lazy_init=True), "data_bytes"))
report("loaded", pickle.loads(saved))
report("sent", pickle.loads(ForkingPickler.dumps(coco)))
report("concatenated", ConcatDataset([coco, twin]))
report("balanced", ClassBalancedDataset(coco, 0.2))
root = f"{scratch}/VOC2007"
report("voc", datasets.VOCDataset(ann_file=f"{root}/list.txt", data_prefix=dict(sub_data_root=root)))
"""
)
OTHER_FORMATS = (
    COMMON
    + """
from mmdet import datasets
from mmdet3d.datasets import KittiDataset, NuScenesDataset
DefaultScope.get_instance("test", scope_name="mmdet")
path, prefixes = f"{data}/coco/panoptic/panoptic_examples.json", dict(img="", seg="s")
report("panoptic", datasets.CocoPanopticDataset(path, data_prefix=prefixes))
report("lvis", datasets.LVISV05Dataset(ann_file=f"{data}/lvis/lvis_val_100.json", data_prefix=dict(img="")))
path, people = f"{data}/cocovid/mmdetection/mot_sample.json", dict(classes=["pedestrian"])
report("tracking", datasets.MOTChallengeDataset(ann_file=path, metainfo=people))
people, prefixes = dict(classes=["Pedestrian"]), dict(pts="p", sweeps="s")
report("kitti", KittiDataset(f"{data}/kitti/mmdet3d", "kitti_infos_train.pkl", metainfo=people))
report("nuscenes", NuScenesDataset(f"{data}/nuscenes/mmdet3d", "nus_info.pkl", data_prefix=prefixes))
"""
)


def results(output):
    return [line for line in output.splitlines() if line.startswith("RESULT")]


def kept(notices):
    return {notice.split()[5].rstrip(":") for notice in notices if "Kept from before" in notice}


def write_other_inputs(folder, width):
    (folder / "note").write_text(str(width))
    (folder / "VOC2007/Annotations").mkdir(parents=True, exist_ok=True)
    (folder / "VOC2007/list.txt").write_text("1\n")
    size = f"<size><width>{width}</width><height>50</height></size>"
    (folder / "VOC2007/Annotations/1.xml").write_text(f"<annotation>{size}</annotation>")


def test_records_and_attributes_are_equal_and_nothing_is_stale(tmp_path):
    write_other_inputs(tmp_path, 60)
    cold, notices = run_hooked(DATASETS, SETS, tmp_path)
    assert any("loading of VOCDataset alone, because it also reads" in notice for notice in notices)
    write_other_inputs(tmp_path, 70)
    plain = results(run_python(DATASETS, SETS, tmp_path))
    warm, notices = run_hooked(DATASETS, SETS, tmp_path)
    assert results(warm) == plain
    assert [a.split()[1] for a, b in zip(results(cold), plain, strict=True) if a != b] == [
        "overriding",
        "voc",
    ]
    assert kept(notices) == {"CocoDataset", "Pets"}


@needs_data
def test_the_records_of_other_formats_are_equal_and_kept(tmp_path):
    cold, (warm, notices) = (run_hooked(OTHER_FORMATS, DATA, tmp_path) for _ in range(2))
    assert results(cold[0]) == results(warm) == results(run_python(OTHER_FORMATS, DATA, tmp_path))
    assert kept(notices) == {
        *("CocoPanopticDataset", "LVISV05Dataset", "MOTChallengeDataset"),
        *("KittiDataset", "NuScenesDataset"),
    }


RANK = (
    COMMON
    + """
import os
from mmengine import Config
Config.fromstring("custom_imports = dict(imports=['onecopy.auto'])", ".py")
from mmdet.datasets import CocoDataset

class Own(CocoDataset):
    def filter_data(self):
        return self.data_list

def stock():
    return CocoDataset(ann_file=f"{scratch}/train.json", data_prefix=dict(img=""))

def watch(frame, event, _):
    if event == "call" and frame.f_code.co_name == "load_data_list":
        print("BUILT")

sys.setprofile(watch)
both = [stock()]
sys.setprofile(None)
both.append(Own(ann_file=f"{data}/coco/annotations/instances_val2017.json", data_prefix=dict(img="")))
stores = [vars(each)["data_bytes"].records.store for each in both]
print("RESULT", [os.fstat(store.descriptor).st_ino for store in stores], flush=True)
if input() == "last":
    content = json.load(open(f"{scratch}/train.json"))
    json.dump({**content, "images": content["images"][:4]}, open(f"{scratch}/train.json", "w"))
    print("CHANGED", len(stock()))
    CocoDataset.filter_data = lambda self: self.data_list[:1]
    print("PATCHED", len(stock()))
"""
)


def test_one_rank_builds_equal_results_are_one_file_and_changes_are_seen(tmp_path):
    shutil.copy(SETS / "coco/annotations/instances_train2017.json", tmp_path / "train.json")
    ranks = [start_python(RANK, SETS, tmp_path) for _ in range(2)]
    lines = []
    for rank in ranks:
        while not (line := rank.stdout.readline()).startswith("RESULT"):
            assert line, rank.stderr.read()
            lines.append(line)
        lines.append(line)
    assert lines.count("BUILT\n") == 1
    assert len(set(results("".join(lines)))) == 1
    for rank, word in zip(ranks, ("first", "last"), strict=True):
        rank.stdin.write(word + "\n")
        output = communicated(rank)[0]
    assert "CHANGED 4" in output
    assert "PATCHED 1" in output


PATCHES = (
    COMMON
    + """
import contextlib, functools, os.path, resource
from unittest import mock
import pycocotools.coco
from mmdet.datasets import CocoDataset, api_wrappers

def count(name, patch=contextlib.nullcontext(), **options):
    with patch:
        path = f"{data}/coco/annotations/instances_train2017.json"
        dataset = CocoDataset(ann_file=path, data_prefix=dict(img="i"), **options)
    print("RESULT", name, len(dataset), dataset.get_data_info(0)["img_path"])

COCO, join = pycocotools.coco.COCO, os.path.join
ids = COCO.getImgIds
for _ in range(2):  # before there are kept records, and after
    count("wrapper", mock.patch.object(api_wrappers.COCO, "get_img_ids", lambda self: ids(self)[:2]))
    count("base", mock.patch.object(COCO, "getImgIds", lambda self, *_: ids(self)[:3]))
    count("stock", mock.patch.object(api_wrappers.COCO, "get_img_ids", functools.partialmethod(ids, (), [1])))
    count("stock", mock.patch.object(api_wrappers.COCO, "get_img_ids", functools.partialmethod(ids, (), [3])))
    count("mock", mock.patch.object(COCO, "getAnnIds", return_value=[]), filter_cfg=dict(min_size=450))
    count("standard", mock.patch("os.path.join", lambda *parts: join(*parts).replace("i/0", "j/0")))
    count("unpatched")
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # as good as a full disk
count("full", indices=40)
try:
    count("fault", indices=[99])
except IndexError as error:
    print("RESULT", error)
"""
)


def test_patched_code_a_full_disk_and_the_frameworks_errors_give_what_they_give_without_onecopy(tmp_path):
    output, notices = run_hooked(PATCHES, SETS, tmp_path)
    assert results(output) == results(run_python(PATCHES, SETS, tmp_path))
    assert any("replaced the loading of CocoDataset: 50 records" in notice for notice in notices)
    assert any("loading of CocoDataset alone, because onecopy failed" in notice for notice in notices)


HEAP = """
import sys
from mmdet.datasets import CocoDataset
from onecopy._os.memory import private_memory

class Own(CocoDataset):
    def filter_data(self):
        self.sizes = [float(len(record["instances"])) for record in self.data_list]
        print("RESULT", private_memory() - before)
        return super().filter_data()

before = private_memory()
dataset = Own(ann_file=sys.argv[1], data_prefix=dict(img=""), filter_cfg=dict(filter_empty_gt=True))
print("RESULT", private_memory() - before)
"""


def test_subclass_gives_back_the_heap_of_its_build(tmp_path):
    shape = {"category_id": 1, "area": 9, "bbox": [1, 1, 9, 9], "segmentation": [[0.5] * 100]}
    document = {
        "images": [{"id": i, "file_name": "a.jpg", "width": 99, "height": 99} for i in range(3000)],
        "annotations": [{"id": i, "image_id": i % 3000, **shape} for i in range(24_000)],
        "categories": [{"id": 1, "name": "person"}],
    }
    (tmp_path / "train.json").write_text(json.dumps(document))
    during, after = (int(line.split()[1]) for line in results(run_hooked(HEAP, tmp_path / "train.json")[0]))
    assert after < during / 4
