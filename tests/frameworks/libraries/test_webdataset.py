import itertools
import json
import os
import signal

import numpy as np
import pytest
import torch
import webdataset

import onecopy
from library_runs import check, survived

SHARDS, SAMPLES, STEPS = 4, 160, 40  # in an epoch


@pytest.fixture
def shards(tmp_path):
    for shard in range(SHARDS):
        with webdataset.TarWriter(str(tmp_path / f"{shard}.tar")) as writer:
            for key in range(shard, SAMPLES, SHARDS):
                writer.write({"__key__": f"{key:04}", "cls": key, "npy": np.full((80, 80), key, np.float32)})
    return tmp_path


def opened(folder, **options):
    return webdataset.WebDataset(sorted(map(str, folder.glob("*.tar"))), shardshuffle=SHARDS, **options)


def decoded(dataset):
    return dataset.decode().to_tuple("npy", "cls").map_tuple(lambda image: image + np.random.rand(), int)


def two_epochs(loader, see):
    for _ in range(2):
        for images, keys in loader:
            see([images, keys], keys.tolist())


def seeded(folder, see):
    dataset = decoded(opened(folder, seed=1).shuffle(20, seed=2))
    two_epochs(torch.utils.data.DataLoader(dataset, batch_size=4, num_workers=2), see)


def web_loader(folder, see):
    dataset = decoded(opened(folder, seed=1).shuffle(20, seed=2)).batched(4)
    two_epochs(webdataset.WebLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True), see)


def counting_epochs(folder, see):
    """Each persistent worker's copy of detshuffle counts the epochs, and seeds itself by them."""
    dataset = decoded(opened(folder, seed=1, detshuffle=True).compose(webdataset.detshuffle(20, 10)))
    two_epochs(torch.utils.data.DataLoader(dataset, 4, num_workers=2, persistent_workers=True), see)


def seeded_by_the_clock(folder, see):
    dataset = decoded(opened(folder).shuffle(20))
    two_epochs(torch.utils.data.DataLoader(dataset, batch_size=4, num_workers=2), see)


@pytest.mark.parametrize("program", [seeded, web_loader, counting_epochs])
def test_a_seeded_shuffle(program, shards):
    check(program, shards, kills=(9, STEPS + 12))


def test_the_default_shuffle_loses_and_repeats_nothing(shards):
    keys = survived(seeded_by_the_clock, shards, kills=(9, 20, STEPS + 12), through_command=True).keys
    first, second = keys[:SAMPLES], keys[SAMPLES:]
    assert sorted(first) == sorted(second) == list(range(SAMPLES))
    assert first != second


def shuffled_by_the_clock(folder, **options):
    dataset = opened(folder).shuffle(20).decode().to_tuple("cls")
    return onecopy.DataLoader(dataset, batch_size=4, num_workers=2, **options)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_our_loader_survives_a_kill_and_resumes_with_the_default_shuffle(shards, start_method):
    options = {"multiprocessing_context": start_method, "persistent_workers": True}
    first, second = (shuffled_by_the_clock(shards, **options) for _ in range(2))
    list(first)
    batches = iter(first)
    seen = list(itertools.islice(batches, 9))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    resumed = iter(second)
    found = list(itertools.islice(resumed, 4))
    for each in (batches, resumed):
        os.kill(each.workers.slots[0].link.pid, signal.SIGKILL)
    with pytest.warns(RuntimeWarning, match="worker 0"):
        rest, found = list(batches), found + list(resumed)
    assert sorted(torch.cat([keys for [keys] in seen + rest]).tolist()) == list(range(SAMPLES))
    assert [keys.tolist() for [keys] in found] == [keys.tolist() for [keys] in rest]


def test_our_loader_resumes_a_seeded_shuffle_without_workers(shards):
    first, second = (
        onecopy.DataLoader(opened(shards, seed=1).shuffle(20, seed=2).decode().to_tuple("cls"), None)
        for _ in range(2)
    )
    samples = iter(first)
    next(samples)
    second.load_state_dict(first.state_dict())
    assert list(second) == list(samples)
