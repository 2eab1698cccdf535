"""`onecopy doctor --log`, on the words with which the libraries really fail."""

import traceback

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader, default_collate
from torchvision.datasets import ImageFolder
from torchvision.datasets.folder import pil_loader

from onecopy._diagnose import logs

TOO_MANY_BYTES = 1 << 60
WATCHDOG = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3, OpType=ALLREDUCE)"
SCAN = "train: Scanning /data/labels/train... 900 images, 0 backgrounds, 0 corrupt: "
NO_ARRAY = "ValueError: need at least one array to concatenate"


@pytest.fixture
def found_in(tmp_path):
    def found_in(*lines):
        (tmp_path / "log").write_text("\n".join(lines), encoding="utf-8")
        return [(finding.kind, finding.severity) for finding in logs.read_log(tmp_path / "log")]

    return found_in


def cross_entropy(scores, labels, label=0):
    return functional.cross_entropy(torch.zeros(scores), torch.full(labels, label))


@pytest.mark.parametrize(
    ("kind", "fail"),
    [
        ("host-memory", lambda _: bytearray(TOO_MANY_BYTES)),
        ("host-memory", lambda _: np.empty(TOO_MANY_BYTES, np.uint8)),
        ("host-memory", lambda _: torch.empty(TOO_MANY_BYTES, dtype=torch.uint8)),
        ("host-memory", lambda _: cv2.resize(np.zeros((1, 1), np.uint8), (1 << 30, 1 << 30))),
        ("no-samples", ImageFolder),
        ("no-samples", lambda _: DataLoader([], shuffle=True)),
        ("missing-image", lambda folder: pil_loader(str(folder / "gone.jpg"))),
        ("missing-image", lambda _: cv2.cvtColor(None, cv2.COLOR_BGR2RGB)),
        ("class-count", lambda _: cross_entropy((1, 3), (1,), label=3)),
        ("class-count", lambda _: functional.one_hot(torch.tensor([3]), 3)),
        ("mask-channels", lambda _: cross_entropy((1, 2, 4, 4), (1, 4, 4, 3))),
        ("uneven-samples", lambda _: default_collate([torch.zeros(1), torch.zeros(2)])),
        ("uneven-samples", lambda _: default_collate([[1], [1, 2]])),
        (None, lambda _: torch.stack([torch.zeros(1), torch.zeros(2)])),
        (None, lambda _: np.concatenate([])),
        (None, lambda folder: Image.new("L", (1, 1)).save(folder / "plots" / "loss.png")),
    ],
)
def test_a_real_traceback_gets_its_cause_and_only_if_the_data_is_to_blame(tmp_path, found_in, kind, fail):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        fail(tmp_path)
    text = "".join(traceback.format_exception(caught.value))
    assert found_in(text) == ([(kind, "error")] if kind else [])


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("host-memory", "MemoryError: Caught MemoryError in DataLoader worker process 3."),
        ("host-memory", "PicklingError: Can't pickle <class 'MemoryError'>: it's not the same object"),
        ("host-memory", "OSError: [Errno 12] Cannot allocate memory"),
        ("host-memory", "DefaultCPUAllocator: not enough memory: you tried to allocate 4915200 bytes."),
        ("host-memory", "terminate called after throwing an instance of 'std::bad_alloc'"),
        ("gpu-memory", "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB"),
        # Ultralytics
        ("no-samples", "AssertionError: train: No images found in /data/images. Supported formats are:"),
        ("no-samples", "ValueError: train: No labels found in /data/labels.cache."),
        ("no-samples", "RuntimeError: No valid images found in /data/labels.cache."),
        ("no-samples", "Dataset 'data.yaml' images not found, missing path '/data/val'"),
        ("missing-image", "FileNotFoundError: Image Not Found /data/images/7.jpg"),
        ("bad-labels", "ValueError: Segment dataset requires equal numbers of boxes and segments, but got"),
        ("bad-labels", "TypeError: ERROR ❌ OBB dataset incorrectly formatted or not a OBB dataset."),
        ("class-count", "SyntaxError: data.yaml 'names' length 2 and 'nc: 3' must match."),
        # OpenMMLab
        ("no-samples", "Exception: Cannot find valid image after 1000! Please check your image path"),
        ("no-samples", "RuntimeError: The training pipeline of the dataset wrapper always return None."),
        ("no-samples", f'File "base_dataset.py", line 768, in _serialize_data\n  np.concatenate\n{NO_ARRAY}'),
        ("no-samples", f'File "samplers/group_sampler.py", line 36, in __iter__\n{NO_ARRAY}'),
        ("missing-image", "AssertionError: failed to load image: data/7.jpg"),
        ("bad-labels", "AssertionError: Annotation ids in 'train.json' are not unique!"),
        ("class-count", "(80) in RetinaHead of RetinaNet does not matches the length of `classes` 3) in"),
        # detectron2 and timm
        ("no-samples", "AssertionError: Dataset 'mine_train' is empty!"),
        ("no-samples", "AssertionError: No valid data found in mine_train."),
        ("no-samples", "RuntimeError: Found 0 images in subfolders of data. Supported image extensions are"),
        ("bad-labels", "ValueError: One annotation of image 7 contains empty 'bbox' value!"),
        ("bad-labels", "ValueError: Failed to use mask_format=='polygon' from the given annotations!"),
        ("class-count", "AssertionError: Got an invalid category_id=3 for a dataset of 3 classes"),
        # torch on a GPU, and with several ranks
        ("class-count", "block: [0,0,0], thread: [1,0,0] Assertion `t >= 0 && t < n_classes` failed."),
        (
            "rank-timeout",
            "RuntimeError: [unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation",
        ),
    ],
)
def test_the_frameworks_errors_get_their_causes(found_in, kind, text):
    assert found_in(text) == [(kind, "error")]


@pytest.mark.parametrize(
    "line",
    [
        "train: 7.jpg: ignoring corrupt image/label: labels require 5 columns, 4 columns detected",
        "train: 7.jpg: ignoring corrupt image/label: cannot identify image file '7.jpg'",
        "WARNING ⚠️ Box and segment counts should be equal, but got len(segments) = 1, len(boxes) = 2.",
        "WARNING ⚠️ val: No labels found in /data/val.cache.",
        "Skipped sample (index 7). image file is truncated",
    ],
)
def test_data_that_a_framework_leaves_out_is_a_warning_and_hides_no_error(found_in, line):
    error = "KeyError: Caught KeyError in DataLoader worker process 0."
    assert found_in(line, error) == [("left-out-data", "warning"), ("loader-error", "error")]


def test_a_timeout_is_put_down_to_a_scan_only_while_that_is_unfinished(found_in):
    assert found_in(f"{SCAN}8%\r{SCAN}9%", *40 * [WATCHDOG]) == [("slow-scan", "error")]
    assert found_in(f"{SCAN}8%\r{SCAN}100%", WATCHDOG) == [("rank-timeout", "error")]
    assert found_in("MemoryError", WATCHDOG) == [("host-memory", "error")]


@pytest.mark.parametrize(
    "line",
    [
        "ImportError: libgomp.so.1: cannot allocate memory in static TLS block",
        "torch.OutOfMemoryError: Caught OutOfMemoryError in replica 0 on device 0.",
        "Timed out waiting for the dashboard",
    ],
)
def test_words_that_only_look_alike_get_no_cause(found_in, line):
    assert found_in(line) == []
