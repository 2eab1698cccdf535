"""Ultralytics' own datasets and trainer: plain, and under `onecopy run`."""

import numpy as np
import pytest
from PIL import Image

from children import run_hooked, run_python

COUNT = 260  # just enough to be shared
NUMBERS_IN_A_LABEL = {"detect": 4, "segment": 12, "pose": 4 + 2 * 2, "obb": 8}


def write_dataset(folder, task):
    random = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    (folder / "labels").mkdir()
    for i in range(COUNT):
        pixels = random.integers(256, size=(24 + i % 9, 24 + i % 13, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"images/{i:03}.png")
        # Every fifth image is a background, and one has more boxes than a store hands out.
        rows = random.uniform(
            0.3, 0.6, (5000 if (i, task) == (7, "detect") else i % 5, NUMBERS_IN_A_LABEL[task])
        )
        lines = [f"{k % 3} {' '.join(map('{:.5f}'.format, row))}\n" for k, row in enumerate(rows)]
        (folder / f"labels/{i:03}.txt").write_text("".join(lines))


@pytest.fixture
def offline(tmp_path):
    (tmp_path / "Ultralytics").mkdir()
    (tmp_path / "Ultralytics/Arial.ttf").touch()  # or it would download one
    switches = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "NO_ALBUMENTATIONS_UPDATE": "1"}
    return {**switches, "YOLO_CONFIG_DIR": str(tmp_path), "OMP_NUM_THREADS": "1"}


def results(output):
    return [line for line in output.splitlines() if line.startswith("RESULT")]


DATASETS = """
import copy, itertools, os, pickle, resource, sys, numpy, torch
from multiprocessing.reduction import ForkingPickler
from fingerprints import fingerprint
from ultralytics.cfg import get_cfg
from ultralytics.data import YOLODataset, build_dataloader
from ultralytics.utils.torch_utils import init_seeds
root, hyp = sys.argv[1], get_cfg()

def report(name, value):
    print("RESULT", name, fingerprint(value))

def make(task, kind=YOLODataset, **options):
    init_seeds(0)
    data = dict(names=dict(enumerate("abc")))
    if task == "pose":
        data.update(kpt_shape=[2, 2], flip_idx=[1, 0])
    dataset = kind(img_path=f"{root}/{task}/images", imgsz=32, batch_size=4, data=data, task=task, **options)
    report(task, [dataset.labels, dataset.im_files, dataset.label_files, dataset.npy_files])
    return dataset

def report_batches(dataset, workers=0):
    loader = build_dataloader(dataset, 4, workers)
    report("batches", list(itertools.islice(loader, 3)))
    dataset.close_mosaic(copy.copy(hyp))
    loader.reset()
    report("without mosaic", list(itertools.islice(loader, 3)))

def store_of(dataset):
    return type(dataset.labels) is not list and dataset.labels.backing_rows().store.identity

for task in ("detect", "segment", "pose", "obb"):
    scanned, cached = make(task), make(task)
    print("SHARED", task, store_of(scanned) and store_of(scanned) == store_of(cached))
    report_batches(scanned, workers=2 if task == "segment" else 0)
report_batches(make("pose", rect=True, augment=False, classes=[0, 2], single_cls=True))

edited = make("segment")
edited.update_labels([1])
edited.labels[3]["bboxes"] *= 0.5
edited.labels[4]["segments"][0][0] = 0.25
report("sent", pickle.loads(ForkingPickler.dumps(edited.labels)))
print("SHARED sent", len(ForkingPickler.dumps(cached.labels)) < 1000)
edited.set_rectangle()
report("edited", edited.labels)
with open(f"{root}/labels.pkl", "wb") as file:
    pickle.dump([cached.labels, cached.npy_files], file)

class Aliasing(YOLODataset):
    def get_labels(self):
        labels = super().get_labels()
        self.favourite, self.table = labels[1], numpy.ones((2, 1), "f4")
        labels[6]["cls"] = self.table[:1]
        return [*labels, labels[2]]

aliasing = make("obb", Aliasing)
aliasing.favourite["cls"] += 1
aliasing.table += 1
aliasing.labels[2]["cls"] += 1
report("aliasing", aliasing.labels)
print("SHARED aliasing", bool(store_of(aliasing)))

resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # as good as a full disk
report_batches(full := make("pose", classes=[1]))
print("SHARED full", bool(store_of(full)))
"""


def test_labels_are_one_copy_and_batches_edits_and_pickles_are_as_without_onecopy(tmp_path, offline):
    root = tmp_path / "data"
    for task in NUMBERS_IN_A_LABEL:
        write_dataset(root / task, task)
    plain = run_python(DATASETS, root, env=offline)
    for scan in root.glob("*/labels.cache"):
        scan.unlink()
    output, notices = run_hooked(DATASETS, root, env=offline)
    assert results(output) == results(plain)
    assert len(results(plain)) == 27
    shared = dict(line.split()[1:] for line in output.splitlines() if line.startswith("SHARED"))
    assert shared == {**dict.fromkeys([*NUMBERS_IN_A_LABEL, "sent", "aliasing"], "True"), "full": "False"}
    assert any(f"shared {COUNT - 1} of the {COUNT} labels of YOLODataset" in line for line in notices)
    assert any("left the labels of YOLODataset alone, because onecopy failed" in line for line in notices)
    assert b"onecopy" not in (root / "labels.pkl").read_bytes()


TRAINING = """
import gc, hashlib, sys
from ultralytics import YOLO
from ultralytics.models.yolo.detect import train
root = sys.argv[1]

def report_plotted(boxes, classes, **_):
    print("\\nRESULT", hashlib.md5(boxes.tobytes() + classes.tobytes()).hexdigest())

train.plot_labels = report_plotted  # drawing needs fonts

def count_real_labels(trainer):
    gc.collect()
    labels = trainer.train_loader.dataset.labels
    print("\\nREAL", len(labels) if type(labels) is list else labels.backing_rows().held_count())

model = YOLO(f"{root}/model.yaml", task="detect")
model.add_callback("on_train_batch_start", count_real_labels)
model.add_callback("on_train_epoch_end", lambda trainer: print("\\nRESULT", trainer.tloss))
model.add_callback("on_pretrain_routine_end", lambda trainer: trainer.plot_training_labels())
model.train(
    data=f"{root}/data.yaml", project=root, name=sys.argv[2], epochs=2, close_mosaic=1, imgsz=32, batch=130,
    device="cpu", plots=False, amp=False, pretrained=False, val=False,
)
"""


def test_training_gives_the_same_losses_and_plotted_labels_are_let_go_of(tmp_path, offline):
    write_dataset(tmp_path / "train", "obb")
    (tmp_path / "data.yaml").write_text(f"{{path: {tmp_path}, train: train, val: train, names: [a, b, c]}}")
    (tmp_path / "model.yaml").write_text(
        "{nc: 3, backbone: [[-1, 1, Conv, [8, 3, 8]]], head: [[[0], 1, Detect, [nc]]]}"
    )
    plain = run_python(TRAINING, tmp_path, "plain", env=offline)
    output = run_hooked(TRAINING, tmp_path, "hooked", env=offline)[0]
    assert results(output) == results(plain)
    assert len(set(results(plain))) == 3
    real = [int(line.split()[1]) for line in output.splitlines() if line.startswith("REAL")]
    assert max(real) < COUNT // 2
