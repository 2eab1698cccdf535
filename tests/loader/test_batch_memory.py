"""Whose memory a batch is, and what happens when the system gives the loader less than it asks for."""

import multiprocessing
import os
import socket
import time

import numpy as np
import pytest
import torch
from torchvision import tv_tensors

import onecopy
from children import in_child, wait_until
from onecopy._os.memory import private_memory
from sample_datasets import Calls, descendants, is_first_time
from systems import needs_fork, needs_linux, needs_posix, needs_root

LARGE = 100_000


def unbatched(length, function, **options):
    return onecopy.DataLoader(Calls(length, function), None, num_workers=1, collate_fn=lambda x: x, **options)


def slab_sizes():
    """The bytes in the pages of each of this process's slabs, by its inode."""
    files = {}
    with open("/proc/self/maps") as maps:
        for line in maps:
            if "onecopy-batch" in line:
                files[line.split()[4]] = os.stat(f"/proc/self/map_files/{line.split()[0]}").st_blocks * 512
    return files


def slab_bytes(but=()):
    return sum(size for inode, size in slab_sizes().items() if inode not in but)


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, tv_tensors.Image], ids=["tensor", "subclass"])
def test_view_of_the_dataset_brings_only_itself(wrap):
    images = torch.arange(200).reshape(200, 1, 1, 1).repeat(1, 3, 64, 64)
    received = list(unbatched(3, lambda index: wrap(images[50 * index])))
    assert [(type(image), int(image.max())) for image in received] == [
        (type(wrap(images[0])), value) for value in (0, 50, 100)
    ]
    assert {image.untyped_storage().nbytes() for image in received} == {images[0].nbytes}


def test_patches_of_a_large_volume_keep_their_strides_and_survive_a_kill(tmp_path):
    volume = torch.arange(128**3).reshape(128, 128, 128)

    def patch(index):
        if index == 3 and is_first_time(tmp_path / "killed"):
            os.kill(os.getpid(), 9)
        return volume[:, index : index + 4, 8:16]

    with pytest.warns(RuntimeWarning, match="replaced"):
        received = list(unbatched(6, patch, prefetch_factor=6))
    expected = [volume[:, index : index + 4, 8:16] for index in range(6)]
    assert [(each.stride(), each.tolist()) for each in received] == [
        (e.stride(), e.tolist()) for e in expected
    ]


def test_tensor_that_the_dataset_shares_is_still_shared_in_a_batch():
    counts = torch.zeros(4).share_memory_()
    for view in unbatched(4, lambda index: counts[index : index + 1]):
        view += 2
    assert counts.tolist() == [2] * 4


@pytest.mark.parametrize("size", [10, LARGE])
def test_shared_memory_that_a_collate_function_asks_for_is_zeros(size):
    def collate(samples):
        fresh = torch.empty(0).new(torch.empty(0)._typed_storage()._new_shared(size))
        was_zeros = not fresh.any()
        return was_zeros, fresh.fill_(1)

    assert all(clean for clean, _ in onecopy.DataLoader(range(20), num_workers=1, collate_fn=collate))


@pytest.mark.parametrize("size", [10, LARGE])
def test_numpy_view_outlasts_the_move_of_its_tensor(size):
    views, batches = [], []
    for batch in unbatched(30, lambda index: torch.full((size,), index)):
        views.append(batch.numpy())
        batches.append(batch.share_memory_())
    assert [set(view.tolist()) for view in views] == [{index} for index in range(30)]


@needs_fork
def test_array_in_a_batch_is_private_to_the_trainer():
    batches = iter(unbatched(20, lambda index: np.full(LARGE, index)))
    first = next(batches)
    in_child(lambda: first.fill(-1))
    assert set(first.tolist()) == {0}
    for index, array in enumerate(batches, 1):
        assert set(array.tolist()) == {index}
        array.fill(-1)  # which must not show when its slab is used again


@pytest.mark.parametrize("limit", [3 << 20, 1 << 20])
@needs_posix("ulimit")
def test_batches_arrive_under_a_file_size_limit(limit):
    import resource

    def total():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        dataset = Calls(6, lambda index: torch.full((600_000,), float(index)))
        return [float(batch[0, -1]) for batch in onecopy.DataLoader(dataset, num_workers=1, timeout=30)]

    assert in_child(total) == list(range(6))


@needs_linux("that quota")
def test_batches_arrive_while_others_use_up_the_users_descriptors_in_flight():
    import resource

    def load():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        unread, _other_end = socket.socketpair()
        socket.send_fds(unread, [b"x"], [2] * 200)
        loader = unbatched(8, lambda index: [torch.full((LARGE // 8,), index) for _ in range(40)], timeout=30)
        return [{int(tensor[-1]) for tensor in batch} for batch in loader]

    list(unbatched(1, torch.ones))  # imports, while all is readable
    assert in_child(load, user=54321 if os.geteuid() == 0 else None) == [{index} for index in range(8)]


@needs_root
@needs_linux("a way to empty shared pages")
def test_slabs_follow_the_size_of_the_batches_and_are_emptied_between_epochs():
    earlier = slab_sizes()  # which other tests have left, and may go at any time
    loader = unbatched(
        60, lambda index: torch.ones(2_000_000 if index < 30 else 1_100_000), persistent_workers=True
    )
    held = [slab_bytes(but=earlier) for _ in loader]
    assert max(held[:30]) >= 8_000_000
    assert max(held[45:]) <= 5 * 4_400_000
    wait_until(lambda: not slab_bytes(but=earlier), 20)


@needs_linux("malloc_trim")
def test_waiting_worker_gives_back_what_it_has_freed():
    before = set(descendants())
    loader = unbatched(2, lambda _: int(np.ones(200 << 20, np.uint8)[::4096].sum()), persistent_workers=True)
    assert list(loader) == [51_200] * 2
    [worker] = [process for process in set(descendants()) - before if process.ppid() != os.getpid()]
    wait_until(lambda: private_memory(worker.pid) < 50 << 20, 20)


def test_workers_have_names_of_their_own_and_time_to_finish(tmp_path):
    def save(_):
        def slowly():
            time.sleep(2.5)
            (tmp_path / multiprocessing.current_process().name).touch()

        multiprocessing.util.Finalize(None, slowly, exitpriority=1)

    list(onecopy.DataLoader(range(4), num_workers=2, worker_init_fn=save))
    assert len(os.listdir(tmp_path)) == 2
