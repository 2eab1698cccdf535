import collections
import dataclasses
import gc
import os
import shutil
import threading

import numpy as np
import psutil
import pytest
import torch
from torchvision import tv_tensors

import onecopy
from children import run_python
from onecopy import _core
from onecopy._loader.transport import slabs
from sample_datasets import Calls, lowest_free_descriptor
from support import exact, skip_for_lack_of
from systems import IS_LINUX, WINDOWS, needs_fork, needs_linux

LARGE = 100_000
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Boxes:
    tensor: torch.Tensor


def through_a_worker(value):
    [received] = onecopy.DataLoader(
        Calls(1, lambda _: value), None, num_workers=1, collate_fn=lambda sample: sample
    )
    return received


def filled(count, size=LARGE, **options):
    return onecopy.DataLoader(
        Calls(count, lambda index: torch.full((size,), index)), num_workers=2, **options
    )


def mapped_slabs():
    if not IS_LINUX:  # there the files have no such name
        return sum(len(each._slabs) for each in gc.get_objects() if type(each) is slabs.SlabReader)
    with open("/proc/self/maps") as maps:
        return len({line.split()[4] for line in maps if "onecopy-batch" in line})


@pytest.mark.parametrize("size", [2, 200])
def test_tensors_of_every_layout_arrive_equal_and_writable(size):
    cube = torch.rand(3, size, size)
    tensors = [
        cube,
        cube.permute(1, 2, 0),
        cube[:, ::2],
        cube[1],
        cube.bfloat16(),
        cube > 0.5,
        cube[0, 0, 0],
        cube[:0],
    ]
    tensors += [cube[:1].expand(5, -1, -1), torch.complex(cube, cube).conj(), cube.clone().requires_grad_()]
    received = through_a_worker(tensors)
    assert exact(received) == exact(tensors)
    assert [tensor.stride() for tensor in received] == [tensor.stride() for tensor in tensors]
    assert received[-1].requires_grad
    received[0].zero_()
    assert (received[3].any(), received[4].any()) == (False, True)  # a view of it, and a copy


def test_any_structure_arrives():
    frozen = np.arange(LARGE)
    frozen.flags.writeable = False
    arrays = [frozen, np.asfortranarray(np.random.rand(300, 300)), np.arange(LARGE)[::2], np.array(["a"])]
    many = [torch.full((LARGE // 8,), i) for i in range(slabs.MAX_BUFFERS * 2)]
    subclass = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYXY", canvas_size=(9, 9))
    sparse = torch.eye(3).to_sparse()
    value = Pair(
        {"arrays": arrays, "many": many, "text": "x" * 10**6},
        [Boxes(torch.ones(4)), subclass, sparse, {1: 2}.keys(), lambda: 7],
    )
    received = through_a_worker(value)
    assert type(received) is Pair
    assert exact(received.left) == exact(value.left)
    assert all(array.flags.writeable for array in received.left["arrays"])
    boxes, subclass, sparse, keys, function = received.right
    assert (boxes.tensor.tolist(), subclass.canvas_size, subclass.tolist()) == (
        [1] * 4,
        (9, 9),
        [[1, 2, 3, 4]],
    )
    assert (sparse.to_dense().tolist(), keys, function()) == (torch.eye(3).tolist(), {1: 2}.keys(), 7)


def test_batch_that_cannot_be_pickled_is_an_error_not_a_hang():
    with pytest.raises(TypeError, match=r"a batch cannot be sent to the trainer: .*lock.* index 0"):
        list(onecopy.DataLoader(Calls(1, lambda _: threading.Lock()), None, num_workers=1))


@needs_linux("/proc, which names a mapping")
def test_default_collate_writes_straight_into_the_slab():
    def collate(samples):
        batch = torch.utils.data.default_collate(samples)
        mappings = (line.split() for line in open("/proc/self/maps"))  # noqa: SIM115
        return next(words[-2] for words in mappings if int(words[0].split("-")[0], 16) == batch.data_ptr())

    assert list(filled(2, batch_size=2, collate_fn=collate)) == ["/memfd:onecopy-batch"]


def test_kept_batches_stay_valid_and_hold_no_descriptor():
    kept, descriptors = [], set()
    for batch in filled(slabs._MAX_LIVE_VIEWS + 200, size=10_000):
        kept.append(batch)
        descriptors.add(lowest_free_descriptor() if WINDOWS else psutil.Process().num_fds())
    assert len(descriptors) == 1
    assert mapped_slabs() <= slabs._MAX_LIVE_VIEWS
    assert all((batch == index).all() for index, batch in enumerate(kept))


def test_a_view_keeps_its_slab_from_being_reused():
    dataset = Calls(40, lambda index: (torch.full((LARGE,), index), np.full(LARGE, index)))
    loader = onecopy.DataLoader(dataset, None, num_workers=1, collate_fn=lambda sample: sample)
    views = [(tensor[5:6].numpy(), array[5:6]) for tensor, array in loader]
    assert [(int(a[0]), int(b[0])) for a, b in views] == [(index, index) for index in range(40)]


def test_keeping_only_labels_pins_no_slab():
    dataset = Calls(200, lambda index: (torch.zeros(LARGE + 5000 * (index % 9)), index))
    labels, most = [], 0
    for _, label in onecopy.DataLoader(dataset, num_workers=2):
        labels.append(label)
        most = max(most, mapped_slabs())
    assert most <= 16
    assert torch.cat(labels).tolist() == list(range(200))


def test_idle_slabs_are_freed():
    batches = iter(filled(200))
    kept = [next(batches) for _ in range(60)]
    assert mapped_slabs() >= 60
    kept.clear()
    for _ in range(100):
        next(batches)
    assert mapped_slabs() <= 12


@pytest.mark.skipif(not _core.CAN_DISCARD_PAGES, reason="this system keeps a slab's pages in any case")
@pytest.mark.parametrize("keeps_pages", [False, True])
def test_slab_shrinks_for_a_smaller_batch_unless_it_keeps_its_pages(keeps_pages):
    writer = slabs.SlabWriter(lambda: None, keeps_pages=keeps_pages)
    writer.allocate(1 << 20, zeroed=False)[:] = 7
    assert not writer.allocate(1 << 19, zeroed=True).any()
    assert writer.allocate(1 << 20, zeroed=False)[-1] == (7 if keeps_pages else 0)
    assert not writer.allocate(1 << 20, zeroed=True).any()
    writer.announced()


def test_batch_that_the_worker_keeps_is_not_overwritten():
    history = []

    def collate(samples):
        history.append(torch.utils.data.default_collate(samples))
        return history[-1], [int(batch[0, 0]) for batch in history]

    *_, (_, seen) = onecopy.DataLoader(
        Calls(20, lambda i: torch.full((LARGE,), i)), num_workers=1, collate_fn=collate
    )
    assert seen == list(range(20))


@needs_fork
def test_batch_that_a_forked_child_has_is_never_rewritten():
    batches = iter(filled(50))
    first = next(batches)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.read(reader, 1)
        os._exit(int(first.numpy().max()))
    del first
    assert sum(1 for _ in batches) == 49
    os.write(writer, b"x")
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("module", "method"),
    [("onecopy", "fork"), ("onecopy", "spawn"), ("onecopy", "forkserver"), ("torch.utils.data", "fork")],
)
@needs_linux("/dev/shm")
def test_no_process_touches_dev_shm_where_torchs_do(tmp_path, module, method):
    if not shutil.which("strace"):
        skip_for_lack_of("strace")
    code = f"""
        import sys, torch, {module}
        dataset = torch.utils.data.TensorDataset(torch.ones(64, 50_000), torch.arange(64))
        loader = {module}.DataLoader(dataset, batch_size=8, num_workers=2, multiprocessing_context="{method}")
        print(sum(int(labels.sum()) for _, labels in loader), dataset.tensors[0].is_shared())
    """
    tracer = [
        "strace",
        "--follow-forks",
        "--seccomp-bpf",
        "--string-limit=200",
        "-e",
        "trace=%file,memfd_create",
        "-o",
        tmp_path / "trace",
    ]
    assert run_python(code, prefix=tracer) == "2016 False"
    trace = (tmp_path / "trace").read_text()
    assert ("/dev/shm" in trace, "onecopy-batch" in trace) == (module != "onecopy", module == "onecopy")
    assert "multiprocessing.resource_tracker import main" not in trace
